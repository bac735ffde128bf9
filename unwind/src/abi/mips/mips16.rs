//! MIPS16e. An instruction has one halfword, or two if it is extended to hold a longer immediate.
//!
//! In the diagrams `x`, `y` and `z` are the manual's rx, ry and rz, and `i` is an immediate.

use perf_regs_uapi::mips::Reg;

use super::common::{FP, RA, S0, S1, S2, SP, ZERO, add, short, sum, with_delay_slot};
use crate::binary::Binary;
use crate::rule::reader::{Callee, Effect, Encoding, Flow, Instruction, Op, Word};

const EXTEND: Encoding = Encoding::new("11110 iiiiiiiiiii");
/// `X` is set to call full-size code. A second halfword has the rest of the target.
const JAL: Encoding = Encoding::new("00011 X iiiiiiiiii");
/// `C` is set if there is no delay slot, `L` to link, and `R` to jump to ra.
const JR: Encoding = Encoding::new("11101 xxx C L R 00000");
const B: Encoding = Encoding::new("00010 iiiiiiiiiii");
const BEQZ_BNEZ: Encoding = Encoding::new("0010. xxx iiiiiiii");
const BTEQZ_BTNEZ: Encoding = Encoding::new("01100 00. iiiiiiii");
const BREAK: Encoding = Encoding::new("11101 ...... 00101");

const ADDIU_FROM_SP: Encoding = Encoding::new("00000 xxx iiiiiiii");
const ADDIU_FROM_PC: Encoding = Encoding::new("00001 xxx iiiiiiii");
const ADDIU_OTHER: Encoding = Encoding::new("01000 xxx yyy 0 iiii");
const ADDIU: Encoding = Encoding::new("01001 xxx iiiiiiii");
const ADDIU_SP: Encoding = Encoding::new("01100 011 iiiiiiii");
/// `S` is set to save. The next three bits choose ra, s0 and s1.
const SAVE_RESTORE: Encoding = Encoding::new("01100 100 S ... iiii");
const MOVE_TO_ANY: Encoding = Encoding::new("01100 101 ..... zzz");
const MOVE_FROM_ANY: Encoding = Encoding::new("01100 111 yyy .....");
const LI: Encoding = Encoding::new("01101 xxx iiiiiiii");
const SHIFT: Encoding = Encoding::new("00110 xxx yyy .....");
/// `S` is set to subtract.
const ADDU_SUBU: Encoding = Encoding::new("11100 xxx yyy zzz S1");
const SHIFT_BY_REGISTER: Encoding = Encoding::new("11101 xxx yyy 001..");
const NEG: Encoding = Encoding::new("11101 xxx yyy 01011");
const LOGIC: Encoding = Encoding::new("11101 xxx yyy 011..");
const MFHI_MFLO_EXTEND: Encoding = Encoding::new("11101 xxx yyy 100..");

const LW_FROM_SP: Encoding = Encoding::new("10010 xxx iiiiiiii");
const LW_FROM_PC: Encoding = Encoding::new("10110 xxx iiiiiiii");
const LW: Encoding = Encoding::new("10011 xxx yyy iiiii");
const LOAD: Encoding = Encoding::new("10... xxx yyy iiiii");
const SW_AT_SP: Encoding = Encoding::new("11010 xxx iiiiiiii");
const SW_RA: Encoding = Encoding::new("01100 010 iiiiiiii");

const NOP: u16 = 0x6500;
/// How many bytes before a constant its load is looked for.
const LOAD_REACH: u64 = 8 << 10;

/// An instruction's last halfword, and the prefix that extends it.
#[derive(Clone, Copy)]
struct Fields {
    half: Word,
    prefix: Option<Word>,
}

impl Fields {
    fn at(binary: &Binary, address: u64) -> Option<Self> {
        let half = |address| binary.u16(address).map(|half| Word(half.into()));
        let first = half(address)?;
        Some(match first.is(EXTEND) {
            true => Self { half: half(address.wrapping_add(2))?, prefix: Some(first) },
            false => Self { half: first, prefix: None },
        })
    }

    fn len(self) -> u64 {
        if self.prefix.is_some() { 4 } else { 2 }
    }

    /// The immediate of an extended instruction, or else `short`.
    fn immediate_or(self, short: i64) -> i64 {
        self.prefix.map_or(short, |prefix| {
            prefix.signed_bits(4, 0) << 11
                | prefix.gather(&[(10, 5, 5)])
                | self.half.gather(&[(4, 0, 0)])
        })
    }

    /// An offset in bytes, which without a prefix has eight bits and counts words.
    fn word_offset(self) -> i64 {
        self.immediate_or(self.half.gather(&[(7, 0, 2)]))
    }

