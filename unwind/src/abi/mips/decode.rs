//! The MIPS instructions, up to release 5, that shape a frame or change the flow.
//!
//! In the diagrams `s`, `t` and `d` are the manual's rs, rt and rd, and `i` is an immediate.

use perf_regs_uapi::mips::{MIPS, Reg};

use crate::binary::Binary;
use crate::rule::reader::{
    Effect, Encoding, Flow, Instruction, InstructionSet, Op, Registers, Word,
};

pub static MIPS_CODE: InstructionSet = InstructionSet {
    decode,
    alignment: 4,
    call_lengths: &[8],
    registers: Registers { sp: MIPS.sp, link: RA, fp: MIPS.fp, other_fp: None },
    pushed_by_call: 0,
    save_area: 0,
    keeps_sp: |_, _| true,
    may_start_function: |binary, address| MIPS_CODE.is_first_to_lower_sp(binary, address),
};

const ZERO: u32 = 0;
/// Calls and tail calls go through t9.
const T9: u32 = Reg::R25.number();
pub const RA: u32 = Reg::R31.number();

const J: Encoding = Encoding::new("000010 iiiiiiiiiiiiiiiiiiiiiiiiii");
const JAL: Encoding = Encoding::new("000011 iiiiiiiiiiiiiiiiiiiiiiiiii");
const JR: Encoding = Encoding::new("000000 sssss ..... ..... ..... 001000");
const JALR: Encoding = Encoding::new("000000 sssss ..... ddddd ..... 001001");
const BREAK: Encoding = Encoding::new("000000 .................... 001101");
// `L` is set in the "likely" form of a branch.
const BEQ: Encoding = Encoding::new("000100 sssss ttttt iiiiiiiiiiiiiiii");
const BEQ_BNE_BLEZ_BGTZ: Encoding = Encoding::new("0L01.. sssss ttttt iiiiiiiiiiiiiiii");
const BLTZ_BGEZ: Encoding = Encoding::new("000001 sssss 000L. iiiiiiiiiiiiiiii");
const BGEZ_ZERO: Encoding = Encoding::new("000001 00000 00001 iiiiiiiiiiiiiiii");
const BLTZAL_BGEZAL: Encoding = Encoding::new("000001 sssss 100L. iiiiiiiiiiiiiiii");
const BC1F_BC1T: Encoding = Encoding::new("010001 01000 ...L. iiiiiiiiiiiiiiii");

const ADDIU_DADDIU: Encoding = Encoding::new("0.1001 sssss ttttt iiiiiiiiiiiiiiii");
const LUI: Encoding = Encoding::new("001111 00000 ttttt iiiiiiiiiiiiiiii");
const LW: Encoding = Encoding::new("100011 sssss ttttt iiiiiiiiiiiiiiii");
const LD: Encoding = Encoding::new("110111 sssss ttttt iiiiiiiiiiiiiiii");
const SW: Encoding = Encoding::new("101011 sssss ttttt iiiiiiiiiiiiiiii");
const SD: Encoding = Encoding::new("111111 sssss ttttt iiiiiiiiiiiiiiii");
const INS: Encoding = Encoding::new("011111 sssss ttttt ..... ..... 000100");
const DINS: Encoding = Encoding::new("011111 sssss ttttt ..... ..... 000111");
const SHIFT: Encoding = Encoding::new("000000 sssss ttttt ddddd ..... 000...");
const DOUBLE_SHIFT: Encoding = Encoding::new("000000 sssss ttttt ddddd ..... 111...");
const ARITHMETIC: Encoding = Encoding::new("000000 sssss ttttt ddddd ..... 10....");
/// `move` is an `addu`, an `or` or a `daddu` with the zero register.
const MOVES: [Encoding; 3] = [
    Encoding::new("000000 sssss 00000 ddddd ..... 100001"),
    Encoding::new("000000 sssss 00000 ddddd ..... 100101"),
    Encoding::new("000000 sssss 00000 ddddd ..... 101101"),
];

enum Branch {
    /// The instruction in its delay slot always runs.
    Plain(Flow),
    /// Its delay slot runs only if it is taken.
    Likely(u64),
}

