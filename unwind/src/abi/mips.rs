//! MIPS n64, n32 and o32, up to release 5. gcc emits no unwind tables here unless it is asked to,
//! and frame pointers form no chain, so most frames come from reading the code.

use object::elf::{EF_MIPS_ABI2, EM_MIPS};
use perf_regs_uapi::mips::{MIPS, Reg};
use perf_regs_uapi::{Abi, RegMask};

use super::{SignalFrame, UserAbi};
use crate::binary::Binary;
use crate::rule::reader::{Flow, Instruction, InstructionSet, Op, bits, signed_bits};
use crate::rule::{Rule, Spot};

/// A signal frame starts with room for o32's arguments and two spare words.
const PADDING: u64 = 24;
const SIGINFO: u64 = 128;
const GENERAL: RegMask = RegMask::range(Reg::R1.number(), Reg::R31.number());

pub static N64: UserAbi = UserAbi {
    name: "n64",
    registers: &MIPS,
    machines: &[&MIPS],
    width: Abi::BITS_64,
    address_size: 8,
    runs: |kind| kind.machine == EM_MIPS && kind.is_64,
    link: Some(RA),
    mode_mask: 1,
    signs_return_addresses: false,
    has_frame_records: false,
    optional: &[],
    signal_frames: &[signal_frame_64(PADDING + SIGINFO + 40)],
    is_sigreturn: |binary, pc| is_system_call(binary, pc, 5211),
    infer,
    ends_thread: |_| false,
    follows_call: |spot| spot.mode_bit || MIPS_CODE.follows_call(spot),
};

pub static N32: UserAbi = UserAbi {
    name: "n32",
    address_size: 4,
    runs: |kind| kind.machine == EM_MIPS && !kind.is_64 && kind.flags.contains(EF_MIPS_ABI2),
    signal_frames: &[signal_frame_64(PADDING + SIGINFO + 24)],
    is_sigreturn: |binary, pc| is_system_call(binary, pc, 6211),
    ..N64
};

pub static O32: UserAbi = UserAbi {
    name: "o32",
    width: Abi::BITS_32,
    address_size: 4,
    runs: |kind| kind.machine == EM_MIPS && !kind.is_64 && !kind.flags.contains(EF_MIPS_ABI2),
    signal_frames: &[signal_frame_32(PADDING), signal_frame_32(PADDING + SIGINFO + 24)],
    is_sigreturn: |binary, pc| is_system_call(binary, pc, 4119) || is_system_call(binary, pc, 4193),
    ..N64
};

/// The general registers, as many floating-point ones, eight of hi and lo, then the pc.
const fn signal_frame_64(offset: u64) -> SignalFrame {
    const SLOTS: &[(u64, RegMask)] = &[(1, GENERAL), (72, Reg::Pc.mask())];
    SignalFrame { offset, slot_size: 8, slots: SLOTS }
}

/// An unused slot, the pc, then the general registers. All are 64 bits wide.
const fn signal_frame_32(offset: u64) -> SignalFrame {
    const SLOTS: &[(u64, RegMask)] = &[(1, Reg::Pc.mask()), (3, GENERAL)];
    SignalFrame { offset, slot_size: 8, slots: SLOTS }
}

/// li v0, NUMBER; syscall
fn is_system_call(binary: &Binary, pc: u64, number: u32) -> bool {
    binary.u32(pc) == Some(0x2402_0000 | number) && binary.u32(pc.wrapping_add(4)) == Some(0xc)
}

const RA: u32 = Reg::R31.number();
/// Calls and tail calls go through t9.
const T9: u32 = Reg::R25.number();

static MIPS_CODE: InstructionSet =
    InstructionSet { decode, alignment: 4, registers: [MIPS.sp, RA, MIPS.fp, MIPS.fp] };

fn infer(spot: &Spot) -> Option<Rule> {
    // MIPS16 and microMIPS are other instruction sets.
    let is_compressed = spot.mode_bit || spot.symbol.is_some_and(|symbol| symbol.mode_bit);
    if is_compressed { None } else { MIPS_CODE.rule(spot) }
}

/// A branch and its delay slot count as one instruction: an interrupt never lands between them.
fn decode(binary: &Binary, address: u64) -> Option<Instruction> {
    let word = binary.u32(address)?;
    let (rs, rt, rd) = (bits(word, 21, 5), bits(word, 16, 5), bits(word, 11, 5));
    let slot = address.wrapping_add(4);
    let target = slot.wrapping_add_signed(4 * signed_bits(word, 0, 16));
    // A "likely" branch runs its delay slot only if it is taken.
    let branch = |is_likely| match is_likely {
        true => (Flow::Jump(target), true),
        false => (Flow::Branch(target), false),
    };
    let (flow, is_guarded) = match (word >> 26, word & 0x3f) {
        (0, 9) if rd != 0 => (Flow::Call, false), // jalr
        (0, 8 | 9) if rs == RA || rs == T9 => (Flow::Return, false), // jr
        (0, 8 | 9) => (Flow::Switch, false),
        (0, 13) => return Some(Instruction::new(4, [], Flow::Trap)), // break
        (1, _) if rt == 1 && rs == 0 => (Flow::Jump(target), false), // bgez zero
        (1, _) if rt < 4 => branch(rt >= 2),                         // bltz, bgez
        (1, _) if (16..20).contains(&rt) => (Flow::Call, false),     // bal
        (2, _) => (Flow::Jump(slot & !0x0fff_ffff | u64::from(bits(word, 0, 26)) << 2), false), // j
        (3, _) => (Flow::Call, false),                               // jal
        (4, _) if rs == rt => (Flow::Jump(target), false),           // b
        (4..=7, _) => branch(false),                                 // beq, bne, blez, bgtz
        (20..=23, _) => branch(true),
        (17, _) if rs == 8 => branch(rt & 2 != 0), // bc1f, bc1t
        _ => return Some(Instruction::new(4, operation(word).as_slice(), Flow::Next)),
    };
    Some(Instruction::new(8, operation(binary.u32(slot)?).as_slice(), flow).guarded(is_guarded))
}

fn operation(word: u32) -> Option<Op> {
    let (rs, rt, rd) = (bits(word, 21, 5), bits(word, 16, 5), bits(word, 11, 5));
    let offset = signed_bits(word, 0, 16);
    Some(match (word >> 26, word & 0x3f) {
        (9 | 25, _) => Op::Add { to: rt, from: rs, amount: offset }, // addiu, daddiu
        (0, 0x21 | 0x25 | 0x2d) if rt == 0 => Op::Add { to: rd, from: rs, amount: 0 }, // move
        (0, 0..=7 | 0x20..=0x2f | 0x38..) => Op::Clobber(rd),        // shifts and arithmetic
        (31, 4 | 7) => Op::Clobber(rt),                              // ins, dins
        (43 | 63, _) => Op::Store { from: rt, base: rs, offset },    // sw, sd
        (35 | 55, _) => Op::Load { to: rt, base: rs, offset },       // lw, ld
        _ => return None,
    })
}
