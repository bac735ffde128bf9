//! microMIPS, up to release 5. An instruction has one halfword or two.
//!
//! In the diagrams `s`, `t` and `d` are the manual's rs, rt and rd, and `i` is an immediate. Unlike
//! in full-size code, rt comes first.

use perf_regs_uapi::mips::Reg;

use super::common::{
    FP, RA, S0, SP, ZERO, add, enters_linker, finds_own_address, jump_through, short, sum,
    with_delay_slot,
};
use crate::binary::Binary;
use crate::rule::reader::{Callee, Effect, Encoding, Flow, Instruction, Op, Word};

enum Fetched {
    Narrow(Word),
    Wide(Word),
}

fn fetch(binary: &Binary, address: u64) -> Option<Fetched> {
    let first = Word(binary.u16(address)?.into());
    Some(match first.bits(12, 10) {
        1..=3 => Fetched::Narrow(first),
        _ => Fetched::Wide(Word(first.0 << 16 | u32::from(binary.u16(address.wrapping_add(2))?))),
    })
}

/// A change of flow, and whether it has a delay slot.
type Branch = (Effect, bool);

pub fn decode(binary: &Binary, address: u64) -> Option<Instruction> {
    let (len, branch) = match fetch(binary, address)? {
        Fetched::Narrow(half) => (2, narrow::branch(binary, address, half)),
        Fetched::Wide(word) => (4, wide::branch(binary, address, word)),
    };
    match branch {
        Some((effect, true)) => {
            with_delay_slot(plain, binary, address, Instruction::new(len, effect))
        }
        Some((effect, false)) => Some(Instruction::new(len, effect)),
        None => plain(binary, address),
    }
}

/// An instruction that is no branch.
fn plain(binary: &Binary, address: u64) -> Option<Instruction> {
    let (len, mut ops) = match fetch(binary, address)? {
        Fetched::Narrow(half) => (2, narrow::operations(half)),
        Fetched::Wide(word) => (4, wide::operations(word)),
    };
    // That is a `nop`.
    ops.retain(|op| !matches!(op, Op::Set { to: ZERO, .. } | Op::Clobber(ZERO)));
    Some(Instruction::new(len, Effect { ops, flow: Flow::Next }))
}

fn call_through_register(binary: &Binary, address: u64) -> Effect {
    let is_stub = enters_linker(plain, binary, address);
    if is_stub { Flow::Return } else { Flow::Call(Callee::Unknown) }.into()
}

/// Loads or stores of registers at consecutive words.
fn transfer(
    is_store: bool,
    registers: impl Iterator<Item = u32>,
    base: u32,
    offset: i64,
) -> Vec<Op> {
    let one = |(register, offset)| match is_store {
        true => Op::Store { from: register, base, offset },
        false => Op::Load { to: register, base, offset },
    };
    registers.zip((offset..).step_by(4)).map(one).collect()
}

mod narrow {
    use super::*;

    const B: Encoding = Encoding::new("110011 iiiiiiiiii");
    const BEQZ_BNEZ: Encoding = Encoding::new("10.011 sss iiiiiii");
    /// `C` is set if there is no delay slot.
    const JR: Encoding = Encoding::new("010001 0110C sssss");
    const JALR: Encoding = Encoding::new("010001 0111. sssss");
    const JRADDIUSP: Encoding = Encoding::new("010001 11000 iiiii");
    const BREAK: Encoding = Encoding::new("010001 101000 ....");

