//! The RV64 instructions that shape a frame or change the flow.
//!
//! In the diagrams `d`, `r` and `s` are the manual's rd, rs1 and rs2, and `i` is an immediate.

mod compressed;

use perf_regs_uapi::riscv::{RISCV64, Reg};

use crate::binary::Binary;
use crate::rule::reader::{
    self, Callee, Effect, Encoding, Flow, InstructionSet, Op, Registers, Word,
};

pub static RISCV_CODE: InstructionSet = InstructionSet {
    decode,
    alignment: 2,
    call_lengths: &[4, 2],
    set_at: |_, _| Some(&RISCV_CODE),
    registers: Registers::new(SP, RA, RISCV64.fp),
    may_start_function: |binary, address| RISCV_CODE.is_first_to_lower_sp(binary, address),
    // The low half of `jal ra`, or of `jalr ra`.
    may_reveal_start: |unit| unit & 0xff7 == 0x0e7,
    ..InstructionSet::USUAL
};

pub const ZERO: u32 = 0;
pub const RA: u32 = Reg::Ra.number();
pub const SP: u32 = Reg::Sp.number();
/// A tail call builds its target here, and a PLT stub leaves its own address.
pub const T1: u32 = Reg::T1.number();
/// The other link register, by which a prologue calls a helper.
pub const T0: u32 = Reg::T0.number();

/// How many bytes before its use a constant is looked for.
const CONSTANT_REACH: u64 = 128;

const LUI: Encoding = Encoding::new("iiiiiiiiiiiiiiiiiiii ddddd 0110111");
const AUIPC: Encoding = Encoding::new("iiiiiiiiiiiiiiiiiiii ddddd 0010111");
const JAL: Encoding = Encoding::new("iiiiiiiiiiiiiiiiiiii ddddd 1101111");
const JALR: Encoding = Encoding::new("iiiiiiiiiiii rrrrr 000 ddddd 1100111");
const BRANCH: Encoding = Encoding::new("iiiiiii sssss rrrrr ... iiiii 1100011");
const LD: Encoding = Encoding::new("iiiiiiiiiiii rrrrr 011 ddddd 0000011");
const SD: Encoding = Encoding::new("iiiiiii sssss rrrrr 011 iiiii 0100011");
const ADDI_ADDIW: Encoding = Encoding::new("iiiiiiiiiiii rrrrr 000 ddddd 001.011");
const ADD: Encoding = Encoding::new("0000000 sssss rrrrr 000 ddddd 0110011");
const SUB: Encoding = Encoding::new("0100000 sssss rrrrr 000 ddddd 0110011");
const SLLI: Encoding = Encoding::new("000000 iiiiii rrrrr 001 ddddd 0010011");
const ARITHMETIC: Encoding = Encoding::new("............ rrrrr ... ddddd 0.1.011");
const LOAD: Encoding = Encoding::new("iiiiiiiiiiii rrrrr ... ddddd 0000011");
const ECALL: Encoding = Encoding::new("000000000000 00000 000 00000 1110011");
const EBREAK: Encoding = Encoding::new("000000000001 00000 000 00000 1110011");

/// An instruction of either length. `lui` is an `Addi` to the zero register.
#[derive(Clone, Copy)]
pub enum Instruction {
    Addi {
        rd: u32,
        rs1: u32,
        amount: i64,
    },
    Slli {
        rd: u32,
        rs1: u32,
        shift: u32,
    },
    /// `sign` is -1 for `sub`.
    Add {
        rd: u32,
        rs1: u32,
        sign: i64,
        rs2: u32,
    },
    Ld {
        rd: u32,
        base: u32,
        offset: i64,
    },
    Sd {
        rs2: u32,
        base: u32,
        offset: i64,
    },
    Jal {
        rd: u32,
        offset: i64,
    },
    Jalr {
        rd: u32,
        rs1: u32,
    },
    Branch(i64),
    /// Any other instruction that gives this register a value.
    Writes(u32),
    SystemCall,
    Trap,
    Other,
}

/// The instruction at `address`, and its length.
pub fn fetch(binary: &Binary, address: u64) -> Option<(Instruction, u64)> {
    match binary.u16(address)? {
        half if half & 0b11 != 0b11 => Some((compressed::expand(Word(half.into())), 2)),
        _ => Some((full_size(Word(binary.u32(address)?)), 4)),
    }
}

