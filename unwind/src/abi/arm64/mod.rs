//! AArch64. Without tables, the code says where the frame record is.

mod decode;
pub mod sve;
#[cfg(test)]
mod tests;

use perf_regs_uapi::aarch32::AARCH32;
use perf_regs_uapi::arm64::{AARCH64_ABI, ARM64, Reg};

use self::decode::A64;
use crate::Stop;
use crate::rule::{Cfa, Origin, Place, Rule, Step, reader};
use crate::rule::{SignalFrame, Spot, UnwindAbi};

pub static AARCH64: UnwindAbi = UnwindAbi {
    definition: AARCH64_ABI,
    machines: &[&ARM64, &AARCH32],
    has_frame_records: true,
    chains_have_link: false,
    ends_at_zero: false,
    mend_table: |spot, rule| Some(count_stubs_push(spot, rule)),
    optional: &[(Reg::Vg.number(), Stop::NoVg)],
    // A `siginfo`, a `ucontext` up to its `sigcontext`, and the fault address.
    signal_frames: &[SignalFrame {
        offset: 128 + 176 + 8,
        slot_size: 8,
        slots: &[(0, ARM64.general)],
    }],
    // mov x8, #139; svc #0
    is_sigreturn: |binary, pc| binary.bytes(pc, 8) == b"\x68\x11\x80\xd2\x01\0\0\xd4",
    infer: |spot| reader::rule(&A64, spot),
    // musl's: mov x8, #93; svc #0
    ends_thread: |spot| spot.returns_to(b"\xa8\x0b\x80\xd2\x01\0\0\xd4"),
    ends_context: decode::ends_context,
    plt_slot: decode::plt_slot,
    reader: |_| Some(&A64),
    result: Reg::X0.number(),
};

/// A PLT pushes the return address before it enters glibc's `_dl_runtime_resolve`, whose table
/// takes sp after that push for the caller's. It shows in a return address above the CFA.
fn count_stubs_push(spot: &Spot, rule: Rule) -> Rule {
    let pushed = |rule: &Rule| {
        let is_plain = rule.origin == Origin::Dwarf
            && matches!(rule.cfa, Cfa::Register(base, _) if base == ARM64.sp)
            && rule.saves.iter().all(|&(number, _)| number != ARM64.sp);
        match rule.return_address {
            Place::Saved(offset @ 0..) if is_plain => offset.checked_add(8),
            _ => None,
        }
    };
    // That table places the return address only after a first `nop`.
    let is_first = !spot.binary.has_dwarf_entry_across(spot.inside());
    let second = is_first.then(|| spot.binary.dwarf_step(spot.inside().saturating_add(4)));
    let pushed = match second.flatten() {
        Some(Step::Caller(second)) => pushed(&second),
        _ => pushed(&rule),
    };
    match pushed {
        Some(pushed) => rule.with(ARM64.sp, Place::Offset(pushed)),
        None => rule,
    }
}
