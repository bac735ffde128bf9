//! The tracepoints that tracefs lists.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use perf_regs_events::pmu;

use super::Spec;
use crate::failure::Result;
use crate::sys;
use crate::text::{self, fits};

const FOLDERS: [&str; 2] = ["/sys/kernel/tracing/events", "/sys/kernel/debug/tracing/events"];

/// Where tracefs describes a tracepoint.
#[derive(Clone, Debug)]
pub struct Tracepoint {
    /// Its `events` folder.
    pub events: &'static str,
    /// The folder in that.
    pub system: String,
    /// The folder in that one.
    pub name: String,
}

/// Those that fit both patterns.
pub fn find(systems: &str, names: &str) -> Result<Vec<Spec>> {
    let Some(events) = FOLDERS.into_iter().find(|folder| sys::list(folder, &mut |_| {}).is_ok())
    else {
        fail!(
            "a tracepoint needs root, a kernel with CONFIG_EVENT_TRACING, and tracefs: `mount -t \
             tracefs nodev /sys/kernel/tracing`"
        );
    };
    let mut specs = Vec::new();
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
