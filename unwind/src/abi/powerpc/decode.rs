//! The Power instructions that shape a frame or change the flow.
//!
//! In the diagrams `t` is the register that is written or stored, `a` and `b` are the manual's RA
//! and RB, and `i` is an immediate.

use perf_regs_uapi::RegMask;
use perf_regs_uapi::powerpc::{PPC64, Reg};

use crate::binary::Binary;
use crate::rule::reader::{
    Callee, Effect, Encoding, Flow, Instruction, InstructionSet, Op, Registers, Word,
};

pub static POWER_CODE: InstructionSet = InstructionSet {
    decode,
    set_at: |_, _| Some(&POWER_CODE),
    // The link register goes to memory and back through r0.
    registers: Registers { scratch: RegMask::bit(R0), ..Registers::new(SP, LINK, PPC64.fp) },
    save_area: LINK_SLOT + 8,
    may_start_function,
    may_reveal_start: |unit| Word(unit).is(B) && Word(unit).bit(0),
    ..InstructionSet::USUAL
};

/// Where in its caller's frame a function saves its return address.
pub const LINK_SLOT: i64 = 16;

const R0: u32 = Reg::R0.number();
const SP: u32 = Reg::R1.number();
const LINK: u32 = Reg::Link.number();
/// A function that is entered through `ctr` finds its own address here.
const ENTRY: u32 = Reg::R12.number();

/// From here up, a function saves the registers that it uses.
const FIRST_SAVED: u32 = Reg::R14.number();

/// How many instructions a compiler may schedule between two that belong together.
const REACH: u64 = 64;

const ADDI: Encoding = Encoding::new("001110 ttttt aaaaa iiiiiiiiiiiiiiii");
const ADDIS: Encoding = Encoding::new("001111 ttttt aaaaa iiiiiiiiiiiiiiii");
const LD: Encoding = Encoding::new("111010 ttttt aaaaa iiiiiiiiiiiiii 00");
const STD: Encoding = Encoding::new("111110 ttttt aaaaa iiiiiiiiiiiiii 00");
const STDU: Encoding = Encoding::new("111110 ttttt aaaaa iiiiiiiiiiiiii 01");
const STDUX: Encoding = Encoding::new("011111 ttttt aaaaa bbbbb 0010110101 0");
const LFD_STFD: Encoding = Encoding::new("110.10 ttttt aaaaa iiiiiiiiiiiiiiii");
const LVX_STVX: Encoding = Encoding::new("011111 ttttt aaaaa bbbbb 00.1100111 0");
const ADD: Encoding = Encoding::new("011111 ttttt aaaaa bbbbb 0100001010 .");
const OR: Encoding = Encoding::new("011111 ttttt aaaaa bbbbb 0110111100 .");
const MFLR: Encoding = Encoding::new("011111 ttttt 01000 00000 0101010011 0");
const MTLR: Encoding = Encoding::new("011111 ttttt 01000 00000 0111010011 0");
const MTCTR: Encoding = Encoding::new("011111 ttttt 01001 00000 0111010011 0");
const B: Encoding = Encoding::new("010010 iiiiiiiiiiiiiiiiiiiiiiii 0 L");
const BC: Encoding = Encoding::new("010000 ooooo ccccc iiiiiiiiiiiiii 0 L");
const BCLR: Encoding = Encoding::new("010011 ooooo ccccc ..... 0000010000 L");
const BCCTR: Encoding = Encoding::new("010011 ooooo ccccc ..... 1000010000 L");
const SC_SCV: Encoding = Encoding::new("010001 00000 00000 0000 ....... 000 ..");
const TRAP: Encoding = Encoding::new("011111 11111 aaaaa bbbbb 0000000100 0");

fn word_at(binary: &Binary, address: u64) -> Option<Word> {
    binary.u32(address).map(Word)
}

/// The fields `t` and `a`.
fn registers(word: Word) -> (u32, u32) {
    (word.bits(25, 21), word.bits(20, 16))
}

/// Whether a branch's options make it ignore both the condition and the counter.
fn is_always(word: Word) -> bool {
    word.bit(25) && word.bit(23)
}

/// Whether the next instruction is never reached from this one. A function ends with a word of
/// zeros, and then a table for debuggers.
fn ends_path(word: Word) -> bool {
    let is_jump = word.is(B) || ((word.is(BCLR) || word.is(BCCTR)) && is_always(word));
    (is_jump && !word.bit(0)) || word.is(TRAP) || word.0 == 0
}

/// The straight code that lies `step` bytes from `address`, and further on in that direction.
fn neighbours(binary: &Binary, address: u64, step: i64) -> impl Iterator<Item = Word> {
    let at = move |count: u64| word_at(binary, address.wrapping_add_signed(step * count as i64));
    (1..=REACH).map_while(at).take_while(|&word| !ends_path(word))
}

