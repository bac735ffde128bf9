//! The full-size MIPS instructions, of 32-bit and 64-bit CPUs, that shape a frame or change the
//! flow.
//!
//! In the diagrams `s`, `t` and `d` are the manual's rs, rt and rd, and `i` is an immediate.

use perf_regs_uapi::mips::Reg;

use super::common::{
    RA, T7, ZERO, add, enters_linker, finds_own_address, jump_through, sum, with_delay_slot,
};
use crate::binary::Binary;
use crate::rule::reader::{Callee, Effect, Encoding, Flow, Instruction, Op, Word};

const J: Encoding = Encoding::new("000010 iiiiiiiiiiiiiiiiiiiiiiiiii");
const JAL: Encoding = Encoding::new("000011 iiiiiiiiiiiiiiiiiiiiiiiiii");
/// It calls compressed code.
const JALX: Encoding = Encoding::new("011101 iiiiiiiiiiiiiiiiiiiiiiiiii");
const JR: Encoding = Encoding::new("000000 sssss ..... ..... ..... 001000");
const JALR: Encoding = Encoding::new("000000 sssss ..... ddddd ..... 001001");
const SYSCALL: Encoding = Encoding::new("000000 .................... 001100");
const BREAK: Encoding = Encoding::new("000000 .................... 001101");
const TEQ_ZERO: Encoding = Encoding::new("000000 00000 00000 .......... 110100");
// `L` is set in the "likely" form of a branch.
const BEQ: Encoding = Encoding::new("000100 sssss ttttt iiiiiiiiiiiiiiii");
const BEQ_BNE_BLEZ_BGTZ: Encoding = Encoding::new("0L01.. sssss ttttt iiiiiiiiiiiiiiii");
const BLTZ_BGEZ: Encoding = Encoding::new("000001 sssss 000L. iiiiiiiiiiiiiiii");
const BGEZ_ZERO: Encoding = Encoding::new("000001 00000 00001 iiiiiiiiiiiiiiii");
const BAL: Encoding = Encoding::new("000001 00000 10001 iiiiiiiiiiiiiiii");
/// It links, and never branches.
const NAL: Encoding = Encoding::new("000001 00000 10000 iiiiiiiiiiiiiiii");
const BLTZAL_BGEZAL: Encoding = Encoding::new("000001 sssss 100L. iiiiiiiiiiiiiiii");
const BC1F_BC1T: Encoding = Encoding::new("010001 01000 ...L. iiiiiiiiiiiiiiii");
/// Release 6's.
const BC1EQZ_BC1NEZ: Encoding = Encoding::new("010001 01.01 ttttt iiiiiiiiiiiiiiii");

const ADDIU_DADDIU: Encoding = Encoding::new("0.1001 sssss ttttt iiiiiiiiiiiiiiii");
const LI: Encoding = Encoding::new("001101 00000 ttttt iiiiiiiiiiiiiiii");
const LUI: Encoding = Encoding::new("001111 00000 ttttt iiiiiiiiiiiiiiii");
const WITH_IMMEDIATE: Encoding = Encoding::new("001... sssss ttttt iiiiiiiiiiiiiiii");
const LW: Encoding = Encoding::new("100011 sssss ttttt iiiiiiiiiiiiiiii");
const LD: Encoding = Encoding::new("110111 sssss ttttt iiiiiiiiiiiiiiii");
const LOAD: Encoding = Encoding::new("100... sssss ttttt iiiiiiiiiiiiiiii");
const SW: Encoding = Encoding::new("101011 sssss ttttt iiiiiiiiiiiiiiii");
const SD: Encoding = Encoding::new("111111 sssss ttttt iiiiiiiiiiiiiiii");
/// gcc aligns sp by inserting zeros into it.
const EXT_INS: Encoding = Encoding::new("011111 sssss ttttt ..... ..... 000...");
/// `D` is set for 64 bits, and `S` to subtract.
const ADDU_SUBU: Encoding = Encoding::new("000000 sssss ttttt ddddd 00000 10DDS1");
const OR_ZERO: Encoding = Encoding::new("000000 sssss 00000 ddddd ..... 100101");
/// Nearly all of these write rd.
const SPECIAL: Encoding = Encoding::new("000000 sssss ttttt ddddd ..... ......");
const TRAP_ON_CONDITION: Encoding = Encoding::new("000000 sssss ttttt .......... 110...");
const MUL: Encoding = Encoding::new("011100 sssss ttttt ddddd 00000 000010");

pub fn decode(binary: &Binary, address: u64) -> Option<Instruction> {
    match branch(binary, address, Word(binary.u32(address)?)) {
        Some(branch) => with_delay_slot(plain, binary, address, branch),
        None => plain(binary, address),
    }
}

/// An instruction that is no branch.
pub fn plain(binary: &Binary, address: u64) -> Option<Instruction> {
    let word = Word(binary.u32(address).filter(|_| address.is_multiple_of(4))?);
    Some(if word.is(BREAK) || word.is(TEQ_ZERO) {
        Instruction::new(4, Flow::Trap)
    } else if word.is(SYSCALL) {
        Instruction::new(4, Flow::SystemCall)
    } else {
        Instruction::new(4, operation(word).map_or_else(Effect::default, Effect::from))
    })
}