    const MOVE: Encoding = Encoding::new("000011 ddddd sssss");
    /// It sets two of the argument registers.
    const MOVEP: Encoding = Encoding::new("100001 ddd ttt sss 0");
    const ADDIUS5: Encoding = Encoding::new("010011 ddddd iiii 0");
    const ADDIUSP: Encoding = Encoding::new("010011 iiiiiiiii 1");
    const ADDIUR2: Encoding = Encoding::new("011011 ddd sss iii 0");
    const ADDIUR1SP: Encoding = Encoding::new("011011 ddd iiiiii 1");
    /// `S` is set to subtract.
    const ADDU_SUBU: Encoding = Encoding::new("000001 ddd ttt sss S");
    /// `S` is set to store, in this and the next.
    const LWSP_SWSP: Encoding = Encoding::new("S10010 ttttt iiiii");
    /// `r` counts the registers after s0 that come before ra.
    const LWM_SWM: Encoding = Encoding::new("010001 010S rr iiii");
    const LOGIC: Encoding = Encoding::new("010001 00.. ttt sss");
    const MFHI_MFLO: Encoding = Encoding::new("010001 100.0 ddddd");
    /// The other loads, the shifts, `andi` and `li`.
    const OTHER_WRITES: [Encoding; 5] = [
        Encoding::new("00.010 ttt ......."),
        Encoding::new("011010 ttt ......."),
        Encoding::new("011001 ttt ......."),
        Encoding::new("0010.1 ttt ......."),
        Encoding::new("111011 ttt ......."),
    ];

    pub fn branch(binary: &Binary, address: u64, half: Word) -> Option<Branch> {
        let target = |high| address.wrapping_add_signed(2 + 2 * half.signed_bits(high, 0));
        Some(if half.is(B) {
            (Flow::Jump(target(9)).into(), true)
        } else if half.is(BEQZ_BNEZ) {
            (Flow::Branch(target(6)).into(), true)
        } else if half.is(JR) {
            (jump_through(plain, binary, address, half.bits(4, 0)), !half.bit(5))
        } else if half.is(JALR) {
            (call_through_register(binary, address), true)
        } else if half.is(JRADDIUSP) {
            let ops = vec![add(SP, SP, half.gather(&[(4, 0, 2)]))];
            (Effect { ops, flow: Flow::Return }, false)
        } else if half.is(BREAK) {
            (Flow::Trap.into(), false)
        } else {
            return None;
        })
    }

    pub fn operations(half: Word) -> Vec<Op> {
        let (any, [first, second, third]) =
            (half.bits(9, 5), [9, 6, 3].map(|at| short(half.bits(at, at - 2))));
        let op = if half.is(MOVE) {
            add(any, half.bits(4, 0), 0)
        } else if half.is(ADDIUS5) {
            add(any, any, half.signed_bits(4, 1))
        } else if half.is(ADDIUSP) {
            // The four amounts that are nearest to 0 stand for the next larger ones.
            let words = half.signed_bits(9, 1);
            add(SP, SP, 4 * if (-2..2).contains(&words) { words ^ 0x100 } else { words })
        } else if half.is(ADDIUR2) {
            add(first, second, [1, 4, 8, 12, 16, 20, 24, -1][half.bits(3, 1) as usize])
        } else if half.is(ADDIUR1SP) {
            add(first, SP, half.gather(&[(6, 1, 2)]))
        } else if half.is(ADDU_SUBU) {
            sum(first, third, if half.bit(0) { -1 } else { 1 }, second)
        } else if half.is(LWSP_SWSP) {
            return transfer(half.bit(15), [any].into_iter(), SP, half.gather(&[(4, 0, 2)]));
        } else if half.is(LWM_SWM) {
            let registers = (S0..=S0 + half.bits(5, 4)).chain([RA]);
            return transfer(half.bit(6), registers, SP, half.gather(&[(3, 0, 2)]));
        } else if half.is(MOVEP) {
            return (Reg::R4.number()..=Reg::R7.number()).map(Op::Clobber).collect();
        } else if half.is(LOGIC) {
            Op::Clobber(short(half.bits(5, 3)))
        } else if half.is(MFHI_MFLO) {
            Op::Clobber(half.bits(4, 0))
        } else if OTHER_WRITES.into_iter().any(|encoding| half.is(encoding)) {
            Op::Clobber(first)
        } else {
            return Vec::new();
        };
        vec![op]
    }
}

mod wide {
    use super::*;

