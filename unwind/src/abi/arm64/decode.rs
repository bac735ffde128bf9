//! The A64 instructions that shape a frame or change the flow.
//!
//! In the diagrams `d` is the destination, `n` the source or base, `t` and `u` are the registers
//! that go to or from memory, `i` is an immediate, and `L` is set in a load.

use perf_regs_uapi::arm64::{ARM64, Reg};

use crate::binary::Binary;
use crate::rule::reader::{
    Callee, Effect, Encoding, Flow, Instruction, InstructionSet, Op, Registers, Word,
};

pub static A64: InstructionSet = InstructionSet {
    decode,
    set_at: |_, _| Some(&A64),
    registers: Registers::new(SP, Reg::Lr.number(), ARM64.fp),
    may_start_function: |binary, address| A64.is_first_to_lower_sp(binary, address),
    may_reveal_start: |unit| Word(unit).is(BL),
    ..InstructionSet::USUAL
};

/// Register 31 is sp as a base or in address arithmetic. As data, it is the zero register.
const SP: u32 = 31;
const ZERO: u32 = 31;

const B: Encoding = Encoding::new("0 00101 iiiiiiiiiiiiiiiiiiiiiiiiii");
const BL: Encoding = Encoding::new("1 00101 iiiiiiiiiiiiiiiiiiiiiiiiii");
const B_COND: Encoding = Encoding::new("01010100 iiiiiiiiiiiiiiiiiii . cccc");
const CBZ_CBNZ: Encoding = Encoding::new(". 011010 . iiiiiiiiiiiiiiiiiii ttttt");
const TBZ_TBNZ: Encoding = Encoding::new(". 011011 . bbbbb iiiiiiiiiiiiii ttttt");
// The dots in these three select the forms with pointer authentication.
const BR: Encoding = Encoding::new("1101011 . 0 00 11111 0000 .. nnnnn .....");
const BLR: Encoding = Encoding::new("1101011 . 0 01 11111 0000 .. nnnnn .....");
const RET: Encoding = Encoding::new("1101011 0 0 10 11111 0000 .. nnnnn .....");
/// Compilers and linkers make their indirect tail calls through these two registers.
const BR_X16_X17: Encoding = Encoding::new("1101011 0 0 00 11111 0000 00 1000. 00000");
const SVC: Encoding = Encoding::new("11010100 000 iiiiiiiiiiiiiiii 000 01");
const BRK: Encoding = Encoding::new("11010100 001 iiiiiiiiiiiiiiii 000 00");
const UDF: Encoding = Encoding::new("0000000000000000 iiiiiiiiiiiiiiii");

/// `S` is set to subtract, and `h` to shift the immediate left by 12.
const ADD_SUB_IMMEDIATE: Encoding = Encoding::new("1 S 0 100010 h iiiiiiiiiiii nnnnn ddddd");
const ADD_SUB_EXTENDED: Encoding = Encoding::new("1 S 0 01011 00 1 mmmmm ... ... nnnnn ddddd");
const AND_IMMEDIATE: Encoding = Encoding::new("1 00 100100 ............. nnnnn ddddd");
const ADDVL_ADDPL: Encoding = Encoding::new("00000100 0 . 1 nnnnn 01010 iiiiii ddddd");
const ADD_SUB_SP_X12: Encoding = Encoding::new("1 S 0 01011 00 1 01100 011 000 11111 11111");
const MOV_X12: Encoding = Encoding::new("1 10 100101 00 iiiiiiiiiiiiiiii 01100");

/// `z` gives the size, `V` is set for vector registers, and `x` is the [`Indexing`].
const LDP_STP: Encoding = Encoding::new("zz 101 V 0 xx L iiiiiii uuuuu nnnnn ttttt");
const LDP_STP_64: Encoding = Encoding::new("10 101 0 0 xx L iiiiiii uuuuu nnnnn ttttt");
const LDR_STR_INDEXED: Encoding = Encoding::new("zz 111 V 00 .L 0 iiiiiiiii x1 nnnnn ttttt");
const LDR_STR_INDEXED_64: Encoding = Encoding::new("11 111 0 00 0L 0 iiiiiiiii x1 nnnnn ttttt");
const LDR_STR_OFFSET_64: Encoding = Encoding::new("11 111 0 01 0L iiiiiiiiiiii nnnnn ttttt");

/// `nop`, and the `bti` that marks where an indirect branch may land.
const HINT: Encoding = Encoding::new("1101010100 0 00 011 0010 .... ... 11111");
const ADRP_X16: Encoding = Encoding::new("1 ii 10000 iiiiiiiiiiiiiiiiiii 10000");
const MOV_X0_X19: Encoding = Encoding::new("1 01 01010 00 0 10011 000000 11111 00000");

fn decode(binary: &Binary, address: u64) -> Option<Instruction> {
    let word = Word(binary.u32(address)?);
    let jump = |words: i64| Flow::Jump(address.wrapping_add_signed(4 * words));
    Some(if word.is(B) {
        Instruction::new(4, jump(word.signed_bits(25, 0)))
    } else if word.is(B_COND) || word.is(CBZ_CBNZ) {
        Instruction::conditional(4, jump(word.signed_bits(23, 5)))
    } else if word.is(TBZ_TBNZ) {
        Instruction::conditional(4, jump(word.signed_bits(18, 5)))
    } else if word.is(BL) {
        let callee = address.wrapping_add_signed(4 * word.signed_bits(25, 0));
        Instruction::new(4, Flow::Call(Callee::At(callee)))
    } else if word.is(BLR) {
        Instruction::new(4, Flow::Call(Callee::Unknown))
    } else if word.is(SVC) {
        Instruction::new(4, Flow::SystemCall)
    } else if word.is(RET) || word.is(BR_X16_X17) {
        Instruction::new(4, Flow::Return)
    } else if word.is(BR) {
        Instruction::new(4, Flow::Switch)
    } else if word.is(BRK) || word.is(UDF) {
        Instruction::new(4, Flow::Trap)
    } else if let Some(op) = large_frame(binary, address, word) {
        Instruction::new(4, op)
    } else {
        Instruction::new(4, data_processing(word).or_else(|| load_store(word)).unwrap_or_default())
    })
}

