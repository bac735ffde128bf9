//! The tracepoints that tracefs lists.

use alloc::format;
use alloc::vec::Vec;

use perf_regs_events::pmu;

use super::{Spec, Tracepoint};
use crate::failure::Result;
use crate::sys;
use crate::text::{self, fits};

const FOLDERS: [&str; 2] = ["/sys/kernel/tracing/events", "/sys/kernel/debug/tracing/events"];

/// tracefs's `events` folder.
pub fn folder() -> Result<&'static str> {
    FOLDERS.into_iter().find(|folder| sys::list(folder, &mut |_| {}).is_ok()).ok_or_else(|| {
        failure!(
            "a tracepoint or a probe needs root, a kernel with CONFIG_EVENT_TRACING, and tracefs: `mount \
             -t tracefs nodev /sys/kernel/tracing`"
        )
    })
}

/// Those that fit both patterns.
pub fn find(systems: &str, names: &str) -> Result<Vec<Spec>> {
    let (events, mut specs) = (folder()?, Vec::new());
    each(events, systems, &mut |system| {
        each(&format!("{events}/{system}"), names, &mut |name| {
            let id = text::read_number(&format!("{events}/{system}/{name}/id"));
            specs.extend(id.map(|id| Spec {
                name: format!("{system}:{name}"),
                tracepoint: Some(Tracepoint { events, system: system.into(), name: name.into() }),
                ..Spec::new(pmu::TRACEPOINT, id)
            }));
        });
    });
    if specs.is_empty() {
        fail!("the machine has no such tracepoint: {events} lists them");
    }
    Ok(specs)
}

fn each(folder: &str, pattern: &str, visit: &mut dyn FnMut(&str)) {
    let mut if_it_fits = |name: &str| {
        if fits(pattern.as_bytes(), name.as_bytes()) {
            visit(name);
        }
    };
    sys::list(folder, &mut if_it_fits).ok();
}