    const J: Encoding = Encoding::new("110101 iiiiiiiiiiiiiiiiiiiiiiiiii");
    pub const JAL_JALS: Encoding = Encoding::new(".11101 iiiiiiiiiiiiiiiiiiiiiiiiii");
    /// It calls full-size code.
    const JALX: Encoding = Encoding::new("111100 iiiiiiiiiiiiiiiiiiiiiiiiii");
    const JALR: Encoding = Encoding::new("000000 ttttt sssss 0.0.111100 111100");
    const BEQ_BNE: Encoding = Encoding::new("10.101 ttttt sssss iiiiiiiiiiiiiiii");
    const BEQ: Encoding = Encoding::new("100101 ttttt sssss iiiiiiiiiiiiiiii");
    const BGEZ_ZERO: Encoding = Encoding::new("010000 00010 00000 iiiiiiiiiiiiiiii");
    const BLTZ_BGEZ_BLEZ_BGTZ: Encoding = Encoding::new("010000 00..0 sssss iiiiiiiiiiiiiiii");
    const BEQZC_BNEZC: Encoding = Encoding::new("010000 001.1 sssss iiiiiiiiiiiiiiii");
    pub const BAL: Encoding = Encoding::new("010000 .0011 00000 iiiiiiiiiiiiiiii");
    const BLTZAL_BGEZAL: Encoding = Encoding::new("010000 .00.1 sssss iiiiiiiiiiiiiiii");
    const BC1F_BC1T: Encoding = Encoding::new("010000 1110. ..... iiiiiiiiiiiiiiii");
    const SYSCALL: Encoding = Encoding::new("000000 .......... 1000101101 111100");
    const BREAK: Encoding = Encoding::new("000000 .................... 000111");
    const TEQ_ZERO: Encoding = Encoding::new("000000 00000 00000 .... 000000 111100");

    const ADDIU: Encoding = Encoding::new("001100 ttttt sssss iiiiiiiiiiiiiiii");
    const LI: Encoding = Encoding::new("010100 ttttt 00000 iiiiiiiiiiiiiiii");
    pub const LUI: Encoding = Encoding::new("010000 01101 sssss iiiiiiiiiiiiiiii");
    /// `L` is set to load.
    const LW_SW: Encoding = Encoding::new("11111L ttttt sssss iiiiiiiiiiiiiiii");
    /// `S` is set to store, in this and the next.
    const LWP_SWP: Encoding = Encoding::new("001000 ddddd sssss S001 iiiiiiiiiiii");
    /// `R` adds ra. `r` counts s0 to s7, and then fp.
    const LWM_SWM: Encoding = Encoding::new("001000 R rrrr sssss S101 iiiiiiiiiiii");
    /// `S` is set to subtract.
    const ADDU_SUBU: Encoding = Encoding::new("000000 ttttt sssss ddddd 0 01S1010000");
    const OR_ZERO: Encoding = Encoding::new("000000 00000 sssss ddddd 0 1010010000");
    const THREE_REGISTERS: Encoding = Encoding::new("000000 ttttt sssss ddddd ..... 01.000");
    /// The shifts, `ins` and `ext`, the other operations with an immediate, and the narrow loads.
    const OTHER_WRITES: [Encoding; 6] = [
        Encoding::new("000000 ttttt sssss .......... 000000"),
        Encoding::new("000000 ttttt sssss .......... .01100"),
        Encoding::new("0..100 ttttt sssss iiiiiiiiiiiiiiii"),
        Encoding::new("10.100 ttttt sssss iiiiiiiiiiiiiiii"),
        Encoding::new("110100 ttttt sssss iiiiiiiiiiiiiiii"),
        Encoding::new("00.1.1 ttttt sssss iiiiiiiiiiiiiiii"),
    ];

