//! 64-bit RISC-V. gcc 12 emits no unwind tables here unless it is asked to, so most frames come
//! from reading the code.

mod decode;
mod helper;
#[cfg(test)]
mod tests;

use perf_regs_uapi::riscv::{RISCV64, RV64_ABI, Reg};

use self::decode::RISCV_CODE;
use crate::rule::{Cfa, Rule, reader};
use crate::rule::{SignalFrame, Spot, UnwindAbi};

pub static RV64: UnwindAbi = UnwindAbi {
    definition: RV64_ABI,
    machines: &[&RISCV64],
    // The frame pointer points past its record, and a leaf's record has no return address.
    has_frame_records: false,
    chains_have_link: false,
    ends_at_zero: false,
    mend_table: |spot, rule| helper::rule(spot).or_else(|| Some(read_if_wrong(spot, rule))),
    optional: &[],
    // A `siginfo`, and a `ucontext` up to its `sigcontext`.
    signal_frames: &[SignalFrame {
        offset: 128 + 176,
        slot_size: 8,
        slots: &[(0, RISCV64.general)],
    }],
    // li a7, 139; ecall
    is_sigreturn: |binary, pc| binary.bytes(pc, 8) == b"\x93\x08\xb0\x08\x73\0\0\0",
    infer: |spot| helper::rule(spot).or_else(|| reader::rule(&RISCV_CODE, spot)),
    ends_thread,
    // `__start_context` calls the function itself, as a thread's start-up code does.
    ends_context: |_, _| false,
    plt_slot: decode::plt_slot,
    reader: |_| Some(&RISCV_CODE),
    result: Reg::A0.number(),
};

/// The C library's assembly has tables that never leave a function's first rule. And at the jump to
/// the helper that pops a frame, gcc's tables have popped it already.
fn read_if_wrong(spot: &Spot, rule: Rule) -> Rule {
    let is_frameless = matches!(rule.cfa, Cfa::Register(decode::SP, ..=0));
    let read = is_frameless.then(|| reader::rule(&RISCV_CODE, spot)).flatten();
    read.filter(|read| read.cfa != rule.cfa).unwrap_or(rule)
}

/// musl's `li a7, 93; ecall`, or `jalr s1; mv a0, s2` in glibc's `__start_context`.
fn ends_thread(spot: &Spot) -> bool {
    spot.returns_to(b"\x93\x08\xd0\x05\x73\0\0\0")
        || (spot.returns_to(b"\x4a\x85")
            && spot.binary.bytes(spot.pc.wrapping_sub(2), 2) == b"\x82\x94")
}
