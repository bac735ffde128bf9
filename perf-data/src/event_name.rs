//! What events are called, by perf and by its users.

use std::borrow::Cow;

/// The event of `perf record --off-cpu`.
pub const OFF_CPU: &str = "offcpu-time";

/// What stands for an event where stacks are weighed by the time that threads waited.
pub const WAITING_TIME: &str = "off-cpu";
/// The same, with their time on a CPU.
pub const WALL_TIME: &str = "wall-clock";
/// It ends the name of an event that samples the returns of a function.
pub const RETURN: &str = "%return";

pub(crate) const CONTEXT_SWITCHES: (u32, u64) = (TYPE_SOFTWARE, 3);

/// `PERF_TYPE_*`, and the events of each by their `config`.
const TYPE_HARDWARE: u32 = 0;
const TYPE_SOFTWARE: u32 = 1;
const HARDWARE: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];
const SOFTWARE: [&str; 10] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
];

/// How the names of CPU cores' own PMUs start. A machine with big and little cores has several.
const CORE_PMUS: [&str; 5] = ["cpu_", "armv7_", "armv8_", "armv9_", "apple_"];

/// The name of an event that the recording does not name: perf's if it has one, else `TYPE:CONFIG`.
pub(crate) fn of_counter(
    counter: (u32, u64),
    excludes_user: bool,
    excludes_kernel: bool,
) -> String {
    let known = match counter {
        // The upper half chooses among the cores' PMUs.
        (TYPE_HARDWARE, config) => HARDWARE.get(config as u32 as usize),
        (TYPE_SOFTWARE, config) => usize::try_from(config).ok().and_then(|at| SOFTWARE.get(at)),
        _ => None,
    };
    match (known, excludes_user, excludes_kernel) {
        (None, ..) => numeric(counter),
        (Some(name), false, true) => format!("{name}:u"),
        (Some(name), true, false) => format!("{name}:k"),
        (Some(name), ..) => (*name).into(),
    }
}

/// `TYPE:CONFIG`.
pub fn numeric((kind, config): (u32, u64)) -> String {
    format!("{kind}:{config:#x}")
}

/// The name without the kind of core: `cpu_atom/cycles/u` and `cpu_core/cycles:u/` are `cycles:u`.
/// A raw event keeps its PMU, since its number means something else on each.
pub fn on_any_core(name: &str) -> Cow<'_, str> {
    let parts: Vec<&str> = name.split('/').collect();
    let &[pmu, event, modifiers] = &parts[..] else { return name.into() };
    let is_core = pmu == "cpu" || CORE_PMUS.iter().any(|start| pmu.starts_with(start));
    let is_raw = event.split(',').next().is_some_and(|first| first.contains('='));
    match modifiers.trim_start_matches(':') {
        _ if !is_core || is_raw => name.into(),
        "" => event.into(),
        modifiers => format!("{event}:{modifiers}").into(),
    }
}

/// Whether `wanted` is `name`, in any letter case, with or without its terms and modifiers.
pub fn answers_to(name: &str, wanted: &str) -> bool {
    name.split_at_checked(wanted.len()).is_some_and(|(front, rest)| {
        front.eq_ignore_ascii_case(wanted) && (rest.is_empty() || rest.starts_with([':', '/', ',']))
    })
}

/// Whether the event's periods are nanoseconds.
pub fn counts_time(name: &str) -> bool {
    counts_cpu_time(name)
        || [OFF_CPU, WAITING_TIME, WALL_TIME].iter().any(|it| answers_to(name, it))
}

/// Whether they are nanoseconds spent on a CPU.
pub fn counts_cpu_time(name: &str) -> bool {
    answers_to(name, "cpu-clock") || answers_to(name, "task-clock")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_named_event_of_a_core_loses_its_pmu() {
        for (name, plain) in [
            ("cpu_core/cycles/", "cycles"),
            ("cpu_atom/cycles/Pu", "cycles:Pu"),
            ("cpu_atom/cycles:Pu/", "cycles:Pu"),
            ("armv8_cortex_a53/cycles,period=9/u", "cycles,period=9:u"),
        ] {
            assert_eq!(on_any_core(name), plain);
            assert!(answers_to(plain, "Cycles") && !answers_to(plain, "cycle"));
        }
        for name in ["cpu_core/event=0x3c/", "uncore_imc_0/cycles/", "cpu-clock/freq=9/", "a:b"] {
            assert_eq!(on_any_core(name), name);
        }
    }
}
