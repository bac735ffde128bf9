//! Rules from `.ARM.exidx` and `.ARM.extab`, the tables of Arm's exception-handling ABI.
//!
//! They describe a function as it is at a call, so they are wrong in a prologue or an epilogue.

use perf_regs_uapi::aarch32::Reg;

use super::{Cfa, Origin, Place, Rule};
use crate::binary::elf::Elf;

const CANNOT_UNWIND: u32 = 1;
/// Set in a word that holds instructions, clear in one that holds an offset.
const COMPACT: u32 = 1 << 31;

/// Each function's address, and the address and value of the word that describes it.
pub struct Index(Vec<(u32, u32, u32)>);

impl Index {
    pub fn read(elf: &Elf) -> Option<Self> {
        let start = elf.section(".ARM.exidx")?.addresses.start as u32;
        let bytes = elf.contents(".ARM.exidx")?;
        let entries =
            bytes.as_chunks::<4>().0.as_chunks().0.iter().zip(0u32..).map(|(pair, index)| {
                let place = start.wrapping_add(index.wrapping_mul(8));
                let [function, word]: [u32; 2] = pair.map(|word| elf.kind.endian.u32(word));
                (relative(place, function), place.wrapping_add(4), word)
            });
        Some(Self(entries.collect()))
    }

    /// `read` gives the word that was linked at an address.
    pub fn rule(&self, address: u64, read: impl Fn(u64) -> Option<u32>) -> Option<Rule> {
        let after = self.0.partition_point(|&(function, ..)| u64::from(function) <= address);
        let (_, place, word) = self.0[after.checked_sub(1)?];
        match word {
            CANNOT_UNWIND => None,
            COMPACT.. => interpret(&word.to_be_bytes()[1..]),
            _ => interpret(&out_of_line(read, relative(place, word).into())?),
        }
    }
}

/// Adds a signed 31-bit offset to its own address.
fn relative(place: u32, word: u32) -> u32 {
    place.wrapping_add_signed((word << 1) as i32 >> 1)
}

/// The instructions of the `.ARM.extab` entry at `address`.
fn out_of_line(read: impl Fn(u64) -> Option<u32>, mut address: u64) -> Option<Vec<u8>> {
    let mut next = || {
        address += 4;
        read(address - 4).map(u32::to_be_bytes)
    };
    let (mut instructions, more_words) = match next()? {
        [0x80, rest @ ..] => (rest.to_vec(), 0),
        [0x81 | 0x82, count, rest @ ..] => (rest.to_vec(), count),
        [0x83..=0xff, ..] => return None,
        // A personality routine's offset. Those of gcc and LLVM all lay their data out this way.
        _ => next().map(|[count, rest @ ..]| (rest.to_vec(), count))?,
    };
    for _ in 0..more_words {
        instructions.extend(next()?);
    }
    Some(instructions)
}

/// Runs the instructions on a virtual stack pointer of the form `base + offset`.
fn interpret(instructions: &[u8]) -> Option<Rule> {
    let [sp, lr, pc] = [Reg::Sp, Reg::Lr, Reg::Pc].map(Reg::number);
    let (mut base, mut offset) = (sp, 0i64);
    let mut slots = [None; 16];
    let mut bytes = instructions.iter().map(|&byte| u32::from(byte));
    while let Some(op) = bytes.next() {
        let mut popped = 0;
        match op {
            0x00..=0x3f => offset += i64::from(op * 4 + 4),
            0x40..=0x7f => offset -= i64::from((op & 0x3f) * 4 + 4),
            0x80..=0x8f => {
                popped = Some(op << 12 & 0xf000 | bytes.next()? << 4).filter(|&m| m != 0)?
            }
            0x90..=0x9c | 0x9e if slots == [None; 16] => (base, offset) = (op & 0xf, 0),
            // r4 and up to seven more, with or without lr.
            0xa0..=0xaf => popped = ((2 << (op & 7)) - 1) << 4 | (op >> 3 & 1) << lr,
            0xb0 => break,
            0xb1 => popped = bytes.next().filter(|mask| (1..16).contains(mask))?,
            0xb2 => offset += 0x204 + 4 * leb128(&mut bytes)?,
            // Floating-point registers, which only take up room.
            0xb3 => offset += i64::from((bytes.next()? & 0xf) * 8 + 12),
            0xb8..=0xbf => offset += i64::from((op & 7) * 8 + 12),
            0xc8 | 0xc9 => offset += i64::from((bytes.next()? & 0xf) * 8 + 8),
            0xd0..=0xd7 => offset += i64::from((op & 7) * 8 + 8),
            _ => return None,
        }
        for number in (0..16).filter(|number| popped >> number & 1 != 0) {
            slots[number] = Some(offset);
            offset += 4;
        }
    }
    let place = |number: u32| Some(Place::Saved(slots[number as usize]? - offset));
    Some(Rule {
        cfa: Cfa::Register(base, offset),
        return_address: place(pc).or(place(lr)).unwrap_or(Place::Register(lr)),
        saves: (0..=sp).filter_map(|number| Some((number, place(number)?))).collect(),
        origin: Origin::Inferred,
    })
}

fn leb128(bytes: &mut impl Iterator<Item = u32>) -> Option<i64> {
    let mut value = 0;
    for (shift, byte) in (0..32).step_by(7).zip(bytes) {
        value |= i64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_pointer_floats_and_a_pop() {
        // vsp = r7; vsp += 0x208; pop {d8-d9}; pop {r4, r7, lr}
        let rule = interpret(&[0x97, 0xb2, 0x01, 0xc9, 0x81, 0x84, 0x09, 0xb0]).unwrap();
        assert_eq!(rule.cfa, Cfa::Register(7, 0x208 + 16 + 12));
        assert_eq!(rule.return_address, Place::Saved(-4));
        assert_eq!(*rule.saves, [(4, Place::Saved(-12)), (7, Place::Saved(-8))]);
    }

    #[test]
    fn refusals_spare_codes_and_cut_instructions_give_no_rule() {
        for instructions in [&[0x80, 0x00][..], &[0x9d], &[0xb1, 0x10], &[0x84], &[0xb2, 0x80]] {
            assert_eq!(interpret(instructions), None, "{instructions:x?}");
        }
    }
}