    /// What a load relative to the pc reads, if it is at `address`.
    fn constant_address(self, address: u64) -> Option<u64> {
        self.half.is(LW_FROM_PC).then(|| (address & !3).wrapping_add_signed(self.word_offset()))
    }
}

pub fn decode(binary: &Binary, address: u64) -> Option<Instruction> {
    let fields = Fields::at(binary, address)?;
    let (half, len) = (fields.half, fields.len());
    let target = |high| {
        let halfwords = fields.immediate_or(half.signed_bits(high, 0));
        address.wrapping_add(len).wrapping_add_signed(2 * halfwords)
    };
    let delayed = |branch| with_delay_slot(in_delay_slot, binary, address, branch);
    if half.is(JAL) && len == 2 {
        let low = u64::from(binary.u16(address.wrapping_add(2))?) << 2;
        let high = half.gather(&[(4, 0, 23), (9, 5, 18)]).cast_unsigned();
        let callee = address.wrapping_add(4) & !0x0fff_ffff | high | low | u64::from(!half.bit(10));
        delayed(Instruction::new(4, Flow::Call(Callee::At(callee))))
    } else if half.is(JR) && len == 2 {
        let jump = Instruction::new(2, jump_through(binary, address, half));
        if half.bit(7) { Some(jump) } else { delayed(jump) }
    } else if half.is(B) {
        Some(Instruction::new(len, Flow::Jump(target(10))))
    } else if half.is(BEQZ_BNEZ) || half.is(BTEQZ_BTNEZ) {
        Some(Instruction::new(len, Flow::Branch(target(7))))
    } else if half.is(BREAK) {
        Some(Instruction::new(len, Flow::Trap))
    } else if let Some(constant) = fields.constant_address(address) {
        let (to, value) = (short(half.bits(10, 8)), binary.u32(constant)?.cast_signed().into());
        Some(Instruction::new(len, Op::Set { to, value }))
    } else {
        Some(Instruction::new(len, effect(fields)))
    }
}

fn in_delay_slot(binary: &Binary, address: u64) -> Option<Instruction> {
    Some(Instruction::new(
        2,
        effect(Fields { half: Word(binary.u16(address)?.into()), prefix: None }),
    ))
}

/// No instruction loads ra but `restore`, so other epilogues return through a3. A `switch` adds its
/// table's address to the register just before it jumps.
fn jump_through(binary: &Binary, address: u64, jump: Word) -> Effect {
    let register = short(jump.bits(10, 8));
    let follows_sum =
        || binary.u16(address.wrapping_sub(2)).is_some_and(|it| Word(it.into()).is(ADDU_SUBU));
    if jump.bit(6) {
        Flow::Call(Callee::Unknown).into()
    } else if jump.bit(5) {
        Flow::Return.into()
    } else if register == Reg::R7.number() && !follows_sum() {
        Effect { ops: vec![Op::copy(RA, register)], flow: Flow::Return }
    } else {
        Flow::Switch.into()
    }
}

fn effect(fields: Fields) -> Effect {
    let half = fields.half;
    let [rx, ry, rz] = [10, 7, 4].map(|high| short(half.bits(high, high - 2)));
    let op = if half.is(SAVE_RESTORE) {
        return save_or_restore(fields);
    } else if half.is(ADDIU_FROM_SP) {
        add(rx, SP, fields.word_offset())
    } else if half.is(ADDIU_SP) {
        add(SP, SP, fields.immediate_or(8 * half.signed_bits(7, 0)))
    } else if half.is(ADDIU) {
        add(rx, rx, fields.immediate_or(half.signed_bits(7, 0)))
    } else if half.is(ADDIU_OTHER) {
        let extended = |prefix: Word| {
            prefix.signed_bits(3, 0) << 11
                | prefix.gather(&[(10, 4, 4)])
                | half.gather(&[(3, 0, 0)])
        };
        add(ry, rx, fields.prefix.map_or(half.signed_bits(3, 0), extended))
    } else if half.is(MOVE_TO_ANY) {
        match half.gather(&[(4, 3, 3), (7, 5, 0)]) as u32 {
            ZERO => return Effect::default(),
            to => add(to, short(half.bits(2, 0)), 0),
        }
    } else if half.is(MOVE_FROM_ANY) {
        add(ry, half.bits(4, 0), 0)
    } else if half.is(LI) && (fields.prefix.is_none() || half.bits(7, 5) == 0) {
        add(rx, ZERO, fields.immediate_or(half.bits(7, 0).into()) & 0xffff)
    } else if half.is(ADDU_SUBU) {
        sum(rz, rx, if half.bit(1) { -1 } else { 1 }, ry)
    } else if half.is(LW_FROM_SP) {
        Op::Load { to: rx, base: SP, offset: fields.word_offset() }
    } else if half.is(LW) {
        Op::Load { to: ry, base: rx, offset: fields.immediate_or(half.gather(&[(4, 0, 2)])) }
    } else if half.is(SW_AT_SP) || half.is(SW_RA) {
        Op::Store {
            from: if half.is(SW_RA) { RA } else { rx },
            base: SP,
            offset: fields.word_offset(),
        }
    } else if [ADDIU_FROM_PC, LW_FROM_PC, LI, SHIFT, NEG, LOGIC, MFHI_MFLO_EXTEND]
        .into_iter()
        .any(|it| half.is(it))
    {
        Op::Clobber(rx)
    } else if half.is(LOAD) || half.is(SHIFT_BY_REGISTER) {
        Op::Clobber(ry)
    } else {
        return Effect::default();
    };
    op.into()
}

