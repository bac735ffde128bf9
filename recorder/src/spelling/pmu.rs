//! The PMUs that sysfs lists.

use alloc::format;
use alloc::vec::Vec;

use super::{Spec, terms};
use crate::failure::Result;
use crate::sys;
use crate::text::{self, fits, ranges};

const FOLDER: &str = "/sys/bus/event_source/devices";

/// An event with no config on each PMU that fits `pattern`. A number after its name may be left
/// out.
pub fn named(pattern: &str) -> Vec<Spec> {
    let mut specs = Vec::new();
    let mut add = |name: &str| {
        let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let names = [name, stem.strip_suffix('_').unwrap_or(name)];
        if names.iter().any(|name| fits(pattern.as_bytes(), name.as_bytes())) {
            specs.extend(open(name));
        }
    };
    sys::list(FOLDER, &mut add).ok();
    specs
}

/// The event `name` on each PMU that has it.
pub fn with_event(name: &str) -> Result<Vec<Spec>> {
    let name = name.to_ascii_lowercase();
    let mut specs = named("*");
    specs.retain(|spec| {
        spec.pmu.iter().any(|pmu| text::read(&format!("{pmu}/events/{name}")).is_ok())
    });
    specs.iter_mut().try_for_each(|spec| terms::apply(spec, &name)).map(|()| specs)
}

pub fn has_pmu(name: &str) -> bool {
    open(name).is_some()
}

fn open(name: &str) -> Option<Spec> {
    let folder = format!("{FOLDER}/{name}");
    let spec = Spec::new(text::read_number(&format!("{folder}/type"))?, 0);
    let cpus = |file: &&str| ranges(&text::read(&format!("{folder}/{file}")).ok()?);
    Some(Spec { cpus: ["cpus", "cpumask"].iter().find_map(cpus), pmu: Some(folder), ..spec })
}
