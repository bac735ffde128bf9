//! The 16-bit instructions of RV64C. The manual scatters the bits of their immediates.
//!
//! In the diagrams `d` is rd or rs1, `s` is rs2, and `i` is an immediate. A field of three bits
//! names one of x8 to x15.

use super::{Instruction, RA, SP, ZERO};
use crate::rule::reader::{Encoding, Word};

const ADDI4SPN: Encoding = Encoding::new("000 iiiiiiii ddd 00");
const LD: Encoding = Encoding::new("011 iii ddd ii sss 00");
const SD: Encoding = Encoding::new("111 iii ddd ii sss 00");
const ADDI_ADDIW: Encoding = Encoding::new("00. i ddddd iiiii 01");
const LI: Encoding = Encoding::new("010 i ddddd iiiii 01");
const ADDI16SP: Encoding = Encoding::new("011 i 00010 iiiii 01");
const LUI: Encoding = Encoding::new("011 i ddddd iiiii 01");
const ARITHMETIC: Encoding = Encoding::new("100 ... ddd ..... 01");
const J: Encoding = Encoding::new("101 iiiiiiiiiii 01");
const BEQZ_BNEZ: Encoding = Encoding::new("11. iii ddd iiiii 01");
const SLLI: Encoding = Encoding::new("000 i ddddd iiiii 10");
const LWSP: Encoding = Encoding::new("010 i ddddd iiiii 10");
const LDSP: Encoding = Encoding::new("011 i ddddd iiiii 10");
const SDSP: Encoding = Encoding::new("111 iiiiii sssss 10");
const EBREAK: Encoding = Encoding::new("100 1 00000 00000 10");
const JR_JALR: Encoding = Encoding::new("100 . ddddd 00000 10");
const MV_ADD: Encoding = Encoding::new("100 . ddddd sssss 10");

/// The 32-bit instruction that `word` stands for.
pub fn expand(word: Word) -> Instruction {
    let (rd, rs2) = (word.bits(11, 7), word.bits(6, 2));
    let (short_rd, short_rs2) = (8 + word.bits(9, 7), 8 + word.bits(4, 2));
    let signed = |at, low: &[_]| (word.signed_bits(12, 12) << at) | word.gather(low);
    let small = signed(5, &[(6, 2, 0)]);
    let doubleword = word.gather(&[(12, 10, 3), (6, 5, 6)]);

    if word.0 == 0 || word.is(EBREAK) {
        Instruction::Trap
    } else if word.is(ADDI4SPN) {
        let amount = word.gather(&[(12, 11, 4), (10, 7, 6), (6, 6, 2), (5, 5, 3)]);
        Instruction::Addi { rd: short_rs2, rs1: SP, amount }
    } else if word.is(LD) {
        Instruction::Ld { rd: short_rs2, base: short_rd, offset: doubleword }
    } else if word.is(SD) {
        Instruction::Sd { rs2: short_rs2, base: short_rd, offset: doubleword }
    } else if word.is(ADDI_ADDIW) {
        Instruction::Addi { rd, rs1: rd, amount: small }
    } else if word.is(LI) {
        Instruction::Addi { rd, rs1: ZERO, amount: small }
    } else if word.is(ADDI16SP) {
        let amount = signed(9, &[(6, 6, 4), (5, 5, 6), (4, 3, 7), (2, 2, 5)]);
        Instruction::Addi { rd, rs1: SP, amount }
    } else if word.is(LUI) {
        Instruction::Addi { rd, rs1: ZERO, amount: small << 12 }
    } else if word.is(ARITHMETIC) {
        Instruction::Writes(short_rd)
    } else if word.is(J) {
        let fields =
            [(11, 11, 4), (10, 9, 8), (8, 8, 10), (7, 7, 6), (6, 6, 7), (5, 3, 1), (2, 2, 5)];
        Instruction::Jal { rd: ZERO, offset: signed(11, &fields) }
    } else if word.is(BEQZ_BNEZ) {
        Instruction::Branch(signed(8, &[(11, 10, 3), (6, 5, 6), (4, 3, 1), (2, 2, 5)]))
    } else if word.is(SLLI) {
        Instruction::Slli { rd, rs1: rd, shift: word.bits(12, 12) << 5 | rs2 }
    } else if word.is(LWSP) {
        Instruction::Writes(rd)
    } else if word.is(LDSP) {
        Instruction::Ld { rd, base: SP, offset: word.gather(&[(12, 12, 5), (6, 5, 3), (4, 2, 6)]) }
    } else if word.is(SDSP) {
        Instruction::Sd { rs2, base: SP, offset: word.gather(&[(12, 10, 3), (9, 7, 6)]) }
    } else if word.is(JR_JALR) {
        Instruction::Jalr { rd: if word.bit(12) { RA } else { ZERO }, rs1: rd }
    } else if word.is(MV_ADD) && word.bit(12) {
        Instruction::Add { rd, rs1: rd, sign: 1, rs2 }
    } else if word.is(MV_ADD) {
        Instruction::Addi { rd, rs1: rs2, amount: 0 }
    } else {
        Instruction::Other
    }
}
