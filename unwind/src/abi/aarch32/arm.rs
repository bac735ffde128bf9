//! The Arm instructions that shape a frame or change the flow.
//!
//! In the diagrams `c` is the condition, `d` the destination, `n` and `m` are sources, `t` goes to
//! or from memory, and `i` is an immediate. `L` is set in a load; for P, U and W see [`Indexing`].

use super::common::{Indexing, Transfer, VLDM_VSTM, jump_to, ldm_stm, vldm_vstm};
use super::{IP, PC};
use crate::binary::Binary;
use crate::rule::reader::{Callee, Effect, Encoding, Flow, Instruction, Op, Word};

const ALWAYS: u32 = 0b1110;
/// In place of a condition, this marks the instructions that cannot have one.
const NO_CONDITION: u32 = 0b1111;

const B: Encoding = Encoding::new("cccc 1010 iiiiiiiiiiiiiiiiiiiiiiii");
const BL: Encoding = Encoding::new("cccc 1011 iiiiiiiiiiiiiiiiiiiiiiii");
const BLX_IMMEDIATE: Encoding = Encoding::new("1111 101i iiiiiiiiiiiiiiiiiiiiiiii");
const BLX: Encoding = Encoding::new("cccc 00010010 1111 1111 1111 0011 mmmm");
const BX: Encoding = Encoding::new("cccc 00010010 1111 1111 1111 0001 mmmm");
const MOV_PC: Encoding = Encoding::new("cccc 0001101 0 0000 1111 00000000 mmmm");
/// Jumps into an unrolled loop that follows, as `memcpy` does.
const ADD_PC_PC: Encoding = Encoding::new("1110 0000100 0 1111 1111 00000000 mmmm");
const LDR_PC_INDEXED: Encoding = Encoding::new("cccc 011 P U 0 W 1 nnnn 1111 ....... 0 mmmm");
const SVC: Encoding = Encoding::new("cccc 1111 iiiiiiiiiiiiiiiiiiiiiiii");
/// Thumb's `bx pc` and some padding, by which Thumb code jumps to the stub that follows.
const ENTRY_FOR_THUMB: Encoding = Encoding::new(".1.0011.11...... 0100011101111000");
const UDF: Encoding = Encoding::new("cccc 01111111 iiiiiiiiiiii 1111 iiii");

const LDM_STM: Encoding = Encoding::new("cccc 100 P U 0 W L nnnn tttttttttttttttt");
const LDR_STR: Encoding = Encoding::new("cccc 010 P U 0 W L nnnn tttt iiiiiiiiiiii");
/// `S` is set in a store.
const LDRD_STRD: Encoding = Encoding::new("cccc 000 P U 1 W 0 nnnn tttt iiii 11S1 iiii");

const DATA_PROCESSING: Encoding = Encoding::new("cccc 00 . .... . nnnn dddd ............");
// These two lie among the data-processing encodings, but have no `d` that matters.
const MULTIPLY_OR_HALFWORD: Encoding = Encoding::new("cccc 00 0 .... . .... .... .... 1..1 ....");
const COMPARE_OR_SPECIAL: Encoding = Encoding::new("cccc 00 . 10.. . .... .... ............");
/// The immediate is rotated right by twice `r`.
const ADD_IMMEDIATE: Encoding = Encoding::new("cccc 00 1 0100 . nnnn dddd rrrr iiiiiiii");
const SUB_IMMEDIATE: Encoding = Encoding::new("cccc 00 1 0010 . nnnn dddd rrrr iiiiiiii");
const MOV: Encoding = Encoding::new("cccc 00 0 1101 . 0000 dddd 00000000 mmmm");
const ADD_REGISTER: Encoding = Encoding::new("cccc 00 0 0100 . nnnn dddd 00000000 mmmm");

/// Constants lie between functions, and most are small offsets. Compilers emit no instruction that
/// looks like one.
pub fn is_literal(word: Word) -> bool {
    matches!(word.signed_bits(31, 20), 0 | -1)
}

pub fn decode(binary: &Binary, address: u64) -> Option<Instruction> {
    let word = Word(binary.u32(address)?);
    let condition = word.bits(31, 28);
    let effect = if word.is(ENTRY_FOR_THUMB) {
        Effect::default()
    } else if is_literal(word) {
        Flow::Trap.into()
    } else if word.is(BLX_IMMEDIATE) {
        let offset = 8 + 4 * word.signed_bits(23, 0) + word.gather(&[(24, 24, 1)]);
        Flow::Call(Callee::At(address.wrapping_add_signed(offset) | 1)).into()
    } else if condition == NO_CONDITION {
        Effect::default()
    } else if let Some(flow) = branch(word, address) {
        flow.into()
    } else {
        load_store(word).or_else(|| data_processing(word)).unwrap_or_default()
    };
    Some(Instruction { is_conditional: condition < ALWAYS, ..Instruction::new(4, effect) })
}

