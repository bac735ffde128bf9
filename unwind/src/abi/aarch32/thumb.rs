//! The Thumb instructions that shape a frame or change the flow. Each has one halfword or two.
//!
//! The letters in the diagrams are those of [`super::arm`], and `S` is set to subtract.

use super::common::{Indexing, Transfer, VLDM_VSTM, jump_to, ldm_stm, pop, push, vldm_vstm};
use super::{LR, PC, SP};
use crate::binary::Binary;
use crate::rule::reader::{Callee, Effect, Encoding, Flow, Instruction, Op, Word};

/// From here up, a halfword is the first of two.
const FIRST_WIDE: u32 = 0xe800;

pub fn decode(binary: &Binary, address: u64) -> Option<Instruction> {
    let first = u32::from(binary.u16(address)?);
    // The pc reads as four bytes ahead.
    let pc = address.wrapping_add(4);
    if first < FIRST_WIDE {
        return Some(narrow::decode(Word(first), pc));
    }
    let second = u32::from(binary.u16(address.wrapping_add(2))?);
    Some(wide::decode(Word(first << 16 | second), pc))
}

pub fn may_be_call(unit: u32) -> bool {
    unit >> 11 == 0b11110
}

/// Whether an instruction starts after these halfwords. One that is not the first of two ends an
/// instruction either way, so the run after it decides.
fn is_boundary(before: &[u16]) -> bool {
    before.iter().rev().take_while(|&&half| u32::from(half) >= FIRST_WIDE).count() % 2 == 0
}

/// Whether `address` cannot be the middle of an instruction, unless constants come before it.
pub fn starts_instruction(binary: &Binary, address: u64) -> bool {
    let before = binary.halfwords_before(address, 32);
    is_boundary(&before) || (address.is_multiple_of(4) && is_data(binary, address.wrapping_sub(4)))
}

/// Whether the code before `address` loads a constant from there, or from after its padding.
pub fn is_data(binary: &Binary, address: u64) -> bool {
    const NOPS: [u16; 3] = [0xbf00, 0x46c0, 0];
    const LDR: Encoding = Encoding::new("01001 ttt iiiiiiii");
    const LDR_WIDE: Encoding = Encoding::new("11111000 1101 1111");
    const VLDR: Encoding = Encoding::new("11101101 1.01 1111");
    const REACH: u64 = 4100;

    let word = address.next_multiple_of(4);
    if word != address && !binary.u16(address).is_some_and(|half| NOPS.contains(&half)) {
        return false;
    }
    let halves = binary.halfwords_before(address, REACH);
    halves.iter().enumerate().rev().any(|(index, &half)| {
        let (half, next) =
            (Word(half.into()), || halves.get(index + 1).map_or(0, |&it| u64::from(it)));
        let offset = if half.is(LDR) {
            u64::from(half.bits(7, 0)) << 2
        } else if half.is(LDR_WIDE) {
            next() & 0xfff
        } else if half.is(VLDR) {
            (next() & 0xff) << 2
        } else {
            return false;
        };
        let pc = (address - 2 * (halves.len() - index) as u64).wrapping_add(4);
        (pc & !3).wrapping_add(offset) == word && is_boundary(&halves[..index])
    })
}

fn jump(pc: u64, halfwords: i64) -> Flow {
    Flow::Jump(pc.wrapping_add_signed(2 * halfwords))
}

fn add_or_sub(to: u32, from: u32, amount: u32, is_sub: bool) -> Effect {
    Op::Add { to, from, amount: if is_sub { -i64::from(amount) } else { amount.into() } }.into()
}

mod narrow {
    use super::*;

    const B: Encoding = Encoding::new("11100 iiiiiiiiiii");
    const B_COND: Encoding = Encoding::new("1101 cccc iiiiiiii");
    // These two take the place of the last two conditions.
    const UDF: Encoding = Encoding::new("1101 1110 iiiiiiii");
    const SVC: Encoding = Encoding::new("1101 1111 iiiiiiii");
    const CBZ_CBNZ: Encoding = Encoding::new("1011 . 0 i 1 iiiii nnn");
    const BX: Encoding = Encoding::new("01000111 0 mmmm ...");
    const BLX: Encoding = Encoding::new("01000111 1 mmmm ...");
    /// The lowest set bit of the mask `k` ends the block. With no bit set, this is a hint.
    const IT: Encoding = Encoding::new("10111111 cccc kkkk");
    /// No compiler emits this, but it is the upper half of most constants.
    const ZEROS: Encoding = Encoding::new("0000000000000000");

