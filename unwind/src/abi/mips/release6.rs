//! MIPS release 6. It gave the encodings of several older instructions to compact branches, which
//! have no delay slot.

use super::common::{ZERO, jump_through};
use super::mips32::{self, registers};
use crate::binary::Binary;
use crate::rule::reader::{Callee, Effect, Encoding, Flow, Instruction, Word};

const BC: Encoding = Encoding::new("110010 iiiiiiiiiiiiiiiiiiiiiiiiii");
const BALC: Encoding = Encoding::new("111010 iiiiiiiiiiiiiiiiiiiiiiiiii");
const JIC: Encoding = Encoding::new("110110 00000 ttttt iiiiiiiiiiiiiiii");
const JIALC: Encoding = Encoding::new("111110 00000 ttttt iiiiiiiiiiiiiiii");
const BEQZC_BNEZC: Encoding = Encoding::new("11.110 sssss iiiiiiiiiiiiiiiiiiiii");
// In these three groups the registers choose the instruction. Some link where they test one.
const UNSIGNED_COMPARISON: Encoding = Encoding::new("00011. sssss ttttt iiiiiiiiiiiiiiii");
const SIGNED_COMPARISON: Encoding = Encoding::new("01011. sssss ttttt iiiiiiiiiiiiiiii");
const EQUALITY: Encoding = Encoding::new("0.1000 sssss ttttt iiiiiiiiiiiiiiii");
/// It takes the place of `jalx`.
const DAUI: Encoding = Encoding::new("011101 sssss ttttt iiiiiiiiiiiiiiii");
const SIGRIE: Encoding = Encoding::new("000001 00000 10111 iiiiiiiiiiiiiiii");

pub fn decode(binary: &Binary, address: u64) -> Option<Instruction> {
    let word = Word(binary.u32(address)?);
    let (rs, rt, _) = registers(word);
    let target = |high| address.wrapping_add_signed(4 + 4 * word.signed_bits(high, 0));
    let is_unsigned = word.is(UNSIGNED_COMPARISON) && rt != ZERO;
    let links = (is_unsigned && (rs == ZERO || rs == rt))
        || (word.is(EQUALITY) && rs == ZERO && rt != ZERO);
    let effect = if word.is(BC) {
        Flow::Jump(target(25)).into()
    } else if word.is(BALC) {
        Flow::Call(Callee::At(target(25))).into()
    } else if word.is(JIC) {
        jump_through(mips32::plain, binary, address, rt)
    } else if word.is(JIALC) || links {
        Flow::Call(Callee::Unknown).into()
    } else if word.is(BEQZC_BNEZC) {
        Flow::Branch(target(20)).into()
    } else if is_unsigned || word.is(SIGNED_COMPARISON) || word.is(EQUALITY) {
        Flow::Branch(target(15)).into()
    } else if word.is(SIGRIE) {
        Flow::Trap.into()
    } else if word.is(DAUI) {
        Effect::default()
    } else {
        return mips32::decode(binary, address);
    };
    Some(Instruction::new(4, effect))
}

pub fn may_reveal_start(unit: u32) -> bool {
    Word(unit).is(BALC) || mips32::may_reveal_start(unit)
}
