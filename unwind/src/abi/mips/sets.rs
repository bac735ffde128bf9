//! The four MIPS instruction sets, and which of them some code is in.

use super::common::{REGISTERS, S1};
use super::{micromips, mips16, mips32, release6};
use crate::binary::Binary;
use crate::rule::Spot;
use crate::rule::reader::{InstructionSet, Registers};

pub static MIPS32: InstructionSet = InstructionSet {
    decode: mips32::decode,
    set_at,
    call_lengths: &[8],
    registers: REGISTERS,
    may_start_function: |binary, address| MIPS32.is_first_to_lower_sp(binary, address),
    starts_function: mips32::sets_up_gp,
    may_reveal_start: mips32::may_reveal_start,
    ..InstructionSet::USUAL
};

pub static RELEASE_6: InstructionSet = InstructionSet {
    decode: release6::decode,
    call_lengths: &[4, 8],
    may_start_function: |binary, address| RELEASE_6.is_first_to_lower_sp(binary, address),
    may_reveal_start: release6::may_reveal_start,
    ..MIPS32
};

pub static MICROMIPS: InstructionSet = InstructionSet {
    decode: micromips::decode,
    alignment: 2,
    mode_bit: true,
    call_lengths: &[8, 6, 4],
    may_start_function: |binary, address| MICROMIPS.is_first_to_lower_sp(binary, address),
    starts_function: micromips::sets_up_gp,
    may_reveal_start: micromips::may_reveal_start,
    ..MIPS32
};

pub static MIPS16: InstructionSet = InstructionSet {
    decode: mips16::decode,
    call_lengths: &[6, 4, 2],
    registers: Registers { fp: S1, ..REGISTERS },
    may_start_function: |binary, address| {
        MIPS16.is_first_to_lower_sp(binary, address) && !mips16::follows_prefix(binary, address)
    },
    starts_function: mips16::sets_up_gp,
    may_reveal_start: mips16::may_reveal_start,
    is_data: mips16::is_data,
    ..MICROMIPS
};

/// The lowest bit of an address marks compressed code, in a sample's pc too. No program has both
/// kinds of it, and the file's flags say which it has.
fn set_at(binary: &Binary, address: u64) -> Option<&'static InstructionSet> {
    const HAS_MICROMIPS: u32 = 0x0200_0000;
    const FIRST_OF_RELEASE_6: u32 = 0x9000_0000;
    let flags = binary.elf.kind.flags.0;
    match (address & 1 != 0, flags >= FIRST_OF_RELEASE_6) {
        (false, false) => Some(&MIPS32),
        (false, true) => Some(&RELEASE_6),
        // Release 6 has a microMIPS of its own, and 64-bit compressed code has other instructions.
        (true, true) => None,
        (true, false) if binary.abi.register_size() == 8 => None,
        (true, false) => Some(if flags & HAS_MICROMIPS != 0 { &MICROMIPS } else { &MIPS16 }),
    }
}

pub fn of(spot: &Spot) -> Option<&'static InstructionSet> {
    let is_compressed = spot.mode_bit || spot.symbol.is_some_and(|symbol| symbol.mode_bit);
    set_at(spot.binary, is_compressed.into())
}
