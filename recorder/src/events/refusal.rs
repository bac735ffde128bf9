//! Why a kernel refuses, and what cures it.

use linux_raw_sys::errno;
use perf_regs_events::{flag, pmu};

use super::Subject;
use crate::failure::Failure;
use crate::spelling::{Spec, has_pmu};
use crate::sys::Errno;
use crate::text;

/// The plainest event that there is has been refused.
pub fn of_any_event(error: Errno) -> Failure {
    match error.0 {
        errno::ENOSYS => {
            failure!("this kernel has no perf events: build it with CONFIG_PERF_EVENTS=y")
        }
        errno::EACCES | errno::EPERM => not_allowed("recording", 2),
        _ => failure!(
            "this kernel opens no perf event: {error}. The recorder needs Linux 4.9 or later"
        ),
    }
}

pub fn of_event(spec: &Spec, subject: Subject, error: Errno) -> Failure {
    let name = if spec.attr.has(flag::CONTEXT_SWITCH) { "--off-cpu" } else { &spec.name };
    match (error.0, subject) {
        (errno::EACCES | errno::EPERM, Subject::Everyone) => not_allowed("-a", 0),
        (errno::EACCES | errno::EPERM, _) if !spec.attr.has(flag::EXCLUDE_KERNEL) => {
            not_allowed(name, 1)
        }
        (errno::EACCES, Subject::Processes(_)) => {
            failure!("a process of -p is not this user's to watch: record as its owner, or as root")
        }
        (errno::EACCES | errno::EPERM, _) => not_allowed(name, -1),
        (errno::EMFILE, _) => failure!(
            "each thread needs a descriptor for each CPU, and there are too few: raise `ulimit -Hn`, or use -a"
        ),
        _ if spec.tracepoint.as_ref().is_some_and(|it| it.is_probe()) => failure!(
            "the kernel cannot probe {name} ({error}): its first instruction is of a kind that a probe \
             cannot stand in for, or its task is not of the kernel's own width. Try a function near it"
        ),
        (errno::ENOSPC, _) if spec.attr.kind == pmu::BREAKPOINT => {
            failure!("the CPU has no breakpoint left for {name}: set fewer")
        }
        // A kernel without breakpoints asks its other PMUs, and an older RISC-V one answers so too.
        (errno::EINVAL, _) if spec.attr.kind == pmu::BREAKPOINT && has_pmu("breakpoint") => {
            failure!(
                "the CPU cannot watch {name}: check the length, the alignment and the kind of access"
            )
        }
        (errno::ENOENT | errno::ENODEV | errno::ENXIO, _) => {
            failure!("this machine has no counter for {name}: try -e cpu-clock")
        }
        _ => failure!("this machine cannot sample {name} ({error}): try -e cpu-clock"),
    }
}

/// An ordinary user may do `what` if the setting is at most `needed`.
fn not_allowed(what: &str, needed: i32) -> Failure {
    let setting = text::read("/proc/sys/kernel/perf_event_paranoid").unwrap_or_default();
    if setting.parse().is_ok_and(|setting: i32| setting <= needed) {
        return failure!(
            "{what} is not allowed, though kernel.perf_event_paranoid is {setting}: let the container \
             or the security module pass perf_event_open"
        );
    }
    failure!(
        "{what} is not allowed while kernel.perf_event_paranoid is {setting}: record as root, or run \
         `sysctl kernel.perf_event_paranoid={needed}`"
    )
}

pub fn of_rings(kib: u32, error: Errno) -> Failure {
    match error.0 {
        errno::EPERM => failure!(
            "this user may not lock {kib} KiB for each CPU's ring: raise `ulimit -l` or the sysctl \
             kernel.perf_event_mlock_kb, or end other recordings"
        ),
        _ => failure!("cannot make a ring of {kib} KiB for each CPU: {error}"),
    }
}