/// From the top of the frame down lie ra, fp, s7 to s2, s1 and s0, as far as they are saved.
fn save_or_restore(Fields { half, prefix }: Fields) -> Effect {
    let size = match (prefix, half.bits(3, 0)) {
        (Some(prefix), low) => 8 * i64::from(prefix.bits(7, 4) << 4 | low),
        (None, 0) => 128,
        (None, low) => 8 * i64::from(low),
    };
    let extra = prefix.map_or(0, |prefix| prefix.bits(10, 8));
    let registers = (half.bit(6).then_some(RA).into_iter())
        .chain((extra == 7).then_some(FP))
        .chain((S2..S2 + extra.min(6)).rev())
        .chain(half.bit(4).then_some(S1))
        .chain(half.bit(5).then_some(S0));
    let slots = registers.zip((1..).map(|index| -4 * index));
    let ops = match half.bit(7) {
        true => slots
            .map(|(from, offset)| Op::Store { from, base: SP, offset })
            .chain([add(SP, SP, -size)])
            .collect(),
        false => slots
            .map(|(to, offset)| Op::Load { to, base: SP, offset: size + offset })
            .chain([add(SP, SP, size)])
            .collect(),
    };
    Effect { ops, flow: Flow::Next }
}

pub fn may_reveal_start(unit: u32) -> bool {
    Word(unit).is(JAL) || Word(unit).is(EXTEND)
}

/// A position-independent function begins with `li v0, HIGH; addiu v1, pc, LOW`, both extended.
pub fn sets_up_gp(binary: &Binary, address: u64) -> bool {
    let is = |offset, bits: u32| {
        let fields = Fields::at(binary, address.wrapping_add(offset));
        fields.is_some_and(|it| it.prefix.is_some() && it.half.0 >> 5 == bits >> 5)
    };
    is(0, 0x6a00) && is(4, 0x0b00)
}

/// Whether the halfword at `address` may be the second of an extended instruction.
pub fn follows_prefix(binary: &Binary, address: u64) -> bool {
    Fields::at(binary, address.wrapping_sub(2)).is_some_and(|fields| fields.prefix.is_some())
}

/// Whether the code before `address` loads a constant from there, or from after its padding.
pub fn is_data(binary: &Binary, address: u64) -> bool {
    let word = address.next_multiple_of(4);
    if word != address && binary.u16(address) != Some(NOP) {
        return false;
    }
    let halves = binary.halfwords_before(address, LOAD_REACH);
    let before = |index: usize, back| Some(Word((*halves.get(index.checked_sub(back)?)?).into()));
    halves.iter().enumerate().rev().any(|(index, &half)| {
        let half = Word(half.into());
        if !half.is(LW_FROM_PC) {
            return false;
        }
        let prefix = before(index, 1).filter(|it| it.is(EXTEND));
        // An extended load counts from its prefix, and one in a delay slot from its jump.
        let is_delayed = before(index, 1).is_some_and(|it| it.is(JR) && !it.bit(7));
        let back = match before(index, 2).is_some_and(|it| it.is(JAL)) {
            true => 4,
            false => 2 * u64::from(prefix.is_some() || is_delayed),
        };
        let own = address - 2 * (halves.len() - index) as u64;
        Fields { half, prefix }.constant_address(own.wrapping_sub(back)) == Some(word)
    })
}

/// `lw v0, 12(pc); lw v1, 0(v0); move t8, v0; jr v1; move t9, v1; nop; .word SLOT`
pub fn plt_slot(binary: &Binary, address: u64) -> Option<u64> {
    let is_stub = binary.u16(address)? == 0xb203 && binary.u16(address.wrapping_add(2))? == 0x9a60;
    binary.u32(address.wrapping_add(12)).filter(|_| is_stub).map(u64::from)
}
