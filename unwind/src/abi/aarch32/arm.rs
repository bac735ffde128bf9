//! The Arm instructions that shape a frame or change the flow.

use super::{PC, Transfer, floating_point_multiple, is_literal, jump_to, multiple};
use crate::binary::Binary;
use crate::rule::reader::{Flow, Instruction, Op, bits, signed_bits};

const ALWAYS: u32 = 0xe;

pub fn decode(binary: &Binary, address: u64) -> Option<Instruction> {
    let word = binary.u32(address)?;
    let (ops, flow) = match word >> 28 {
        _ if is_literal(word) => (vec![], Flow::Trap),
        0xf if bits(word, 25, 3) == 5 => (vec![], Flow::Call), // blx
        0xf => (vec![], Flow::Next),
        _ => conditional(word, address),
    };
    Some(Instruction::new(4, ops, flow).guarded(word >> 28 < ALWAYS))
}

fn conditional(word: u32, address: u64) -> (Vec<Op>, Flow) {
    let is = |mask: u32, pattern: u32| word & mask == pattern;
    let (from, to, last) = (bits(word, 16, 4), bits(word, 12, 4), bits(word, 0, 4));
    let constant = i64::from(bits(word, 0, 8).rotate_right(2 * bits(word, 8, 4)));
    let only = |flow| (vec![], flow);
    let just = |op| (vec![op], Flow::Next);
    match () {
        _ if is(0x0f00_0000, 0x0a00_0000) => {
            only(Flow::Jump(address.wrapping_add_signed(8 + 4 * signed_bits(word, 0, 24)))) // b
        }
        _ if is(0x0f00_0000, 0x0b00_0000) => only(Flow::Call), // bl
        _ if is(0x0fff_fff0, 0x012f_ff30) => only(Flow::Call), // blx
        _ if is(0x0fff_fff0, 0x012f_ff10) => only(jump_to(last)), // bx
        _ if is(0x0fff_fff0, 0x01a0_f000) => only(jump_to(last)), // mov pc
        _ if is(0x0ff0_00f0, 0x07f0_00f0) => only(Flow::Trap), // udf
        _ if is(0x0e50_f010, 0x0610_f000) => only(Flow::Switch), // ldr pc, [base, index]
        _ if is(0x0e00_0000, 0x0800_0000) => multiple(word),
        _ if is(0x0e40_0000, 0x0400_0000) => Transfer::indexed(word, bits(word, 0, 12)).of([to]), // ldr, str
        _ if is(0x0e50_00d0, 0x0040_00d0) => {
            let transfer = Transfer::indexed(word, bits(word, 8, 4) << 4 | last); // ldrd, strd
            Transfer { is_load: is(0x20, 0), ..transfer }.of([to, to + 1])
        }
        // Anything but data processing with a result.
        _ if !is(0x0c00_0000, 0) || is(0x0200_0090, 0x90) || is(0x0180_0000, 0x0100_0000) => {
            floating_point_multiple(word).unwrap_or_default()
        }
        _ if to == PC => only(Flow::Switch),
        _ if is(0x0fe0_0000, 0x0280_0000) => just(Op::Add { to, from, amount: constant }), // add
        _ if is(0x0fe0_0000, 0x0240_0000) => just(Op::Add { to, from, amount: -constant }), // sub
        _ if is(0x0fef_0ff0, 0x01a0_0000) => just(Op::Add { to, from: last, amount: 0 }),  // mov
        _ => just(Op::Clobber(to)),
    }
}
