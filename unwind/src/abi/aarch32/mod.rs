//! AArch32, in Arm and Thumb code. Frame pointers form no chain here, so without DWARF a rule
//! comes from `.ARM.exidx` or from reading the code.

mod arm;
mod thumb;

use object::elf::EM_ARM;
use perf_regs_uapi::aarch32::{self, Reg};
use perf_regs_uapi::arm64::ARM64;
use perf_regs_uapi::{Abi, RegMask};

use super::{SignalFrame, UserAbi};
use crate::binary::Binary;
use crate::rule::reader::{Flow, InstructionSet, Op, bits};
use crate::rule::{Rule, Spot};

pub static AARCH32: UserAbi = UserAbi {
    name: "aarch32",
    registers: &aarch32::AARCH32,
    machines: &[&ARM64, &aarch32::AARCH32],
    width: Abi::BITS_32,
    address_size: 4,
    runs: |kind| kind.machine == EM_ARM,
    link: Some(LR),
    mode_mask: 1,
    signs_return_addresses: false,
    has_frame_records: false,
    optional: &[],
    // A `ucontext`, with or without a `siginfo` in front. r0 is its ninth word.
    signal_frames: &[signal_frame(32), signal_frame(128 + 32)],
    is_sigreturn: |binary, pc| matches!(system_call(binary, pc), Some(SIGRETURN | RT_SIGRETURN)),
    infer,
    ends_thread: |spot| !spot.is_exact && system_call(spot.binary, spot.pc) == Some(EXIT),
    follows_call: |spot| instruction_set(spot).follows_call(spot),
};

const EXIT: u8 = 1;
const SIGRETURN: u8 = 119;
const RT_SIGRETURN: u8 = 173;

const R7: u32 = Reg::R7.number();
const FP: u32 = Reg::Fp.number();
const IP: u32 = Reg::Ip.number();
const SP: u32 = Reg::Sp.number();
const LR: u32 = Reg::Lr.number();
const PC: u32 = Reg::Pc.number();

static ARM: InstructionSet =
    InstructionSet { decode: arm::decode, alignment: 4, registers: [SP, LR, FP, R7] };
static THUMB: InstructionSet =
    InstructionSet { decode: thumb::decode, alignment: 2, registers: [SP, LR, R7, FP] };

const fn signal_frame(offset: u64) -> SignalFrame {
    const SLOTS: &[(u64, RegMask)] = &[(0, aarch32::AARCH32.general)];
    SignalFrame { offset, slot_size: 4, slots: SLOTS }
}

/// The number in `mov r7, #NUMBER; svc`, in Arm, Thumb or Thumb-2 code.
fn system_call(binary: &Binary, pc: u64) -> Option<u8> {
    match binary.bytes(pc, 8)[..] {
        [number, 0x70, 0xa0, 0xe3, _, _, _, 0xef]
        | [number, 0x27, _, 0xdf, ..]
        | [0x4f, 0xf0, number, 0x07, _, 0xdf, ..] => Some(number),
        _ => None,
    }
}

/// The table holds at a call. An interrupted function may be in its prologue or epilogue, where
/// only the code tells the truth.
fn infer(spot: &Spot) -> Option<Rule> {
    // Start-up code that was written in C has an entry, though it has no caller.
    let table =
        || spot.binary.exidx().filter(|_| !spot.is_near_entry())?.rule(spot.binary, spot.inside());
    let code = || instruction_set(spot).rule(spot);
    if spot.is_exact { code().or_else(table) } else { table().or_else(code) }
}

/// A return address says which it is, but a sample has no status register.
fn instruction_set(spot: &Spot) -> &'static InstructionSet {
    let is_thumb = match spot.symbol {
        _ if !spot.is_exact => spot.mode_bit,
        Some(symbol) if symbol.is_sized => symbol.mode_bit,
        // Most Arm instructions start with the condition "always", and few words of Thumb code do.
        _ => {
            let words =
                (-8..16).filter_map(|at| spot.binary.u32(spot.pc.wrapping_add_signed(4 * at)));
            let votes = words.filter(|&word| !is_literal(word)).map(|word| word >> 28 == 0xe);
            !spot.pc.is_multiple_of(4)
                || votes.map(|is_arm| if is_arm { 1 } else { -1 }).sum::<i32>() < 0
        }
    };
    if is_thumb { &THUMB } else { &ARM }
}

/// Constants lie between functions, and most are small offsets. Compilers emit no such instruction.
fn is_literal(word: u32) -> bool {
    matches!(word >> 20, 0 | 0xfff)
}

/// A jump to the address in a register. Stubs make their tail calls through ip.
fn jump_to(register: u32) -> Flow {
    if register == LR || register == IP { Flow::Return } else { Flow::Switch }
}

/// A load or store of registers to consecutive words.
struct Transfer {
    is_load: bool,
    base: u32,
    /// From the base to the first word.
    offset: i64,
    /// What is added to the base afterwards.
    moves_base: i64,
}

impl Transfer {
    /// An access `distance` from the base, under the P, U, W and L bits of an Arm instruction.
    fn indexed(word: u32, distance: u32) -> Self {
        let amount = if bits(word, 23, 1) == 1 { distance.into() } else { -i64::from(distance) };
        let is_before = bits(word, 24, 1) == 1;
        Self {
            is_load: bits(word, 20, 1) == 1,
            base: bits(word, 16, 4),
            offset: if is_before { amount } else { 0 },
            moves_base: if !is_before || bits(word, 21, 1) == 1 { amount } else { 0 },
        }
    }

    /// Loading the pc is put as loading lr and returning.
    fn of(self, registers: impl IntoIterator<Item = u32>) -> (Vec<Op>, Flow) {
        let Self { is_load, base, offset, moves_base } = self;
        let (mut ops, mut flow) = (Vec::new(), Flow::Next);
        for (number, offset) in registers.into_iter().zip((offset..).step_by(4)) {
            match (is_load, number) {
                (false, from) => ops.push(Op::Store { from, base, offset }),
                (true, PC) if base == IP => flow = Flow::Return,
                (true, PC) if base != SP => flow = Flow::Switch,
                (true, PC) => {
                    ops.push(Op::Load { to: LR, base, offset });
                    flow = Flow::Return;
                }
                (true, to) => ops.push(Op::Load { to, base, offset }),
            }
        }
        ops.push(Op::Add { to: base, from: base, amount: moves_base });
        (ops, flow)
    }
}

/// ldm and stm, which Arm and Thumb-2 encode alike.
fn multiple(word: u32) -> (Vec<Op>, Flow) {
    let size = 4 * i64::from(bits(word, 0, 16).count_ones());
    let (is_before, is_up) = (bits(word, 24, 1) == 1, bits(word, 23, 1) == 1);
    let transfer = Transfer {
        is_load: bits(word, 20, 1) == 1,
        base: bits(word, 16, 4),
        offset: if is_up { 0 } else { -size } + if is_before == is_up { 4 } else { 0 },
        moves_base: i64::from(bits(word, 21, 1)) * if is_up { size } else { -size },
    };
    transfer.of((0..16).filter(|&number| bits(word, number, 1) == 1))
}

/// vpush and vpop, which Arm and Thumb-2 encode alike.
fn floating_point_multiple(word: u32) -> Option<(Vec<Op>, Flow)> {
    (word & 0x0e20_0e00 == 0x0c20_0a00)
        .then(|| Transfer::indexed(word, 4 * bits(word, 0, 8)).of([]))
}
