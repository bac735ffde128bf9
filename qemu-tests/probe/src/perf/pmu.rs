//! The events that the probe samples. One that this kernel lacks is a skip.

use std::fs;
use std::hint::black_box;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Instant;

use perf_regs_events::pmu::{BREAKPOINT, HARDWARE, SOFTWARE, TRACEPOINT};

use super::{Attr, Target};
use crate::outcome::{Attempt, PATIENCE, Result, Stop};

/// Nanoseconds, or cycles, between the samples of an event that runs freely. An emulated CPU still
/// spends most of its time on the workload at this rate.
pub const PERIOD: u64 = 400_000;

/// The kinds of PMU that every kernel names in the same way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pmu {
    Software,
    Tracepoint,
    Breakpoint,
    Hardware,
}

impl Pmu {
    pub const ALL: [Self; 4] = [Self::Software, Self::Tracepoint, Self::Breakpoint, Self::Hardware];

    pub fn name(self) -> &'static str {
        match self {
            Self::Software => "software",
            Self::Tracepoint => "tracepoint",
            Self::Breakpoint => "breakpoint",
            Self::Hardware => "hardware",
        }
    }

    /// An event of this PMU that opens here.
    pub fn any_event(self) -> Result<Attr> {
        match self {
            Self::Software => available(cpu_clock(), "software events"),
            Self::Tracepoint => tracepoint("sched/sched_switch"),
            Self::Breakpoint => write_breakpoint(0x1_0000),
            Self::Hardware => cycles(),
        }
    }
}

fn available(attr: Attr, what: &str) -> Result<Attr> {
    match Target::PROBE.try_open(&attr, None) {
        Err(error)
            if matches!(
                error.raw_os_error(),
                Some(libc::ENOENT | libc::ENODEV | libc::ENOSPC | libc::EOPNOTSUPP)
            ) =>
        {
            Err(Stop::skip(format_args!("this machine has no {what}")))
        }
        opened => opened.map(|_| attr).attempt(format_args!("open {what}")),
    }
}

pub fn cpu_clock() -> Attr {
    Attr::new(SOFTWARE, 0, PERIOD)
}

pub fn page_faults() -> Attr {
    Attr::new(SOFTWARE, 2, 1)
}

/// These come when the fault has been handled.
pub fn minor_faults() -> Attr {
    Attr::new(SOFTWARE, 5, 1)
}

pub fn context_switches() -> Attr {
    Attr::new(SOFTWARE, 3, 1).in_kernel()
}

/// Cycles, even of a PMU that only counts.
pub fn counted_cycles() -> Result<Attr> {
    available(Attr::new(HARDWARE, 0, PERIOD), "hardware counters")
}

pub fn cycles() -> Result<Attr> {
    static CHECKED: OnceLock<Result> = OnceLock::new();
    let attr = counted_cycles()?;
    CHECKED.get_or_init(|| check_overflows(&attr)).clone().map(|()| attr)
}

/// An emulator may count without ever raising the counter's interrupt.
fn check_overflows(attr: &Attr) -> Result {
    let (mut sampler, start) = (Target::PROBE.sample(attr)?, Instant::now());
    while sampler.drain(|_| Ok(()))? == 0 {
        if sampler.event.count()? > 1000 * PERIOD || start.elapsed() > PATIENCE {
            return Err(Stop::skip("this machine's hardware counters take no samples"));
        }
        (0..10_000).for_each(|turn| _ = black_box(turn));
    }
    Ok(())
}

pub fn write_breakpoint(address: u64) -> Result<Attr> {
    const READ: u32 = 1;
    const WRITE: u32 = 2;
    // Without this PMU the others are asked, and RISC-V's answers EINVAL in older kernels.
    if named("software", 0, 1).is_ok() && named("breakpoint", 0, 1).is_err() {
        return Err(Stop::skip("this machine has no data breakpoints"));
    }
    let mut attr = Attr::new(BREAKPOINT, 0, 1);
    (attr.bp_type, attr.bp_addr, attr.bp_len) = (WRITE, address, 4);
    available(attr, "data breakpoints").map_err(|stop| {
        // Before Armv8, a fault does not say which kind of access it was.
        attr.bp_type = READ | WRITE;
        match Target::PROBE.try_open(&attr, None) {
            Ok(_) => Stop::skip("this CPU's data breakpoints cannot tell a write from a read"),
            Err(_) => stop,
        }
    })
}

/// `name` is `GROUP/EVENT`.
pub fn tracepoint(name: &str) -> Result<Attr> {
    let id = number(&Path::new("/sys/kernel/tracing/events").join(name).join("id"))?;
    available(Attr::new(TRACEPOINT, id.into(), 1).in_kernel(), "tracepoint events")
}

/// An event of the PMU that sysfs knows as `name`.
pub fn named(name: &str, config: u64, period: u64) -> Result<Attr> {
    let kind = number(&Path::new("/sys/bus/event_source/devices").join(name).join("type"))?;
    Ok(Attr::new(kind, config, period))
}

fn number(path: &Path) -> Result<u32> {
    let unreadable = |why: String| Stop::skip(format_args!("{}: {why}", path.display()));
    let text = fs::read_to_string(path).map_err(|error| unreadable(error.kind().to_string()))?;
    text.trim().parse().map_err(|_| unreadable("not a number".into()))
}
