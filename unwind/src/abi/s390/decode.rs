//! The z/Architecture instructions that shape a frame or change the flow.
//!
//! An instruction has two, four or six bytes. Its first byte is its opcode, or the start of it: the
//! rest is then in the second byte or in the last.

use std::iter::successors;
use std::ops::RangeInclusive;

use perf_regs_uapi::s390::{Reg, S390X};

use crate::binary::Binary;
use crate::rule::reader::{Callee, Effect, Flow, Instruction, InstructionSet, Op, Registers, Word};

pub static Z_CODE: InstructionSet = InstructionSet {
    decode,
    alignment: 2,
    call_lengths: &[6, 2, 4],
    set_at: |_, _| Some(&Z_CODE),
    registers: Registers::new(SP, LINK, S390X.fp),
    save_area: SAVE_AREA,
    may_start_function: |binary, address| {
        let saves_sp = |it: Fields| (it.word.0 & 0xff0f_f000, it.tail) == (0xeb0f_f000, 0x24);
        Fields::at(binary, address).is_some_and(saves_sp)
    },
    // brasl %r14
    may_reveal_start: |unit| unit == 0xc0e5,
    ..InstructionSet::USUAL
};

/// The room that a caller leaves at its sp.
pub const SAVE_AREA: i64 = 160;
/// Where in that room sp itself is saved.
const SP_SLOT: i64 = 120;

const SP: u32 = Reg::R15.number();
const LINK: u32 = Reg::R14.number();
/// The condition mask of a branch that is always taken.
const ALWAYS: u32 = 15;
/// The moves from a general register to a floating-point one, and back.
const LDGR: u32 = 0xb3c1;
const LGDR: u32 = 0xb3cd;

#[derive(Clone, Copy)]
struct Fields {
    len: u64,
    /// The first four bytes, with zeros after a short instruction.
    word: Word,
    /// The last two bytes of a long instruction.
    tail: u16,
}

impl Fields {
    fn at(binary: &Binary, address: u64) -> Option<Self> {
        let first = binary.u16(address)?;
        let len = [2, 4, 4, 6][usize::from(first >> 14)];
        let half = |at| if at < len { binary.u16(address.wrapping_add(at)) } else { Some(0) };
        let word = Word(u32::from(first) << 16 | u32::from(half(2)?));
        Some(Self { len, word, tail: half(4)? })
    }

    /// The opcode's first byte, and the two halves of the second.
    fn head(self) -> (u32, u32, u32) {
        (self.word.bits(31, 24), self.word.bits(23, 20), self.word.bits(19, 16))
    }

    /// An immediate that fills the instruction after its first two bytes.
    fn immediate(self) -> i64 {
        let high = self.word.signed_bits(15, 0);
        if self.len == 6 { high << 16 | i64::from(self.tail) } else { high }
    }

    /// A base register and a displacement, whose high byte comes after its low twelve bits.
    fn operand(self) -> (u32, i64) {
        let high = Word(self.tail.into()).signed_bits(15, 8);
        (self.word.bits(15, 12), high << 12 | i64::from(self.word.bits(11, 0)))
    }
}

fn decode(binary: &Binary, address: u64) -> Option<Instruction> {
    let fields = Fields::at(binary, address)?;
    let target = |halves: i64| address.wrapping_add_signed(2 * halves);
    let flow = match (fields.head(), fields.tail & 0xff) {
        // bcr, bc, brc and brcl that are never taken.
        ((0x07 | 0x47, 0, _) | (0x07, _, 0) | (0xa7 | 0xc0, 0, 4), _) => Flow::Next,
        // bcr and bc
        ((0x07, ALWAYS, LINK), _) => Flow::Return,
        ((0x07, _, LINK), _) => return Some(Instruction::conditional(2, Flow::Return)),
        ((0x07 | 0x47, ALWAYS, _), _) => Flow::Switch,
        // basr, bras and brasl. With another register, they find the address of some constants.
        ((0x0d, LINK, 1..), _) => Flow::Call(Callee::Unknown),
        ((0xa7 | 0xc0, LINK, 5), _) => Flow::Call(Callee::At(target(fields.immediate()))),
        ((0xa7 | 0xc0, ALWAYS, 4) | (0xa7, _, 5), _) => Flow::Jump(target(fields.immediate())),
        // brc and brcl, and the branches on a count or an index.
        ((0xa7 | 0xc0, _, 4) | (0xa7, _, 6 | 7) | (0xcc, _, 6) | (0x84 | 0x85, ..), _) => {
            Flow::Branch(target(fields.immediate()))
        }
        // The branches on a 64-bit index, and those that also compare.
        ((0xec, ..), 0x44 | 0x45 | 0x64 | 0x65 | 0x76 | 0x77 | 0x7c..=0x7f) => {
            Flow::Branch(target(fields.word.signed_bits(15, 0)))
        }
        ((0x0a, ..), _) => Flow::SystemCall,
        // No instruction starts with 0. A compiler's trap jumps to such a byte within itself.
        ((0, ..), _) => Flow::Trap,
        _ => {
            let effect = Effect { ops: operations(fields), flow: Flow::Next };
            return Some(Instruction::new(fields.len, effect));
        }
    };
    Some(Instruction::new(fields.len, flow))
}

