//! The Thumb and Thumb-2 instructions that shape a frame or change the flow.

use super::{LR, PC, SP, Transfer, floating_point_multiple, jump_to, multiple};
use crate::binary::Binary;
use crate::rule::reader::{Flow, Instruction, Op, bits, signed_bits};

/// `stmdb sp!` and `ldmia sp!`, without their registers.
const PUSH: u32 = 0xe92d_0000;
const POP: u32 = 0xe8bd_0000;

pub fn decode(binary: &Binary, address: u64) -> Option<Instruction> {
    let first = u32::from(binary.u16(address)?);
    // Branches count from here.
    let pc = address.wrapping_add(4);
    if first < 0xe800 {
        return Some(narrow(first, pc));
    }
    let word = first << 16 | u32::from(binary.u16(address.wrapping_add(2))?);
    if word & 0xf800_8000 == 0xf000_8000 {
        return Some(wide_branch(word, pc));
    }
    let (ops, flow) = wide(word);
    Some(Instruction::new(4, ops, flow))
}

fn narrow(half: u32, pc: u64) -> Instruction {
    let only = |flow| Instruction::new(2, [], flow);
    let jump = |halves: i64| only(Flow::Jump(pc.wrapping_add_signed(2 * halves)));
    let both = |(ops, flow): (Vec<Op>, Flow)| Instruction::new(2, ops, flow);
    let add = |to, from, amount: u32, is_sub: bool| {
        let amount = if is_sub { -i64::from(amount) } else { amount.into() };
        Instruction::new(2, [Op::Add { to, from, amount }], Flow::Next)
    };
    let bit = |index| bits(half, index, 1);
    let (byte, upper) = (bits(half, 0, 8), bits(half, 8, 3));
    // The two operands of the instructions that reach all sixteen registers.
    let (to, from) = (bit(7) << 3 | bits(half, 0, 3), bits(half, 3, 4));
    match half >> 8 {
        0x1c..=0x1f => add(bits(half, 0, 3), bits(half, 3, 3), bits(half, 6, 3), bit(9) == 1),
        0x30..=0x3f => add(upper, upper, byte, bit(11) == 1),
        0x44 if to == PC => only(Flow::Switch),
        0x44 => Instruction::new(2, [Op::Clobber(to)], Flow::Next), // add
        0x46 if to == PC => only(jump_to(from)),
        0x46 => add(to, from, 0, false),         // mov
        0x47 if bit(7) == 1 => only(Flow::Call), // blx
        0x47 => only(jump_to(from)),             // bx
        0xa8..=0xaf => add(upper, SP, 4 * byte, false),
        0xb0 => add(SP, SP, 4 * bits(half, 0, 7), bit(7) == 1),
        0xb1 | 0xb3 | 0xb9 | 0xbb => jump((bit(9) << 5 | bits(half, 3, 5)).into()).guarded(true), // cbz
        0xb4 | 0xb5 => both(multiple(PUSH | bit(8) << LR | byte)),
        0xbc | 0xbd => both(multiple(POP | bit(8) << PC | byte)),
        0xbf if half & 0xf != 0 => {
            Instruction { guards: 4 - half.trailing_zeros() as u8, ..only(Flow::Next) } // it
        }
        0xd0..=0xdd => jump(signed_bits(half, 0, 8)).guarded(true),
        0xde => only(Flow::Trap),              // udf
        0x00 if half == 0 => only(Flow::Trap), // The upper half of a constant.
        0xe0..=0xe7 => jump(signed_bits(half, 0, 11)),
        _ => only(Flow::Next),
    }
}

fn wide_branch(word: u32, pc: u64) -> Instruction {
    let (sign, j1, j2) = (bits(word, 26, 1), bits(word, 13, 1), bits(word, 11, 1));
    let jump = |high: u32, count| {
        let halves = signed_bits(high << 11 | bits(word, 0, 11), 0, count);
        Instruction::new(4, [], Flow::Jump(pc.wrapping_add_signed(2 * halves)))
    };
    match (bits(word, 14, 1), bits(word, 12, 1)) {
        (1, _) => Instruction::new(4, [], Flow::Call),
        (_, 1) => jump(
            sign << 12 | (j1 ^ sign ^ 1) << 11 | (j2 ^ sign ^ 1) << 10 | bits(word, 16, 10),
            24,
        ),
        // Hints, barriers and the like have "always" for a condition.
        _ if bits(word, 23, 3) == 7 => Instruction::new(4, [], Flow::Next),
        _ => jump(sign << 8 | j2 << 7 | j1 << 6 | bits(word, 16, 6), 20).guarded(true),
    }
}

fn wide(word: u32) -> (Vec<Op>, Flow) {
    let is = |mask: u32, pattern: u32| word & mask == pattern;
    let (from, data, to) = (bits(word, 16, 4), bits(word, 12, 4), bits(word, 8, 4));
    let plain = bits(word, 26, 1) << 11 | bits(word, 12, 3) << 8 | bits(word, 0, 8);
    let add = |amount: u32| {
        let amount = if is(1 << 23, 0) { amount.into() } else { -i64::from(amount) };
        (vec![Op::Add { to, from, amount }], Flow::Next)
    };
    // A single transfer's indexing bits, moved to where an Arm instruction has them.
    let indexed = |p_u_w: u32, distance| {
        let arm = word & 0x001f_0000 | (p_u_w >> 1) << 23 | (p_u_w & 1) << 21;
        Transfer::indexed(arm, distance).of([data])
    };
    match () {
        _ if is(0xfff0_ffe0, 0xe8d0_f000) => (vec![], Flow::Switch), // tbb, tbh
        _ if is(0xfff0_ffc0, 0xf850_f000) => (vec![], Flow::Switch), // ldr pc, [base, index]
        _ if is(0xfe40_0000, 0xe800_0000) => multiple(word),
        _ if is(0xfe40_0000, 0xe840_0000) && !is(0x0120_0000, 0) => {
            Transfer::indexed(word, 4 * bits(word, 0, 8)).of([data, to]) // ldrd, strd
        }
        _ if is(0xffe0_0000, 0xf8c0_0000) => indexed(0b110, bits(word, 0, 12)), // ldr, str
        _ if is(0xffe0_0800, 0xf840_0800) => indexed(bits(word, 8, 3), bits(word, 0, 8)),
        _ if is(0xfbf0_0000, 0xf200_0000) || is(0xfbf0_0000, 0xf2a0_0000) => add(plain), // addw, subw
        _ if is(0xfbe0_0000, 0xf100_0000) || is(0xfbe0_0000, 0xf1a0_0000) => add(expand(plain)),
        _ if is(0xffef_70f0, 0xea4f_0000) => {
            (vec![Op::Add { to, from: bits(word, 0, 4), amount: 0 }], Flow::Next) // mov
        }
        _ if is(0xfe00_0000, 0xea00_0000) || is(0xf800_0000, 0xf000_0000) => {
            (vec![Op::Clobber(to)], Flow::Next) // Other data processing.
        }
        _ if is(0xfc00_0000, 0xec00_0000) => floating_point_multiple(word).unwrap_or_default(),
        _ => Default::default(),
    }
}

/// The value of a 12-bit "modified immediate".
fn expand(code: u32) -> u32 {
    match code >> 8 {
        pattern @ 0..4 => {
            (code & 0xff) * [1, 0x0001_0001, 0x0100_0100, 0x0101_0101][pattern as usize]
        }
        _ => (0x80 | code & 0x7f).rotate_right(code >> 7),
    }
}
