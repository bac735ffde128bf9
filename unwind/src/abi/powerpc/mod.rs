//! 64-bit PowerPC, by the ELFv2 ABI. Every frame starts with a back chain, which is the address of
//! its caller's frame, and a function saves its return address in that frame.

mod decode;
#[cfg(test)]
mod tests;

use gimli::constants::{DW_OP_breg1, DW_OP_deref};
use perf_regs_uapi::RegMask;
use perf_regs_uapi::powerpc::{ELFV2_ABI, PPC64, Reg};

use self::decode::{LINK_SLOT, POWER_CODE};
use crate::binary::Binary;
use crate::rule::{Cfa, Origin, Place, Rule, reader};
use crate::rule::{SignalFrame, Spot, UnwindAbi};

/// A signal frame has the registers in the order of their numbers.
const SIGNAL_SLOTS: &[(u64, RegMask)] = &[(0, RegMask::range(0, Reg::Ccr.number()))];
/// Where they are in a `ucontext`.
const GP_REGS: u64 = 232;
/// The frame that the kernel makes for a handler's use. The trampoline first pops it.
const HANDLERS_FRAME: u64 = 128;

pub static ELFV2: UnwindAbi = UnwindAbi {
    definition: ELFV2_ABI,
    machines: &[&PPC64],
    has_frame_records: false,
    chains_have_link: true,
    ends_at_zero: true,
    mend_table: |spot, rule| Some(avoid_frame_pointer(spot, rule)),
    optional: &[],
    signal_frames: &[
        SignalFrame { offset: HANDLERS_FRAME + GP_REGS, slot_size: 8, slots: SIGNAL_SLOTS },
        SignalFrame { offset: GP_REGS, slot_size: 8, slots: SIGNAL_SLOTS },
    ],
    is_sigreturn,
    infer,
    ends_thread,
    // ld r1, 0(r1); ld r3, 32(r1)
    ends_context: |binary, pc| binary.bytes(pc, 8) == b"\0\0\x21\xe8\x20\0\x61\xe8",
    // The linker puts its stubs among the functions, and they find their slots through r2.
    plt_slot: |_, _| None,
    reader: |_| Some(&POWER_CODE),
    result: Reg::R3.number(),
};

fn back_chain() -> Cfa {
    Cfa::Expression([DW_OP_breg1.0, 0, DW_OP_deref.0].into())
}

/// A function that has called another has a frame, and has saved its return address.
fn infer(spot: &Spot) -> Option<Rule> {
    if spot.is_interrupted() || follows_helper(spot) {
        return reader::rule(&POWER_CODE, spot);
    }
    let (return_address, origin) = (Place::Saved(LINK_SLOT), Origin::Inferred);
    Some(Rule { cfa: back_chain(), return_address, saves: [].into(), origin })
}

fn follows_helper(spot: &Spot) -> bool {
    POWER_CODE
        .call_before(spot.binary, spot.pc)
        .is_some_and(|call| call.flow == reader::Flow::Helper)
}

/// A leaf may save its caller's frame pointer below sp, where the dump does not reach.
fn avoid_frame_pointer(spot: &Spot, rule: Rule) -> Rule {
    match rule.cfa {
        Cfa::Register(base, _) if base == PPC64.fp && !spot.is_interrupted() => {
            Rule { cfa: back_chain(), ..rule }
        }
        _ => rule,
    }
}

/// `li r0, 172; sc`, with or without the `addi r1, r1, 128` before it.
fn is_sigreturn(binary: &Binary, pc: u64) -> bool {
    let pc = if binary.u32(pc) == Some(0x3821_0080) { pc.wrapping_add(4) } else { pc };
    binary.bytes(pc, 8) == b"\xac\0\0\x38\x02\0\0\x44"
}

/// `li r0, 1; sc`, which glibc's `clone` has after `ld r2, 24(r1)`.
fn ends_thread(spot: &Spot) -> bool {
    const CODE: &[u8] = b"\x18\0\x41\xe8\x01\0\0\x38\x02\0\0\x44";
    spot.returns_to(CODE) || spot.returns_to(&CODE[4..])
}