/// A frame's `stdu`, or an `mflr` before it. A later `mflr` may be anywhere in the function.
fn may_start_function(binary: &Binary, address: u64) -> bool {
    let makes_frame = |word: Word| word.is(STDU) && registers(word) == (SP, SP);
    word_at(binary, address).is_some_and(|word| {
        makes_frame(word) || (word.is(MFLR) && neighbours(binary, address, 4).any(makes_frame))
    })
}

fn decode(binary: &Binary, address: u64) -> Option<Instruction> {
    let word = word_at(binary, address)?;
    let links = word.bit(0);
    let target = |high| address.wrapping_add_signed(word.signed_bits(high, 2) << 2);
    let flow = if word.is(B) && links {
        if let Some(ops) = helper(binary, target(25)) {
            return Some(Instruction::new(4, Effect { ops, flow: Flow::Helper }));
        }
        Flow::Call(Callee::At(target(25)))
    } else if word.is(B) {
        Flow::Jump(target(25))
    } else if word.is(SC_SCV) {
        Flow::SystemCall
    } else if word.is(BC) && is_always(word) {
        // With the link bit, this is how code learns its own address.
        let ops = links.then_some(Op::Clobber(LINK)).into_iter().collect();
        return Some(Instruction::new(4, Effect { ops, flow: Flow::Jump(target(15)) }));
    } else if (word.is(BC) || word.is(BCLR) || word.is(BCCTR)) && links {
        Flow::Call(Callee::Unknown)
    } else if word.is(BC) {
        Flow::Branch(target(15))
    } else if word.is(BCLR) && !is_always(word) {
        return Some(Instruction::conditional(4, Flow::Return));
    } else if word.is(BCLR) {
        Flow::Return
    } else if word.is(BCCTR) && is_always(word) {
        let source = neighbours(binary, address, -4).find(|word| word.is(MTCTR));
        let is_tail_call = source.is_some_and(|word| registers(word).0 == ENTRY);
        if is_tail_call { Flow::Return } else { Flow::Switch }
    } else if ends_path(word) {
        Flow::Trap
    } else {
        let op = operation(word);
        return Some(Instruction::new(4, op.map_or_else(Effect::default, Effect::from)));
    };
    Some(Instruction::new(4, flow))
}

fn operation(word: Word) -> Option<Op> {
    let ((t, a), offset) = (registers(word), word.signed_bits(15, 2) << 2);
    // As a base, r0 stands for 0.
    if word.is(ADDI) && a != R0 {
        Some(Op::Add { to: t, from: a, amount: word.signed_bits(15, 0) })
    } else if word.is(OR) && t == word.bits(15, 11) {
        Some(Op::copy(a, t))
    } else if word.is(MFLR) {
        Some(Op::copy(t, LINK))
    } else if word.is(MTLR) {
        Some(Op::copy(LINK, t))
    } else if word.is(LD) {
        Some(Op::Load { to: t, base: a, offset })
    } else if word.is(STD) {
        Some(Op::Store { from: t, base: a, offset })
    } else if word.is(STDU) {
        Some(Op::Add { to: a, from: a, amount: offset })
    } else if word.is(STDUX) || word.is(OR) {
        Some(Op::Clobber(a))
    } else {
        (word.is(ADD) || word.is(ADDI) || word.is(ADDIS)).then_some(Op::Clobber(t))
    }
}

/// What the helper at `address` does, if there is one. At `-Os` a prologue or an epilogue calls one
/// that saves or restores registers, such as `_savegpr0_28`. They lie below r1 or r12.
fn helper(binary: &Binary, address: u64) -> Option<Vec<Op>> {
    let mut ops = vec![Op::Clobber(LINK)];
    for word in (0..REACH).map_while(|index| word_at(binary, address.wrapping_add(4 * index))) {
        let ((t, a), is_below) = (registers(word), word.bit(15));
        let is_transfer = [LD, STD, LFD_STFD].into_iter().any(|it| word.is(it));
        let is_own = (is_transfer && is_below && t >= FIRST_SAVED && (a == SP || a == ENTRY))
            || (word.is(STD) && (t, a) == (R0, SP) && ops.len() > 1)
            || (word.is(ADDI) && (t, a) == (ENTRY, R0) && is_below)
            || (word.is(LVX_STVX) && a == ENTRY);
        if !is_own {
            return (word.is(BCLR) && is_always(word) && ops.len() > 1).then_some(ops);
        }
        ops.push(operation(word).unwrap_or(Op::Clobber(ENTRY)));
    }
    None
}