/// A branch and its delay slot count as one instruction: an interrupt never lands between them.
fn decode(binary: &Binary, address: u64) -> Option<Instruction> {
    let word = Word(binary.u32(address)?);
    let effect = |word, flow| Effect { ops: operation(word).into_iter().collect(), flow };
    let Some(branch) = branch(word, address) else {
        let flow = if word.is(BREAK) { Flow::Trap } else { Flow::Next };
        return Some(Instruction::new(4, effect(word, flow)));
    };
    let delay_slot = Word(binary.u32(address.wrapping_add(4))?);
    Some(match branch {
        Branch::Plain(flow) => Instruction::new(8, effect(delay_slot, flow)),
        Branch::Likely(to) => Instruction::conditional(8, effect(delay_slot, Flow::Jump(to))),
    })
}

fn branch(word: Word, address: u64) -> Option<Branch> {
    let (rs, rt, rd) = registers(word);
    let delay_slot = address.wrapping_add(4);
    let target = delay_slot.wrapping_add_signed(4 * word.signed_bits(15, 0));
    let conditional = |is_likely| match is_likely {
        true => Branch::Likely(target),
        false => Branch::Plain(Flow::Branch(target)),
    };
    Some(if word.is(JAL) || word.is(BLTZAL_BGEZAL) || (word.is(JALR) && rd != ZERO) {
        Branch::Plain(Flow::Call)
    } else if word.is(JR) || word.is(JALR) {
        Branch::Plain(if rs == RA || rs == T9 { Flow::Return } else { Flow::Switch })
    } else if word.is(J) {
        // It stays within the 256 MiB region of its delay slot.
        Branch::Plain(Flow::Jump(delay_slot & !0x0fff_ffff | u64::from(word.bits(25, 0)) << 2))
    } else if word.is(BGEZ_ZERO) || (word.is(BEQ) && rs == rt) {
        Branch::Plain(Flow::Jump(target))
    } else if word.is(BEQ_BNE_BLEZ_BGTZ) {
        conditional(word.bit(30))
    } else if word.is(BLTZ_BGEZ) || word.is(BC1F_BC1T) {
        conditional(word.bit(17))
    } else {
        return None;
    })
}

fn operation(word: Word) -> Option<Op> {
    let (rs, rt, rd) = registers(word);
    let immediate = word.signed_bits(15, 0);
    Some(if word.is(ADDIU_DADDIU) {
        Op::Add { to: rt, from: rs, amount: immediate }
    } else if word.is(LW) || word.is(LD) {
        Op::Load { to: rt, base: rs, offset: immediate }
    } else if word.is(SW) || word.is(SD) {
        Op::Store { from: rt, base: rs, offset: immediate }
    } else if MOVES.into_iter().any(|encoding| word.is(encoding)) {
        Op::copy(rd, rs)
    } else if word.is(ARITHMETIC) || word.is(SHIFT) || word.is(DOUBLE_SHIFT) {
        Op::Clobber(rd)
    } else if word.is(INS) || word.is(DINS) {
        // gcc aligns sp by inserting zeros into it.
        Op::Clobber(rt)
    } else {
        return None;
    })
}

/// rs, rt and rd.
fn registers(word: Word) -> (u32, u32, u32) {
    (word.bits(25, 21), word.bits(20, 16), word.bits(15, 11))
}

fn pair(binary: &Binary, address: u64) -> Option<(Word, Word)> {
    Some((Word(binary.u32(address)?), Word(binary.u32(address.wrapping_add(4))?)))
}

/// `move gp, s1; beqz s0, ...`
pub fn ends_context(binary: &Binary, address: u64) -> bool {
    let restore_gp = Op::copy(Reg::R28.number(), Reg::R17.number());
    pair(binary, address)
        .is_some_and(|(first, second)| operation(first) == Some(restore_gp) && second.is(BEQ))
}

/// `lui t7, HIGH; lw t9, LOW(t7)`. Only programs that are not position-independent have a PLT.
pub fn plt_slot(binary: &Binary, address: u64) -> Option<u64> {
    let (lui, lw) = pair(binary, address).filter(|(lui, lw)| lui.is(LUI) && lw.is(LW))?;
    Some(u64::from(lui.bits(15, 0) << 16).wrapping_add_signed(lw.signed_bits(15, 0)))
}
