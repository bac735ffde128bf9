//! AArch64. Without tables, the code says where the frame record is.

use object::elf::EM_AARCH64;
use perf_regs_uapi::Abi;
use perf_regs_uapi::aarch32::AARCH32;
use perf_regs_uapi::arm64::{ARM64, Reg};

use super::{SignalFrame, UserAbi};
use crate::Stop;
use crate::binary::Binary;
use crate::rule::reader::{Flow, Instruction, InstructionSet, Op, bits, signed_bits};

pub static AARCH64: UserAbi = UserAbi {
    name: "aarch64",
    registers: &ARM64,
    machines: &[&ARM64, &AARCH32],
    width: Abi::BITS_64,
    address_size: 8,
    runs: |kind| kind.machine == EM_AARCH64 && kind.is_64,
    link: Some(Reg::Lr.number()),
    mode_mask: 0,
    signs_return_addresses: true,
    has_frame_records: true,
    optional: &[(Reg::Vg.number(), Stop::NoVg)],
    // A `siginfo`, a `ucontext` up to its `sigcontext`, and the fault address.
    signal_frames: &[SignalFrame {
        offset: 128 + 176 + 8,
        slot_size: 8,
        slots: &[(0, ARM64.general)],
    }],
    // mov x8, #139; svc #0
    is_sigreturn: |binary, pc| binary.bytes(pc, 8) == b"\x68\x11\x80\xd2\x01\0\0\xd4",
    infer: |spot| A64.rule(spot),
    ends_thread: |_| false,
    follows_call: |spot| A64.follows_call(spot),
};

static A64: InstructionSet = InstructionSet {
    decode,
    alignment: 4,
    registers: [ARM64.sp, Reg::Lr.number(), ARM64.fp, ARM64.fp],
};

fn decode(binary: &Binary, address: u64) -> Option<Instruction> {
    let word = binary.u32(address)?;
    let is = |mask: u32, pattern: u32| word & mask == pattern;
    let jump =
        |low, count| Flow::Jump(address.wrapping_add_signed(4 * signed_bits(word, low, count)));
    let (flow, is_guarded) = match () {
        _ if is(0xfc00_0000, 0x1400_0000) => (jump(0, 26), false), // b
        _ if is(0xff00_0000, 0x5400_0000) => (jump(5, 19), true),  // b.cond
        _ if is(0x7e00_0000, 0x3400_0000) => (jump(5, 19), true),  // cbz, cbnz
        _ if is(0x7e00_0000, 0x3600_0000) => (jump(5, 14), true),  // tbz, tbnz
        _ if is(0xfc00_0000, 0x9400_0000) => (Flow::Call, false),  // bl
        _ if is(0xfeff_f000, 0xd63f_0000) => (Flow::Call, false),  // blr, signed or not
        _ if is(0xffff_f000, 0xd65f_0000) => (Flow::Return, false), // ret, signed or not
        _ if is(0xffff_ffdf, 0xd61f_0200) => (Flow::Return, false), // br x16, br x17: a tail call
        _ if is(0xfeff_f000, 0xd61f_0000) => (Flow::Switch, false), // br
        _ if is(0xffe0_001f, 0xd420_0000) || word >> 16 == 0 => (Flow::Trap, false), // brk, udf
        _ => {
            let ops =
                large_frame(binary, address, word).map_or_else(|| operations(word), |op| vec![op]);
            return Some(Instruction::new(4, ops, Flow::Next));
        }
    };
    Some(Instruction::new(4, [], flow).guarded(is_guarded))
}

/// gcc makes and drops a frame of more than 4 KiB with `mov x12, #SIZE` and `sub sp, sp, x12`.
fn large_frame(binary: &Binary, address: u64, word: u32) -> Option<Op> {
    let sign = match word {
        0xcb2c_63ff => -1,
        0x8b2c_63ff => 1,
        _ => return None,
    };
    let mut before = (1..=8).filter_map(|back| binary.u32(address.wrapping_sub(4 * back)));
    let size = bits(before.find(|word| word & 0xffe0_001f == 0xd280_000c)?, 5, 16);
    Some(Op::Add { to: ARM64.sp, from: ARM64.sp, amount: sign * i64::from(size) })
}

fn operations(word: u32) -> Vec<Op> {
    let is = |mask: u32, pattern: u32| word & mask == pattern;
    let (to, from) = (bits(word, 0, 5), bits(word, 5, 5));
    if is(0xbf80_0000, 0x9100_0000) {
        // add, sub (immediate)
        let amount = i64::from(bits(word, 10, 12) << (12 * bits(word, 22, 1)));
        vec![Op::Add { to, from, amount: if is(1 << 30, 0) { amount } else { -amount } }]
    } else if is(0xbfe0_0000, 0x8b20_0000)
        || is(0xff80_0000, 0x9200_0000)
        || is(0xffa0_f800, 0x0420_5000)
    {
        // The other ways to write sp: add and sub (extended register), and, addvl, addpl.
        vec![Op::Clobber(to)]
    } else if is(0x3a00_0000, 0x2800_0000) {
        // stp, ldp
        let is_x = is(0xc400_0000, 0x8000_0000);
        let scale = if is(1 << 26, 0) { 4 << bits(word, 31, 1) } else { 4 << bits(word, 30, 2) };
        let pair = [to, bits(word, 10, 5)];
        transfer(
            word,
            if is_x { &pair } else { &[] },
            scale * signed_bits(word, 15, 7),
            bits(word, 23, 2),
        )
    } else if is(0x3b20_0400, 0x3800_0400) {
        // str, ldr, with write-back
        let is_x = is(0xff80_0000, 0xf800_0000);
        transfer(word, is_x.then_some(to).as_slice(), signed_bits(word, 12, 9), bits(word, 10, 2))
    } else if is(0xff80_0000, 0xf900_0000) {
        // str, ldr
        transfer(word, &[to], 8 * i64::from(bits(word, 10, 12)), 0)
    } else {
        Vec::new()
    }
}

/// `indexing` is 1 to move the base after the access, and 3 to move it before.
fn transfer(word: u32, registers: &[u32], amount: i64, indexing: u32) -> Vec<Op> {
    let base = bits(word, 5, 5);
    let first = if indexing == 1 { 0 } else { amount };
    // As data, sp's number means the zero register.
    let slots = registers.iter().zip([first, first + 8]).filter(|(number, _)| **number != ARM64.sp);
    let accesses = slots.map(|(&number, offset)| match bits(word, 22, 1) {
        0 => Op::Store { from: number, base, offset },
        _ => Op::Load { to: number, base, offset },
    });
    accesses
        .chain((indexing & 1 == 1).then_some(Op::Add { to: base, from: base, amount }))
        .collect()
}