fn operations(fields: Fields) -> Vec<Op> {
    let (word, (opcode, first, second)) = (fields.word, fields.head());
    let (base, offset) = fields.operand();
    // In the formats with two bytes of opcode, the registers come last.
    let (to, from) = (word.bits(7, 4), word.bits(3, 0));
    let op = match (opcode, second, fields.tail & 0xff) {
        // aghi and agfi; aghik
        (0xa7, 0xb, _) | (0xc2, 8, _) => {
            Op::Add { to: first, from: first, amount: fields.immediate() }
        }
        (0xec, _, 0xd9) => Op::Add { to: first, from: second, amount: word.signed_bits(15, 0) },
        // la, lay, lg and stg, without an index register
        (0x41, 0, _) | (0xe3, 0, 0x71) => Op::Add { to: first, from: base, amount: offset },
        (0xe3, 0, 0x04) => Op::Load { to: first, base, offset },
        (0xe3, 0, 0x24) => Op::Store { from: first, base, offset },
        // The same with one, ag and sg, and nill.
        (0x41, ..) | (0xe3, _, 0x04 | 0x08 | 0x09 | 0x71) | (0xa5, 7, _) => Op::Clobber(first),
        (0xeb, _, 0x24) => return store_multiple(first..=second, base, offset),
        (0xeb, _, 0x04) => return load_multiple(first..=second, base, offset),
        _ => match word.bits(31, 16) {
            // lgr
            0xb904 => Op::copy(to, from),
            // Also additions, subtractions and masks of two or three registers.
            LGDR | 0xb908..=0xb90b | 0xb980 | 0xb9e4 | 0xb9e8..=0xb9eb => Op::Clobber(to),
            // A leaf saves a register in a floating-point one, and then uses it freely.
            LDGR if from != SP => Op::Clobber(from),
            _ => return Vec::new(),
        },
    };
    vec![op]
}

/// Each register with the offset of its slot.
fn slots(registers: RangeInclusive<u32>, offset: i64) -> impl Iterator<Item = (u32, i64)> {
    registers.zip((offset..).step_by(8))
}

fn store_multiple(registers: RangeInclusive<u32>, base: u32, offset: i64) -> Vec<Op> {
    slots(registers, offset).map(|(from, offset)| Op::Store { from, base, offset }).collect()
}

/// An epilogue loads sp from its slot in the save area, so the slot's address gives its value.
fn load_multiple(registers: RangeInclusive<u32>, base: u32, offset: i64) -> Vec<Op> {
    let load = |(to, offset)| match to {
        SP => Op::Add { to, from: base, amount: offset - SP_SLOT },
        _ => Op::Load { to, base, offset },
    };
    let mut slots: Vec<_> = slots(registers, offset).collect();
    // The base register must keep its value until the others are loaded.
    slots.sort_by_key(|&(to, _)| to == base);
    slots.into_iter().map(load).collect()
}

/// Which register has the caller's value of `number`, if a leaf at `address` moves that to a
/// floating-point one and back.
pub fn holder(binary: &Binary, address: u64, number: u32) -> Option<u32> {
    const REACH: usize = 1024;
    let next = |&address: &u64| {
        let going_on =
            decode(binary, address).filter(|it| it.is_conditional || it.flow != Flow::Return);
        going_on.map(|it| address.wrapping_add(it.len))
    };
    successors(Some(address), next).take(REACH).find_map(|address| {
        let word = Fields::at(binary, address)?.word;
        match (word.bits(31, 16), word.bits(7, 4), word.bits(3, 0)) {
            (LDGR, _, from) if from == number => Some(number),
            (LGDR, to, from) if to == number => Some(Reg::Fp0.number() + from),
            _ => None,
        }
    })
}

/// `larl %r1, SLOT; lg %r1, 0(%r1)`
pub fn plt_slot(binary: &Binary, address: u64) -> Option<u64> {
    let larl = Fields::at(binary, address).filter(|it| it.head() == (0xc0, 1, 0))?;
    let loads = binary.bytes(address.wrapping_add(6), 6) == b"\xe3\x10\x10\0\0\x04";
    loads.then(|| address.wrapping_add_signed(2 * larl.immediate()))
}