    const ADD_SUB_3_BITS: Encoding = Encoding::new("000111 S iii nnn ddd");
    const ADD_SUB_8_BITS: Encoding = Encoding::new("0011 S ddd iiiiiiii");
    const ADD_FROM_SP: Encoding = Encoding::new("10101 ddd iiiiiiii");
    const ADD_SUB_SP: Encoding = Encoding::new("10110000 S iiiiiii");
    const ADD_REGISTER: Encoding = Encoding::new("01000100 d mmmm ddd");
    const MOV: Encoding = Encoding::new("01000110 d mmmm ddd");
    /// `R` adds lr to a push, and the pc to a pop.
    const PUSH: Encoding = Encoding::new("1011 010 R tttttttt");
    const POP: Encoding = Encoding::new("1011 110 R tttttttt");

    pub fn decode(half: Word, pc: u64) -> Instruction {
        if half.is(UDF) || half.is(ZEROS) {
            Instruction::new(2, Flow::Trap)
        } else if half.is(B) {
            Instruction::new(2, jump(pc, half.signed_bits(10, 0)))
        } else if half.is(SVC) {
            Instruction::new(2, Flow::SystemCall)
        } else if half.is(B_COND) {
            Instruction::conditional(2, jump(pc, half.signed_bits(7, 0)))
        } else if half.is(CBZ_CBNZ) {
            Instruction::conditional(2, jump(pc, (half.bits(9, 9) << 5 | half.bits(7, 3)).into()))
        } else if half.is(BX) {
            Instruction::new(2, jump_to(half.bits(6, 3)))
        } else if half.is(BLX) {
            Instruction::new(2, Flow::Call(Callee::Unknown))
        } else if half.is(IT) && half.bits(3, 0) != 0 {
            let makes_conditional = 4 - half.bits(3, 0).trailing_zeros() as u8;
            Instruction { makes_conditional, ..Instruction::new(2, Flow::Next) }
        } else {
            Instruction::new(2, effect(half))
        }
    }

    fn effect(half: Word) -> Effect {
        // The destination of the two instructions that reach all sixteen registers.
        let any_to = half.bits(7, 7) << 3 | half.bits(2, 0);
        if half.is(ADD_SUB_3_BITS) {
            add_or_sub(half.bits(2, 0), half.bits(5, 3), half.bits(8, 6), half.bit(9))
        } else if half.is(ADD_SUB_8_BITS) {
            add_or_sub(half.bits(10, 8), half.bits(10, 8), half.bits(7, 0), half.bit(11))
        } else if half.is(ADD_FROM_SP) {
            Op::Add { to: half.bits(10, 8), from: SP, amount: (4 * half.bits(7, 0)).into() }.into()
        } else if half.is(ADD_SUB_SP) {
            add_or_sub(SP, SP, 4 * half.bits(6, 0), half.bit(7))
        } else if half.is(ADD_REGISTER) {
            if any_to == PC { Flow::Switch.into() } else { Op::Clobber(any_to).into() }
        } else if half.is(MOV) {
            let from = half.bits(6, 3);
            if any_to == PC { jump_to(from).into() } else { Op::copy(any_to, from).into() }
        } else if half.is(PUSH) {
            push(half.bits(8, 8) << LR | half.bits(7, 0))
        } else if half.is(POP) {
            pop(half.bits(8, 8) << PC | half.bits(7, 0))
        } else {
            Effect::default()
        }
    }
}

mod wide {
    use super::*;

    // `s` is the offset's sign, and `j` and `k` are the manual's J1 and J2.
    const B: Encoding = Encoding::new("11110 s iiiiiiiiii 10 j 1 k iiiiiiiiiii");
    const B_COND: Encoding = Encoding::new("11110 s cccc iiiiii 10 j 0 k iiiiiiiiiii");
    /// Hints and barriers take the place of the last two conditions.
    const CONTROL: Encoding = Encoding::new("11110 . 111. ...... 10 . 0 . ...........");
    const BL_BLX: Encoding = Encoding::new("11110 s iiiiiiiiii 11 j . k iiiiiiiiiii");
    const TBB_TBH: Encoding = Encoding::new("111010001101 nnnn 1111 0000 000. mmmm");
    const LDR_PC_INDEXED: Encoding = Encoding::new("111110000101 nnnn 1111 000000 .. mmmm");

    const LDM_STM: Encoding = Encoding::new("1110100 P U 0 W L nnnn tttttttttttttttt");
    const LDRD_STRD: Encoding = Encoding::new("1110100 P U 1 W L nnnn tttt uuuu iiiiiiii");
    /// Exclusive accesses take the place of an `ldrd` or `strd` with neither P nor W.
    const EXCLUSIVE: Encoding = Encoding::new("1110100 0 . 1 0 . .... .... .... ........");
    const LDR_STR_OFFSET: Encoding = Encoding::new("11111000110 L nnnn tttt iiiiiiiiiiii");
    const LDR_STR_INDEXED: Encoding = Encoding::new("11111000010 L nnnn tttt 1 P U W iiiiiiii");
    const COPROCESSOR: Encoding = Encoding::new("111011 .......... ................");