/// gcc makes and drops a frame of more than 4 KiB with `mov x12, #SIZE` and, a few instructions
/// later, `sub sp, sp, x12` or `add sp, sp, x12`.
fn large_frame(binary: &Binary, address: u64, word: Word) -> Option<Op> {
    if !word.is(ADD_SUB_SP_X12) {
        return None;
    }
    let earlier = (1..=8).filter_map(|back| binary.u32(address.wrapping_sub(4 * back)));
    let size = earlier.map(Word).find(|word| word.is(MOV_X12))?.bits(20, 5);
    Some(Op::Add { to: SP, from: SP, amount: negated_if_sub(word, size) })
}

/// The instructions that can write sp.
fn data_processing(word: Word) -> Option<Effect> {
    let (to, from) = (word.bits(4, 0), word.bits(9, 5));
    if word.is(ADD_SUB_IMMEDIATE) {
        let shift = if word.bit(22) { 12 } else { 0 };
        Some(Op::Add { to, from, amount: negated_if_sub(word, word.bits(21, 10) << shift) }.into())
    } else if word.is(ADD_SUB_EXTENDED) || word.is(AND_IMMEDIATE) || word.is(ADDVL_ADDPL) {
        Some(Op::Clobber(to).into())
    } else {
        None
    }
}

fn negated_if_sub(word: Word, amount: u32) -> i64 {
    if word.bit(30) { -i64::from(amount) } else { amount.into() }
}

/// Only 64-bit general registers can hold an address. Other accesses matter if they move the base.
fn load_store(word: Word) -> Option<Effect> {
    let (first, second) = (word.bits(4, 0), word.bits(14, 10));
    if word.is(LDP_STP) {
        let registers: &[u32] = if word.is(LDP_STP_64) { &[first, second] } else { &[] };
        let amount = size_in_pair(word) * word.signed_bits(21, 15);
        Some(transfer(word, registers, amount, Indexing::from_field(word.bits(24, 23))))
    } else if word.is(LDR_STR_INDEXED) {
        let registers: &[u32] = if word.is(LDR_STR_INDEXED_64) { &[first] } else { &[] };
        let amount = word.signed_bits(20, 12);
        Some(transfer(word, registers, amount, Indexing::from_field(word.bits(11, 10))))
    } else if word.is(LDR_STR_OFFSET_64) {
        Some(transfer(word, &[first], 8 * i64::from(word.bits(21, 10)), Indexing::Offset))
    } else {
        None
    }
}

/// The size of each register of an `ldp` or `stp`, which is also the unit of its offset.
fn size_in_pair(word: Word) -> i64 {
    let is_vector = word.bit(26);
    if is_vector { 4 << word.bits(31, 30) } else { 4 << word.bits(31, 31) }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Indexing {
    /// `[base, #amount]`
    Offset,
    /// `[base, #amount]!`: the base moves before the access.
    Pre,
    /// `[base], #amount`: the base moves after it.
    Post,
}

impl Indexing {
    fn from_field(field: u32) -> Self {
        match field {
            0b01 => Self::Post,
            0b11 => Self::Pre,
            _ => Self::Offset,
        }
    }
}

fn transfer(word: Word, registers: &[u32], amount: i64, indexing: Indexing) -> Effect {
    let (base, is_load) = (word.bits(9, 5), word.bit(22));
    let first = if indexing == Indexing::Post { 0 } else { amount };
    let mut ops = Vec::new();
    for (&register, offset) in registers.iter().zip([first, first + 8]) {
        match register {
            ZERO => {}
            to if is_load => ops.push(Op::Load { to, base, offset }),
            from => ops.push(Op::Store { from, base, offset }),
        }
    }
    if indexing != Indexing::Offset {
        ops.push(Op::Add { to: base, from: base, amount });
    }
    Effect { ops, flow: Flow::Next }
}

/// The address and the words of the two instructions at `address`, after a hint if one is there.
fn pair_after_hint(binary: &Binary, address: u64) -> Option<(u64, Word, Word)> {
    let word = |address| binary.u32(address).map(Word);
    let start = if word(address)?.is(HINT) { address.wrapping_add(4) } else { address };
    Some((start, word(start)?, word(start.wrapping_add(4))?))
}

/// `mov x0, x19; cbnz x0, setcontext`
pub fn ends_context(binary: &Binary, address: u64) -> bool {
    pair_after_hint(binary, address)
        .is_some_and(|(_, first, second)| first.is(MOV_X0_X19) && second.is(CBZ_CBNZ))
}

/// `adrp x16, PAGE; ldr x17, [x16, #OFFSET]`. A `nop` before that pads the stub before.
pub fn plt_slot(binary: &Binary, address: u64) -> Option<u64> {
    const NOP: u32 = 0xd503_201f;
    let (start, adrp, ldr) = pair_after_hint(binary, address)?;
    let is_stub = binary.u32(address)? != NOP && adrp.is(ADRP_X16) && ldr.is(LDR_STR_OFFSET_64);
    let pages = adrp.signed_bits(23, 5) << 2 | i64::from(adrp.bits(30, 29));
    let page = (start & !0xfff).wrapping_add_signed(pages << 12);
    is_stub.then_some(page.wrapping_add(8 * u64::from(ldr.bits(21, 10))))
}