fn full_size(word: Word) -> Instruction {
    let (rd, rs1, rs2) = (word.bits(11, 7), word.bits(19, 15), word.bits(24, 20));
    let signed = |at, low: &[_]| (word.signed_bits(31, 31) << at) | word.gather(low);
    let immediate = word.signed_bits(31, 20);
    if word.is(ADDI_ADDIW) {
        Instruction::Addi { rd, rs1, amount: immediate }
    } else if word.is(LUI) {
        Instruction::Addi { rd, rs1: ZERO, amount: word.signed_bits(31, 12) << 12 }
    } else if word.is(ADD) || word.is(SUB) {
        Instruction::Add { rd, rs1, sign: if word.is(SUB) { -1 } else { 1 }, rs2 }
    } else if word.is(SLLI) {
        Instruction::Slli { rd, rs1, shift: word.bits(25, 20) }
    } else if word.is(ECALL) {
        Instruction::SystemCall
    } else if word.is(LD) {
        Instruction::Ld { rd, base: rs1, offset: immediate }
    } else if word.is(SD) {
        Instruction::Sd { rs2, base: rs1, offset: signed(11, &[(30, 25, 5), (11, 7, 0)]) }
    } else if word.is(JAL) {
        Instruction::Jal { rd, offset: signed(20, &[(30, 21, 1), (20, 20, 11), (19, 12, 12)]) }
    } else if word.is(JALR) {
        Instruction::Jalr { rd, rs1 }
    } else if word.is(BRANCH) {
        Instruction::Branch(signed(12, &[(30, 25, 5), (11, 8, 1), (7, 7, 11)]))
    } else if word.is(ARITHMETIC) || word.is(LOAD) || word.is(AUIPC) {
        Instruction::Writes(rd)
    } else if word.is(EBREAK) {
        Instruction::Trap
    } else {
        Instruction::Other
    }
}

fn decode(binary: &Binary, address: u64) -> Option<reader::Instruction> {
    let (instruction, len) = fetch(binary, address)?;
    let target = |offset| address.wrapping_add_signed(offset);
    let effect: Effect = match instruction {
        Instruction::Addi { rd, rs1: ZERO, amount } => Op::Set { to: rd, value: amount }.into(),
        Instruction::Addi { rd, rs1, amount } => Op::Add { to: rd, from: rs1, amount }.into(),
        Instruction::Add { rd: SP, rs1: SP, sign: 1, rs2 } => {
            match constant(binary, address, rs2) {
                Some(amount) => Op::Add { to: SP, from: SP, amount }.into(),
                None => Op::Clobber(SP).into(),
            }
        }
        Instruction::Add { rd, .. } | Instruction::Slli { rd, .. } | Instruction::Writes(rd) => {
            Op::Clobber(rd).into()
        }
        Instruction::Ld { rd, base, offset } => Op::Load { to: rd, base, offset }.into(),
        Instruction::Sd { rs2, base, offset } => Op::Store { from: rs2, base, offset }.into(),
        Instruction::Jal { rd: RA, offset } => Flow::Call(Callee::At(target(offset))).into(),
        Instruction::Jalr { rd: RA, .. } => {
            Flow::Call(far_target(binary, address).map_or(Callee::Unknown, Callee::At)).into()
        }
        Instruction::Jalr { rd: ZERO, .. } if let Some(to) = far_target(binary, address) => {
            Flow::Jump(to).into()
        }
        Instruction::Jal { rd: ZERO, offset } => Flow::Jump(target(offset)).into(),
        Instruction::Jalr { rd: ZERO, rs1: RA | T1 } | Instruction::Jalr { rd: T1, .. } => {
            Flow::Return.into()
        }
        Instruction::Jalr { rd: ZERO, .. } => Flow::Switch.into(),
        Instruction::Jal { offset, .. } => helper(binary, Some(target(offset))),
        Instruction::Jalr { .. } => helper(binary, far_target(binary, address)),
        Instruction::SystemCall => Flow::SystemCall.into(),
        Instruction::Branch(offset) => Flow::Branch(target(offset)).into(),
        Instruction::Trap => Flow::Trap.into(),
        Instruction::Other => Effect::default(),
    };
    Some(reader::Instruction::new(len, effect))
}

/// Where the `jalr` at `address` goes, if an `auipc` just before it says.
fn far_target(binary: &Binary, address: u64) -> Option<u64> {
    let start = address.checked_sub(4)?;
    let (auipc, jalr) = (Word(binary.u32(start)?), Word(binary.u32(address)?));
    let is_pair = auipc.is(AUIPC) && jalr.is(JALR) && auipc.bits(11, 7) == jalr.bits(19, 15);
    is_pair.then(|| {
        start.wrapping_add_signed((auipc.signed_bits(31, 12) << 12) + jalr.signed_bits(31, 20))
    })
}

