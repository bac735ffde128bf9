//! MIPS n64, n32 and o32, up to release 5. gcc emits no unwind tables here unless it is asked to,
//! and frame pointers form no chain, so most frames come from reading the code.

mod decode;

use perf_regs_uapi::RegMask;
use perf_regs_uapi::mips::{MIPS, N32_ABI, N64_ABI, O32_ABI, Reg};

use self::decode::MIPS_CODE;
use crate::binary::Binary;
use crate::rule::Spot;
use crate::rule::{SignalFrame, UnwindAbi};
use crate::rule::Rule;

/// A signal frame starts with room for o32's arguments and two spare words.
const PADDING: u64 = 24;
const SIGINFO: u64 = 128;
const GENERAL: RegMask = RegMask::range(Reg::R1.number(), Reg::R31.number());

pub static N64: UnwindAbi = UnwindAbi {
    definition: N64_ABI,
    machines: &[&MIPS],
    has_frame_records: false,
    ends_at_zero: false,
    mend_table: |_, rule| Some(rule),
    optional: &[],
    signal_frames: &[signal_frame_64(PADDING + SIGINFO + 40)],
    is_sigreturn: |binary, pc| is_system_call(binary, pc, 5211),
    infer,
    ends_thread: |spot| ends_thread(spot, 5058),
    ends_context: decode::ends_context,
    plt_slot: decode::plt_slot,
    follows_call: |spot| spot.mode_bit || MIPS_CODE.follows_call(spot),
};

pub static N32: UnwindAbi = UnwindAbi {
    definition: N32_ABI,
    signal_frames: &[signal_frame_64(PADDING + SIGINFO + 24)],
    is_sigreturn: |binary, pc| is_system_call(binary, pc, 6211),
    ends_thread: |spot| ends_thread(spot, 6058),
    ..N64
};

pub static O32: UnwindAbi = UnwindAbi {
    definition: O32_ABI,
    signal_frames: &[signal_frame_32(PADDING), signal_frame_32(PADDING + SIGINFO + 24)],
    is_sigreturn: |binary, pc| is_system_call(binary, pc, 4119) || is_system_call(binary, pc, 4193),
    ends_thread: |spot| ends_thread(spot, 4001),
    ..N64
};

/// The general registers, as many floating-point ones, eight of hi and lo, then the pc.
const fn signal_frame_64(offset: u64) -> SignalFrame {
    const SLOTS: &[(u64, RegMask)] = &[(1, GENERAL), (72, Reg::Pc.mask())];
    SignalFrame { offset, slot_size: 8, slots: SLOTS }
}

/// An unused slot, the pc, then the general registers. All are 64 bits wide.
const fn signal_frame_32(offset: u64) -> SignalFrame {
    const SLOTS: &[(u64, RegMask)] = &[(1, Reg::Pc.mask()), (3, GENERAL)];
    SignalFrame { offset, slot_size: 8, slots: SLOTS }
}

/// li v0, NUMBER; syscall
fn is_system_call(binary: &Binary, pc: u64, number: u32) -> bool {
    binary.u32(pc) == Some(0x2402_0000 | number) && binary.u32(pc.wrapping_add(4)) == Some(0xc)
}

/// musl moves the thread's result to a0, and makes the system call `exit`.
fn ends_thread(spot: &Spot, exit: u32) -> bool {
    !spot.is_interrupted() && is_system_call(spot.binary, spot.pc.wrapping_add(4), exit)
}

fn infer(spot: &Spot) -> Option<Rule> {
    // MIPS16 and microMIPS are other instruction sets.
    let is_compressed = spot.mode_bit || spot.symbol.is_some_and(|symbol| symbol.mode_bit);
    if is_compressed { None } else { MIPS_CODE.rule(spot) }
}