fn branch(word: Word, address: u64) -> Option<Flow> {
    // The pc reads as two instructions ahead.
    let pc = address.wrapping_add(8);
    Some(if word.is(B) {
        Flow::Jump(pc.wrapping_add_signed(4 * word.signed_bits(23, 0)))
    } else if word.is(BL) {
        Flow::Call(Callee::At(pc.wrapping_add_signed(4 * word.signed_bits(23, 0))))
    } else if word.is(BLX) {
        Flow::Call(Callee::Unknown)
    } else if word.is(SVC) {
        Flow::SystemCall
    } else if word.is(BX) || word.is(MOV_PC) {
        jump_to(word.bits(3, 0))
    } else if word.is(ADD_PC_PC) {
        Flow::Jump(pc)
    } else if word.is(LDR_PC_INDEXED) {
        Flow::Switch
    } else if word.is(UDF) {
        Flow::Trap
    } else {
        return None;
    })
}

fn load_store(word: Word) -> Option<Effect> {
    let (data, indexing) = (word.bits(15, 12), Indexing::of(word));
    Some(if word.is(LDM_STM) {
        ldm_stm(word)
    } else if word.is(LDR_STR) {
        Transfer::new(word, indexing, word.bits(11, 0)).of([data])
    } else if word.is(LDRD_STRD) {
        let mut transfer = Transfer::new(word, indexing, word.bits(11, 8) << 4 | word.bits(3, 0));
        transfer.is_load = !word.bit(5);
        transfer.of([data, data + 1])
    } else if word.is(VLDM_VSTM) {
        vldm_vstm(word)
    } else {
        return None;
    })
}

fn data_processing(word: Word) -> Option<Effect> {
    if !word.is(DATA_PROCESSING) || word.is(MULTIPLY_OR_HALFWORD) || word.is(COMPARE_OR_SPECIAL) {
        return None;
    }
    let (from, to) = (word.bits(19, 16), word.bits(15, 12));
    let immediate = i64::from(word.bits(7, 0).rotate_right(2 * word.bits(11, 8)));
    Some(if to == PC {
        Flow::Switch.into()
    } else if word.is(ADD_IMMEDIATE) {
        Op::Add { to, from, amount: immediate }.into()
    } else if word.is(SUB_IMMEDIATE) {
        Op::Add { to, from, amount: -immediate }.into()
    } else if word.is(MOV) {
        Op::copy(to, word.bits(3, 0)).into()
    } else {
        Op::Clobber(to).into()
    })
}

pub fn is_direct_call(unit: u32) -> bool {
    Word(unit).is(BL) && Word(unit).bits(31, 28) == ALWAYS
}

/// A PLT stub adds up its slot's address in ip, and loads the pc from there. It has one of two
/// forms:
///
/// ```text
/// add ip, pc, #HIGH            ldr ip, [pc, #4]
/// add ip, ip, #MIDDLE          add ip, ip, pc
/// ldr pc, [ip, #LOW]!          ldr pc, [ip]
///                              .word DISTANCE
/// ```
///
/// If Thumb code jumps to it, it starts four bytes earlier.
pub fn plt_slot(binary: &Binary, address: u64) -> Option<u64> {
    let address =
        address.checked_add(4 * u64::from(Word(binary.u32(address)?).is(ENTRY_FOR_THUMB)))?;
    let (mut ip, mut literal) = (None::<u64>, None);
    for address in (address..).step_by(4).take(4) {
        let (word, pc) = (Word(binary.u32(address)?), address.wrapping_add(8));
        match load_store(word).or_else(|| data_processing(word))?.ops.first()? {
            Op::Add { to: IP, from: PC, amount } => ip = Some(pc.wrapping_add_signed(*amount)),
            Op::Add { to: IP, from: IP, amount } if !word.is(LDR_STR) => {
                ip = Some(ip?.wrapping_add_signed(*amount));
            }
            Op::Load { to: IP, base: PC, offset } if ip.is_none() => {
                literal = binary.u32(pc.wrapping_add_signed(*offset));
            }
            Op::Clobber(IP) if word.is(ADD_REGISTER) => ip = Some(pc.wrapping_add(literal?.into())),
            _ if word.is(LDR_STR) && word.bits(15, 12) == PC => {
                return Some(ip?.wrapping_add(word.bits(11, 0).into()) & u64::from(u32::MAX));
            }
            _ => return None,
        }
    }
    None
}