    const DATA_IMMEDIATE: Encoding = Encoding::new("11110 i ...... nnnn 0 iii dddd iiiiiiii");
    const ADDW: Encoding = Encoding::new("11110 i 100000 nnnn 0 iii dddd iiiiiiii");
    const SUBW: Encoding = Encoding::new("11110 i 101010 nnnn 0 iii dddd iiiiiiii");
    const ADD_MODIFIED: Encoding = Encoding::new("11110 i 01000. nnnn 0 iii dddd iiiiiiii");
    const SUB_MODIFIED: Encoding = Encoding::new("11110 i 01101. nnnn 0 iii dddd iiiiiiii");
    const DATA_REGISTER: Encoding = Encoding::new("1110101 ..... nnnn .... dddd .... mmmm");
    const MOV: Encoding = Encoding::new("1110101 0010. 1111 .000 dddd 0000 mmmm");

    pub fn decode(word: Word, pc: u64) -> Instruction {
        if word.is(BL_BLX) {
            let callee = match word.bit(12) {
                true => pc.wrapping_add_signed(2 * long_offset(word)) | 1,
                false => (pc & !3).wrapping_add_signed(2 * long_offset(word)),
            };
            Instruction::new(4, Flow::Call(Callee::At(callee)))
        } else if word.is(B) {
            Instruction::new(4, jump(pc, long_offset(word)))
        } else if word.is(B_COND) && !word.is(CONTROL) {
            Instruction::conditional(4, jump(pc, conditional_offset(word)))
        } else if word.is(TBB_TBH) || word.is(LDR_PC_INDEXED) {
            Instruction::new(4, Flow::Switch)
        } else {
            let effect = load_store(word).or_else(|| data_processing(word));
            Instruction::new(4, effect.unwrap_or_default())
        }
    }

    /// In halfwords. The manual has it as S:I1:I2:imm10:imm11, where I is set if J equals S.
    fn long_offset(word: Word) -> i64 {
        let [i1, i2] = [13, 11].map(|j| u32::from(word.bit(j) == word.bit(26)));
        let low = i1 << 22 | i2 << 21 | word.bits(25, 16) << 11 | word.bits(10, 0);
        word.signed_bits(26, 26) << 23 | i64::from(low)
    }

    /// In halfwords. The manual has it as S:J2:J1:imm6:imm11.
    fn conditional_offset(word: Word) -> i64 {
        let (j1, j2) = (word.bits(13, 13), word.bits(11, 11));
        let low = j2 << 18 | j1 << 17 | word.bits(21, 16) << 11 | word.bits(10, 0);
        word.signed_bits(26, 26) << 19 | i64::from(low)
    }

    fn load_store(word: Word) -> Option<Effect> {
        let (data, second) = (word.bits(15, 12), word.bits(11, 8));
        Some(if word.is(LDM_STM) {
            ldm_stm(word)
        } else if word.is(LDRD_STRD) && !word.is(EXCLUSIVE) {
            Transfer::new(word, Indexing::of(word), 4 * word.bits(7, 0)).of([data, second])
        } else if word.is(LDR_STR_OFFSET) {
            Transfer::new(word, Indexing::OFFSET, word.bits(11, 0)).of([data])
        } else if word.is(LDR_STR_INDEXED) {
            let indexing =
                Indexing { is_before: word.bit(10), is_up: word.bit(9), writes_back: word.bit(8) };
            Transfer::new(word, indexing, word.bits(7, 0)).of([data])
        } else if word.is(COPROCESSOR) && word.is(VLDM_VSTM) {
            vldm_vstm(word)
        } else {
            return None;
        })
    }

    fn data_processing(word: Word) -> Option<Effect> {
        let (from, to) = (word.bits(19, 16), word.bits(11, 8));
        let immediate = word.bits(26, 26) << 11 | word.bits(14, 12) << 8 | word.bits(7, 0);
        Some(if word.is(ADDW) || word.is(SUBW) {
            add_or_sub(to, from, immediate, word.is(SUBW))
        } else if word.is(ADD_MODIFIED) || word.is(SUB_MODIFIED) {
            add_or_sub(to, from, modified_immediate(Word(immediate)), word.is(SUB_MODIFIED))
        } else if word.is(MOV) {
            Op::copy(to, word.bits(3, 0)).into()
        } else if word.is(DATA_IMMEDIATE) || word.is(DATA_REGISTER) {
            Op::Clobber(to).into()
        } else {
            return None;
        })
    }

    /// Twelve bits stand for a byte that is repeated, or for one that is rotated.
    fn modified_immediate(code: Word) -> u32 {
        let byte = code.bits(7, 0);
        match code.bits(11, 8) {
            0 => byte,
            1 => byte * 0x0001_0001,
            2 => byte * 0x0100_0100,
            3 => byte * 0x0101_0101,
            _ => (byte | 0x80).rotate_right(code.bits(11, 7)),
        }
    }
}
