//! AArch32, in Arm and Thumb code. Frame pointers form no chain here, so without DWARF a rule
//! comes from `.ARM.exidx` or from reading the code.

mod arm;
mod common;
mod mode;
#[cfg(test)]
mod tests;
mod thumb;

use perf_regs_uapi::RegMask;
use perf_regs_uapi::aarch32::{self, Reg};
use perf_regs_uapi::arm64::ARM64;

use self::mode::instruction_set;
use crate::binary::Binary;
use crate::rule::Spot;
use crate::rule::{Rule, reader};
use crate::rule::{SignalFrame, UnwindAbi};

pub static AARCH32: UnwindAbi = UnwindAbi {
    definition: aarch32::AARCH32_ABI,
    machines: &[&ARM64, &aarch32::AARCH32],
    has_frame_records: false,
    chains_have_link: false,
    ends_at_zero: false,
    mend_table: |_, rule| Some(rule),
    optional: &[],
    // A `ucontext`, with or without a `siginfo` in front. r0 is its ninth word.
    signal_frames: &[signal_frame(32), signal_frame(128 + 32)],
    is_sigreturn: |binary, pc| matches!(system_call(binary, pc), Some(SIGRETURN | RT_SIGRETURN)),
    infer,
    ends_thread: |spot| !spot.is_interrupted() && system_call(spot.binary, spot.pc) == Some(EXIT),
    // movs r0, r4
    ends_context: |binary, pc| binary.u32(pc) == Some(0xe1b0_0004),
    plt_slot: arm::plt_slot,
    reader: |spot| Some(instruction_set(spot)?),
    result: Reg::R0.number(),
};

const EXIT: u8 = 1;
const SIGRETURN: u8 = 119;
const RT_SIGRETURN: u8 = 173;

const R7: u32 = Reg::R7.number();
const FP: u32 = Reg::Fp.number();
const IP: u32 = Reg::Ip.number();
const SP: u32 = Reg::Sp.number();
const LR: u32 = Reg::Lr.number();
const PC: u32 = Reg::Pc.number();

const fn signal_frame(offset: u64) -> SignalFrame {
    const SLOTS: &[(u64, RegMask)] = &[(0, aarch32::AARCH32.general)];
    SignalFrame { offset, slot_size: 4, slots: SLOTS }
}

/// The number in `mov r7, #NUMBER; svc`, in Arm, Thumb or Thumb-2 code.
fn system_call(binary: &Binary, pc: u64) -> Option<u8> {
    match binary.bytes(pc, 8)[..] {
        [number, 0x70, 0xa0, 0xe3, _, _, _, 0xef]
        | [number, 0x27, _, 0xdf, ..]
        | [0x4f, 0xf0, number, 0x07, _, 0xdf, ..] => Some(number),
        _ => None,
    }
}

/// The table holds at a call. An interrupted function may be in its prologue or epilogue, where
/// only the code tells the truth. So code of unknown instruction set gets no rule.
fn infer(spot: &Spot) -> Option<Rule> {
    let table = || spot.binary.exidx_rule(spot.inside());
    if spot.is_interrupted() {
        reader::rule(instruction_set(spot)?, spot).or_else(table)
    } else {
        table().or_else(|| reader::rule(instruction_set(spot)?, spot))
    }
}
