//! The two instruction sets, and whether some code is Arm or Thumb. A sample has no status register
//! to say so.

use perf_regs_uapi::RegMask;

use super::{FP, LR, R7, SP, arm, thumb};
use crate::binary::Binary;
use crate::rule::Spot;
use crate::rule::reader::{Encoding, InstructionSet, Registers, Word};

// Arm and Thumb code call each other, and each has its own frame pointer.
pub static ARM: InstructionSet = InstructionSet {
    decode: arm::decode,
    set_at: |_, address| Some(if address & 1 != 0 { &THUMB } else { &ARM }),
    registers: Registers { kept: RegMask::bit(R7), ..Registers::new(SP, LR, FP) },
    may_start_function: |binary, address| ARM.is_first_to_lower_sp(binary, address),
    may_reveal_start: arm::is_direct_call,
    ..InstructionSet::USUAL
};

pub static THUMB: InstructionSet = InstructionSet {
    decode: thumb::decode,
    alignment: 2,
    mode_bit: true,
    call_lengths: &[4, 2],
    registers: Registers { kept: RegMask::bit(FP), ..Registers::new(SP, LR, R7) },
    may_start_function: |binary, address| {
        THUMB.is_first_to_lower_sp(binary, address) && thumb::starts_instruction(binary, address)
    },
    may_reveal_start: thumb::may_be_call,
    is_data: thumb::is_data,
    ..ARM
};

/// Nearly every Arm instruction is one of these, and about one word of Thumb code in ten.
const TYPICAL_OF_ARM: [Encoding; 7] = [
    // The condition "always".
    Encoding::new("1110 ............................"),
    // A conditional branch to somewhere near.
    Encoding::new(".... 1010 00000000 0000............"),
    Encoding::new(".... 1010 11111111 1111............"),
    // The conditional `stmia` and `strb`, and their loads, that fill `memset`.
    Encoding::new(".... 1000 101. ...................."),
    Encoding::new(".... 0100 110. ...................."),
    // The NEON loads and stores, and the prefetches, that fill `memcpy`.
    Encoding::new("1111 0100 00.0 .... .... 0........1.1"),
    Encoding::new("1111 0101 .101 .... 1111 ............"),
];

/// How many words on each side of the pc are looked at.
const REACH: i64 = 16;

/// A return address says which it is, and so does a symbol. Otherwise the code is judged by its
/// looks, and if those are mixed there is no answer.
pub fn instruction_set(spot: &Spot) -> Option<&'static InstructionSet> {
    let is_thumb = match spot.symbol {
        _ if !spot.is_interrupted() => spot.mode_bit,
        _ if spot.is_in_plt() => false,
        Some(symbol) if symbol.is_sized => symbol.mode_bit,
        _ if !spot.pc.is_multiple_of(4) => true,
        _ => looks_like_thumb(spot.binary, spot.pc)?,
    };
    Some(if is_thumb { &THUMB } else { &ARM })
}

/// Each word votes. Nearer ones count for more, since the next function may be of the other kind.
fn looks_like_thumb(binary: &Binary, pc: u64) -> Option<bool> {
    let (mut for_arm, mut total) = (0, 0);
    for distance in -REACH..=REACH {
        let word = binary.u32(pc.wrapping_add_signed(4 * distance)).map(Word);
        if let Some(word) = word.filter(|&word| !arm::is_literal(word)) {
            let weight = REACH + 1 - distance.abs();
            total += weight;
            if TYPICAL_OF_ARM.into_iter().any(|encoding| word.is(encoding)) {
                for_arm += weight;
            }
        }
    }
    match (100 * for_arm).checked_div(total)? {
        ..40 => Some(true),
        40..55 => None,
        55.. => Some(false),
    }
}