fn branch(binary: &Binary, address: u64, word: Word) -> Option<Instruction> {
    let (rs, rt, rd) = registers(word);
    let delay_slot = address.wrapping_add(4);
    let target = delay_slot.wrapping_add_signed(4 * word.signed_bits(15, 0));
    // It lies in the same 256 MiB as the delay slot.
    let far_target = delay_slot & !0x0fff_ffff | u64::from(word.bits(25, 0)) << 2;
    // The delay slot of a "likely" branch runs only if it is taken.
    let conditional = |is_likely| match is_likely {
        true => Instruction::conditional(4, Flow::Jump(target)),
        false => Instruction::new(4, Flow::Branch(target)),
    };
    let linking = |flow| Effect { ops: vec![Op::Clobber(RA)], flow };
    let effect = if word.is(JAL) || word.is(JALX) {
        Flow::Call(Callee::At(far_target | u64::from(word.is(JALX)))).into()
    } else if word.is(NAL) {
        linking(Flow::Next)
    } else if word.is(BAL) && finds_own_address(plain, binary, address, target) {
        linking(Flow::Jump(target))
    } else if word.is(BLTZAL_BGEZAL) {
        Flow::Call(if word.is(BAL) { Callee::At(target) } else { Callee::Unknown }).into()
    } else if word.is(JALR) && rd != ZERO {
        let is_stub = enters_linker(plain, binary, address);
        if is_stub { Flow::Return } else { Flow::Call(Callee::Unknown) }.into()
    } else if word.is(JR) || word.is(JALR) {
        jump_through(plain, binary, address, rs)
    } else if word.is(J) {
        Flow::Jump(far_target).into()
    } else if word.is(BGEZ_ZERO) || (word.is(BEQ) && rs == rt) {
        Flow::Jump(target).into()
    } else if word.is(BEQ_BNE_BLEZ_BGTZ) {
        return Some(conditional(word.bit(30)));
    } else if word.is(BLTZ_BGEZ) || word.is(BC1F_BC1T) {
        return Some(conditional(word.bit(17)));
    } else if word.is(BC1EQZ_BC1NEZ) {
        Flow::Branch(target).into()
    } else {
        return None;
    };
    Some(Instruction::new(4, effect))
}

fn operation(word: Word) -> Option<Op> {
    let (rs, rt, rd) = registers(word);
    let immediate = word.signed_bits(15, 0);
    Some(if word.is(ADDIU_DADDIU) {
        add(rt, rs, immediate)
    } else if word.is(LI) {
        add(rt, ZERO, word.bits(15, 0).into())
    } else if word.is(LW) || word.is(LD) {
        Op::Load { to: rt, base: rs, offset: immediate }
    } else if word.is(SW) || word.is(SD) {
        Op::Store { from: rt, base: rs, offset: immediate }
    } else if word.is(OR_ZERO) {
        add(rd, rs, 0)
    } else if word.is(ADDU_SUBU) && word.bit(3) == word.bit(2) {
        sum(rd, rs, if word.bit(1) { -1 } else { 1 }, rt)
    } else if word.is(MUL) || (word.is(SPECIAL) && !word.is(TRAP_ON_CONDITION) && rd != ZERO) {
        Op::Clobber(rd)
    } else if word.is(WITH_IMMEDIATE) || word.is(LOAD) || word.is(EXT_INS) {
        Op::Clobber(rt)
    } else {
        return None;
    })
}

/// rs, rt and rd.
pub fn registers(word: Word) -> (u32, u32, u32) {
    (word.bits(25, 21), word.bits(20, 16), word.bits(15, 11))
}

fn pair(binary: &Binary, address: u64) -> Option<(Word, Word)> {
    Some((Word(binary.u32(address)?), Word(binary.u32(address.wrapping_add(4))?)))
}

pub fn may_reveal_start(unit: u32) -> bool {
    [JAL, BAL, LUI].into_iter().any(|encoding| Word(unit).is(encoding))
}

/// A position-independent o32 function begins with `lui gp, HIGH; addiu gp, gp, LOW; addu gp, gp,
/// t9`.
pub fn sets_up_gp(binary: &Binary, address: u64) -> bool {
    pair(binary, address)
        .is_some_and(|(lui, addiu)| (lui.0 >> 16, addiu.0 >> 16) == (0x3c1c, 0x279c))
        && binary.u32(address.wrapping_add(8)) == Some(0x0399_e021)
}

/// `move gp, s1; beqz s0, ...`
pub fn ends_context(binary: &Binary, address: u64) -> bool {
    let restore_gp = Op::copy(Reg::R28.number(), Reg::R17.number());
    pair(binary, address)
        .is_some_and(|(first, second)| operation(first) == Some(restore_gp) && second.is(BEQ))
}

/// `lui t7, HIGH; lw t9, LOW(t7)`. Only programs that are not position-independent have a PLT.
pub fn plt_slot(binary: &Binary, address: u64) -> Option<u64> {
    let is_stub = |&(lui, lw): &(Word, Word)| lui.is(LUI) && registers(lui).1 == T7 && lw.is(LW);
    let (lui, lw) = pair(binary, address).filter(is_stub)?;
    Some(u64::from(lui.bits(15, 0) << 16).wrapping_add_signed(lw.signed_bits(15, 0)))
}
