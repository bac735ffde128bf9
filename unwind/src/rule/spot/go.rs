//! The functions of Go's runtime about which its unwind tables are wrong.
//!
//! Go's linker derives the tables from pushes and frame sizes alone. They do not show that a
//! function moves to another stack, or that nothing called it.

use super::Spot;
use crate::Stop;
use crate::rule::{Cfa, Origin, Place, Rule, Step};

/// These load the stack pointer, most of them to run on their thread's own stack. Their callers
/// are on the goroutine's, which is not in the dump.
const SWITCH_STACKS: &[&str] = &[
    "gogo",
    "racecall",
    "racecallatomic",
    "runtime.asmcgocall",
    "runtime.asmcgocall_no_g",
    "runtime.callCgoMmap",
    "runtime.callCgoMunmap",
    "runtime.callCgoSigaction",
    "runtime.cgocallback",
    "runtime.clone",
    "runtime.mcall",
    "runtime.morestack",
    "runtime.nanotime1",
    "runtime.sigfwd",
    "runtime.switchToCrashStack0",
    "runtime.systemstack",
    "runtime.vgetrandom1",
    "runtime.walltime",
    "time.now",
];

/// The first function of a goroutine, of a thread, and of the process.
const OUTERMOST: &[&str] = &[GOEXIT, "runtime.mstart", "runtime.rt0_go"];
const GOEXIT: &str = "runtime.goexit";

/// What follows the spot's frame, if it is one of those functions'.
pub fn step(spot: &Spot) -> Option<Step> {
    if is_one_of(SWITCH_STACKS, spot) {
        Some(Step::Stop(Stop::OtherStack))
    } else {
        is_one_of(OUTERMOST, spot).then_some(Step::Outermost)
    }
}

/// The rule that Go's linker would have made of the frame size, had it not been told to leave DWARF
/// out. Where there is a link register, a function with a frame keeps it at the frame's bottom.
pub fn step_from_own_table(spot: &Spot) -> Option<Step> {
    let size = i64::from(spot.binary.go_frame_size(spot.inside())?);
    let word = i64::from(spot.abi.address_size);
    let (size, return_address) = match spot.abi.link {
        None => (size + word, Place::Saved(-word)),
        Some(link) if size == 0 => (0, Place::Register(link)),
        Some(_) => (size, Place::Saved(-size)),
    };
    let cfa = Cfa::Register(spot.abi.registers.sp, size);
    Some(Step::Caller(Rule { cfa, return_address, saves: Box::default(), origin: Origin::Dwarf }))
}

/// To preempt a goroutine, a signal handler makes it enter `asyncPreempt` from whatever instruction
/// it was at. Where there is a link register, the handler first pushes that.
pub fn mend_table(spot: &Spot, rule: Rule) -> Rule {
    if !is_one_of(&["runtime.asyncPreempt"], spot) {
        return rule;
    }
    let rule = Rule { origin: Origin::DwarfInjected, ..rule };
    let Some(link) = spot.abi.link else { return rule };
    let pushed = match spot.abi.name {
        "aarch64" => 16,
        "elfv2" => 32,
        _ => spot.abi.address_size.into(),
    };
    rule.with(link, Place::Saved(0)).with(spot.abi.registers.sp, Place::Offset(pushed))
}

/// A new goroutine's stack is made to look as if `goexit` had called its function.
pub fn ends_goroutine(spot: &Spot) -> bool {
    is_one_of(&[GOEXIT], spot)
}

fn is_one_of(names: &[&str], spot: &Spot) -> bool {
    // Assembly functions have a suffix.
    let own = spot.name().strip_suffix(b".abi0").unwrap_or(spot.name());
    names.iter().any(|name| name.as_bytes() == own)
        && spot.binary.elf.section(".go.buildinfo").is_some()
}