/// The instructions from `address` to a `jr t0`, if the code goes straight there, and the address
/// of that jump.
pub fn rest_of_helper(binary: &Binary, mut address: u64) -> Option<(Vec<Instruction>, u64)> {
    /// The longest helper saves thirteen registers.
    const MAX_LENGTH: usize = 24;
    let mut all = Vec::new();
    for _ in 0..MAX_LENGTH {
        let (instruction, len) = fetch(binary, address)?;
        match instruction {
            Instruction::Jalr { rd: ZERO, rs1: T0 } => return Some((all, address)),
            Instruction::Jal { rd: ZERO, offset } => address = address.wrapping_add_signed(offset),
            Instruction::Jal { .. }
            | Instruction::Jalr { .. }
            | Instruction::Branch(_)
            | Instruction::Trap => break,
            _ => {
                all.push(instruction);
                address = address.wrapping_add(len);
            }
        }
    }
    None
}

/// With `-msave-restore`, a prologue is a call of a helper through t0. That makes room for every
/// register, and at its end gives back what was not needed, by an amount that it keeps in t1.
fn helper(binary: &Binary, address: Option<u64>) -> Effect {
    let Some((instructions, _)) = address.and_then(|address| rest_of_helper(binary, address))
    else {
        return Effect { ops: vec![Op::Clobber(SP)], flow: Flow::Helper };
    };
    let (mut ops, mut t1) = (Vec::new(), None);
    for instruction in instructions {
        match instruction {
            Instruction::Addi { rd: T1, rs1: ZERO, amount } => t1 = Some(amount),
            Instruction::Slli { rd: T1, rs1: T1, shift } => t1 = t1.map(|value| value << shift),
            Instruction::Add { rd: SP, rs1: SP, sign, rs2: T1 } if let Some(value) = t1 => {
                ops.push(Op::Add { to: SP, from: SP, amount: value.wrapping_mul(sign) });
            }
            Instruction::Addi { rd, rs1, amount } => {
                ops.push(Op::Add { to: rd, from: rs1, amount })
            }
            Instruction::Sd { rs2, base, offset } => {
                ops.push(Op::Store { from: rs2, base, offset })
            }
            Instruction::Add { rd, .. } | Instruction::Ld { rd, .. } | Instruction::Writes(rd) => {
                ops.push(Op::Clobber(rd))
            }
            _ => {}
        }
    }
    Effect { ops, flow: Flow::Helper }
}

/// The constant that straight code just before `address` has put in `register`. An immediate has
/// twelve bits, so a frame of over 2 KiB takes `lui t0, HIGH; addi t0, t0, LOW; add sp, sp, t0`.
fn constant(binary: &Binary, address: u64, register: u32) -> Option<i64> {
    let value_from = |start: u64| {
        let (mut at, mut value) = (start, None);
        while at < address {
            let (instruction, len) = fetch(binary, at)?;
            value = match instruction {
                Instruction::Addi { rd, rs1: ZERO, amount } if rd == register => Some(amount),
                Instruction::Addi { rd, rs1, amount } if [rd, rs1] == [register; 2] => {
                    Some(value? + amount)
                }
                Instruction::Addi { rd, .. }
                | Instruction::Add { rd, .. }
                | Instruction::Slli { rd, .. }
                | Instruction::Ld { rd, .. }
                | Instruction::Writes(rd) => value.filter(|_| rd != register),
                Instruction::Sd { .. } | Instruction::Branch(_) | Instruction::Other => value,
                Instruction::Jal { .. }
                | Instruction::Jalr { .. }
                | Instruction::SystemCall
                | Instruction::Trap => None,
            };
            at += len;
            value?;
        }
        // A smaller one would have been an immediate, so other paths give other values.
        value.filter(|value| at == address && value.abs() >= 2048)
    };
    (address.saturating_sub(CONSTANT_REACH)..address.saturating_sub(1))
        .rev()
        .step_by(2)
        .find_map(value_from)
}

/// `auipc t3, HIGH; ld t3, LOW(t3)`
pub fn plt_slot(binary: &Binary, address: u64) -> Option<u64> {
    let (auipc, ld) = (Word(binary.u32(address)?), Word(binary.u32(address.wrapping_add(4))?));
    let offset = (auipc.signed_bits(31, 12) << 12) + ld.signed_bits(31, 20);
    (auipc.is(AUIPC) && auipc.bits(11, 7) == Reg::T3.number() && ld.is(LD))
        .then(|| address.wrapping_add_signed(offset))
}
