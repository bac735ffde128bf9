//! MIPS n64, n32 and o32. gcc emits no unwind tables here unless it is asked to, and frame pointers
//! form no chain, so most frames come from reading the code.

mod common;
mod micromips;
mod mips16;
mod mips32;
mod release6;
mod sets;
#[cfg(test)]
mod tests;

use perf_regs_uapi::RegMask;
use perf_regs_uapi::mips::{MIPS, N32_ABI, N64_ABI, O32_ABI, Reg};

use crate::binary::Binary;
use crate::rule::{Cfa, Rule, SignalFrame, Spot, UnwindAbi, reader};

/// A signal frame starts with room for o32's arguments and two spare words.
const PADDING: u64 = 24;
const SIGINFO: u64 = 128;
const GENERAL: RegMask = RegMask::range(Reg::R1.number(), Reg::R31.number());

pub static N64: UnwindAbi = UnwindAbi {
    definition: N64_ABI,
    machines: &[&MIPS],
    has_frame_records: false,
    chains_have_link: false,
    ends_at_zero: false,
    mend_table,
    optional: &[],
    signal_frames: &[signal_frame_64(PADDING + SIGINFO + 40)],
    is_sigreturn: |binary, pc| is_system_call(binary, pc, 5211),
    infer,
    ends_thread: |spot| ends_thread(spot, 5058),
    ends_context: mips32::ends_context,
    plt_slot,
    reader: |spot| Some(sets::of(spot)?),
    result: Reg::R2.number(),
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

/// `clone` moves the thread's result to a0, and makes the system call `exit`. In glibc's o32 it
/// first loads gp.
fn ends_thread(spot: &Spot, exit: u32) -> bool {
    let loads_gp = spot.binary.u32(spot.pc).is_some_and(|word| word >> 16 == 0x8fbc);
    let call = spot.pc.wrapping_add(if loads_gp { 8 } else { 4 });
    !spot.is_interrupted() && is_system_call(spot.binary, call, exit)
}

fn infer(spot: &Spot) -> Option<Rule> {
    if spot.is_in_plt() {
        Some(Rule::frameless(spot.abi, common::RA))
    } else {
        reader::rule(sets::of(spot)?, spot)
    }
}

fn mend_table(spot: &Spot, rule: Rule) -> Option<Rule> {
    // The tables of gcc's stubs for MIPS16 callers put the CFA below sp, to mislead C++ exceptions.
    let is_stub = matches!(rule.cfa, Cfa::Register(common::SP, ..0));
    let uses_sp = matches!(rule.cfa, Cfa::Register(common::SP, _));
    (!(is_stub || (uses_sp && has_pushed_for_kernel(spot)))).then_some(rule)
}

/// An o32 system call takes its fifth and later arguments on the stack. musl pushes them in inline
/// assembly, of which the tables know nothing. It ends with `syscall; addiu sp, sp, 32`.
fn has_pushed_for_kernel(spot: &Spot) -> bool {
    let word = |index: u64| spot.binary.u32(spot.pc.wrapping_add(4 * index).wrapping_sub(4));
    spot.is_interrupted()
        && (0..6).any(|index| word(index) == Some(0xc) && word(index + 1) == Some(0x27bd_0020))
}

fn plt_slot(binary: &Binary, address: u64) -> Option<u64> {
    let readers = [mips32::plt_slot, mips16::plt_slot, micromips::plt_slot];
    readers.into_iter().find_map(|slot| slot(binary, address))
}