    pub fn branch(binary: &Binary, address: u64, word: Word) -> Option<Branch> {
        let (rt, rs) = (word.bits(25, 21), word.bits(20, 16));
        let next = address.wrapping_add(4);
        let target = next.wrapping_add_signed(2 * word.signed_bits(15, 0));
        let far_target =
            |shift| next & u64::MAX << (26 + shift) | u64::from(word.bits(25, 0)) << shift;
        let flow = if word.is(JAL_JALS) {
            Flow::Call(Callee::At(far_target(1) | 1))
        } else if word.is(JALX) {
            Flow::Call(Callee::At(far_target(2)))
        } else if word.is(JALR) && rt == ZERO {
            return Some((jump_through(plain, binary, address, rs), true));
        } else if word.is(JALR) {
            return Some((call_through_register(binary, address), true));
        } else if word.is(BAL) && finds_own_address(plain, binary, address, target) {
            return Some((Effect { ops: vec![Op::Clobber(RA)], flow: Flow::Jump(target) }, true));
        } else if word.is(BLTZAL_BGEZAL) {
            Flow::Call(if word.is(BAL) { Callee::At(target | 1) } else { Callee::Unknown })
        } else if word.is(J) {
            Flow::Jump(far_target(1))
        } else if word.is(BGEZ_ZERO) || (word.is(BEQ) && rs == rt) {
            Flow::Jump(target)
        } else if word.is(BEQ_BNE) || word.is(BLTZ_BGEZ_BLEZ_BGTZ) || word.is(BC1F_BC1T) {
            Flow::Branch(target)
        } else {
            return compact(word, target).map(|flow| (flow.into(), false));
        };
        Some((flow.into(), true))
    }

    /// The changes of flow that have no delay slot.
    fn compact(word: Word, target: u64) -> Option<Flow> {
        if word.is(BEQZC_BNEZC) {
            let is_always = word.bit(22) && word.bits(20, 16) == ZERO;
            Some(if is_always { Flow::Jump(target) } else { Flow::Branch(target) })
        } else if word.is(SYSCALL) {
            Some(Flow::SystemCall)
        } else {
            (word.is(BREAK) || word.is(TEQ_ZERO)).then_some(Flow::Trap)
        }
    }

    pub fn operations(word: Word) -> Vec<Op> {
        let (rt, rs, rd) = (word.bits(25, 21), word.bits(20, 16), word.bits(15, 11));
        let op = if word.is(ADDIU) {
            add(rt, rs, word.signed_bits(15, 0))
        } else if word.is(LI) {
            add(rt, ZERO, word.bits(15, 0).into())
        } else if word.is(LW_SW) {
            return transfer(!word.bit(26), [rt].into_iter(), rs, word.signed_bits(15, 0));
        } else if word.is(LWP_SWP) {
            return transfer(word.bit(15), rt..rt + 2, rs, word.signed_bits(11, 0));
        } else if word.is(LWM_SWM) {
            let saved = (S0..S0 + 8).chain([FP]).take(word.bits(24, 21) as usize);
            let registers = saved.chain(word.bit(25).then_some(RA));
            return transfer(word.bit(15), registers, rs, word.signed_bits(11, 0));
        } else if word.is(ADDU_SUBU) {
            sum(rd, rs, if word.bit(7) { -1 } else { 1 }, rt)
        } else if word.is(OR_ZERO) {
            add(rd, rs, 0)
        } else if word.is(THREE_REGISTERS) {
            Op::Clobber(rd)
        } else if word.is(LUI) {
            Op::Clobber(rs)
        } else if OTHER_WRITES.into_iter().any(|encoding| word.is(encoding)) {
            Op::Clobber(rt)
        } else {
            return Vec::new();
        };
        vec![op]
    }
}

pub fn may_reveal_start(unit: u32) -> bool {
    [wide::JAL_JALS, wide::BAL, wide::LUI].into_iter().any(|it| Word(unit << 16).is(it))
}

/// A position-independent function begins with `lui gp, HIGH; addiu gp, gp, LOW; addu gp, gp, t9`.
pub fn sets_up_gp(binary: &Binary, address: u64) -> bool {
    let halves = [(0, 0x41bc), (4, 0x339c), (8, 0x033c), (10, 0xe150)];
    halves.into_iter().all(|(offset, half)| binary.u16(address.wrapping_add(offset)) == Some(half))
}

/// `addiupc v0, SLOT; lw t9, 0(v0)`
pub fn plt_slot(binary: &Binary, address: u64) -> Option<u64> {
    const ADDIUPC_V0: Encoding = Encoding::new("011110 010 iiiiiiiiiiiiiiiiiiiiiii");
    let Fetched::Wide(word) = fetch(binary, address)? else { return None };
    let is_stub = word.is(ADDIUPC_V0) && binary.u16(address.wrapping_add(4))? == 0xff22;
    is_stub.then(|| (address & !3).wrapping_add_signed(4 * word.signed_bits(22, 0)))
}
