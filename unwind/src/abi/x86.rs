//! x86-64 and i386. Without tables, frame pointers are followed where the code keeps them.

use object::elf::{EM_386, EM_X86_64};
use perf_regs_uapi::x86::{self, Reg};
use perf_regs_uapi::{Abi, RegMask};

use super::{SignalFrame, UserAbi};
use crate::rule::{Cfa, Origin, Place, Rule, Spot};

pub static X86_64: UserAbi = UserAbi {
    name: "x86-64",
    registers: &x86::X86_64,
    machines: &[&x86::X86_64, &x86::I386],
    width: Abi::BITS_64,
    address_size: 8,
    runs: |kind| kind.machine == EM_X86_64 && kind.is_64,
    link: None,
    mode_mask: 0,
    signs_return_addresses: false,
    has_frame_records: true,
    optional: &[],
    // A `ucontext`, whose `sigcontext` follows five words.
    signal_frames: &[SignalFrame {
        offset: 40,
        slot_size: 8,
        slots: &[
            (0, RegMask::range(Reg::R8.number(), Reg::R15.number())),
            (8, Reg::Di.mask()),
            (9, Reg::Si.mask().union(Reg::Bp.mask())),
            (11, Reg::Bx.mask().union(Reg::Dx.mask())),
            (13, Reg::Ax.mask().union(Reg::Cx.mask()).union(Reg::Sp.mask()).union(Reg::Ip.mask())),
        ],
    }],
    // mov $15, %rax; syscall
    is_sigreturn: |binary, pc| binary.bytes(pc, 9) == b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05",
    infer: |spot| infer(spot, b"\x48\x89\xe5"),
    ends_thread: |_| false,
    follows_call,
};

pub static I386: UserAbi = UserAbi {
    name: "i386",
    registers: &x86::I386,
    width: Abi::BITS_32,
    address_size: 4,
    runs: |kind| kind.machine == EM_386,
    // The signal's number and a `sigcontext`; or three arguments, a `siginfo` and a `ucontext`.
    signal_frames: &[signal_frame_32(4), signal_frame_32(12 + 128 + 20)],
    // pop %eax; mov $119, %eax; int $0x80. Or: mov $173, %eax; int $0x80
    is_sigreturn: |binary, pc| {
        let code = binary.bytes(pc, 8);
        code == b"\x58\xb8\x77\0\0\0\xcd\x80" || code.starts_with(b"\xb8\xad\0\0\0\xcd\x80")
    },
    infer: |spot| infer(spot, b"\x89\xe5"),
    ..X86_64
};

const fn signal_frame_32(offset: u64) -> SignalFrame {
    const SLOTS: &[(u64, RegMask)] = &[
        (4, Reg::Di.mask()),
        (5, Reg::Si.mask().union(Reg::Bp.mask()).union(Reg::Sp.mask())),
        (8, Reg::Bx.mask().union(Reg::Dx.mask())),
        (10, Reg::Cx.mask()),
        (11, Reg::Ax.mask()),
        (14, Reg::Ip.mask()),
    ];
    SignalFrame { offset, slot_size: 4, slots: SLOTS }
}

const PUSH_BP: u8 = 0x55;
const PUSH_CX: u8 = 0x51;
/// `push` of di, si and bx.
const PUSH_SAVED: [u8; 3] = [0x57, 0x56, 0x53];
const RET: u8 = 0xc3;
/// `pop %bp` and `leave`.
const DROP_FRAME: [u8; 2] = [0x5d, 0xc9];
/// `lea 4(%esp), %ecx`, with which an i386 `main` starts before it realigns its stack.
const KEEP_CFA_IN_CX: &[u8] = b"\x8d\x4c\x24\x04";

/// How much of a function is searched for its prologue.
const MAX_PROLOGUE: u64 = 16 << 10;
/// How many bytes of other work a compiler puts between the steps of a prologue, and an epilogue.
const PROLOGUE_SLACK: usize = 64;
const EPILOGUE_SLACK: usize = 16;

/// `set_frame` is the code of `mov %sp, %bp`.
fn infer(spot: &Spot, set_frame: &[u8]) -> Option<Rule> {
    let start = spot.function().map(|function| function.start);
    let start = start.or_else(|| last_prologue(spot, set_frame))?;
    let done = (spot.pc - start).min(MAX_PROLOGUE) as usize;
    let code = spot.binary.bytes(start, done + PROLOGUE_SLACK);
    let prologue =
        (0..code.len()).filter(|&at| code[at..].starts_with(set_frame)).find_map(|set| {
            let push =
                (set.saturating_sub(PROLOGUE_SLACK)..set).rfind(|&at| code[at] == PUSH_BP)?;
            (push < done && !allocates(&code[push..set])).then_some((push, set + set_frame.len()))
        });

    let abi = spot.binary.abi;
    let word = i64::from(abi.address_size);
    let on_stack = |words| Rule {
        cfa: Cfa::Register(abi.registers.sp, words * word),
        return_address: Place::Saved(-word),
        saves: Box::default(),
        origin: Origin::Inferred,
    };
    match prologue {
        Some(_) if spot.is_interrupted() && has_dropped_frame(spot) => Some(on_stack(1)),
        Some((push, body)) if body <= done => {
            let mut rule = Rule::frame_record(abi);
            if code[..push].starts_with(KEEP_CFA_IN_CX) {
                // cx is pushed last, below the return address, bp and the other saved registers.
                let others = code[body..].split(|&byte| byte == PUSH_CX).next()?;
                let slot =
                    3 + PUSH_SAVED.iter().filter(|push| others.contains(push)).count() as i64;
                let cfa = (abi.registers.sp, Place::Saved(-slot * word));
                rule.saves = rule.saves.into_iter().chain([cfa]).collect();
            }
            Some(rule)
        }
        Some(_) => spot.is_interrupted().then(|| on_stack(2)),
        // No frame: a leaf, or a function that has only begun.
        None => (spot.is_interrupted() && !allocates(code.get(..done)?)).then(|| on_stack(1)),
    }
}

/// In stripped code, the nearest prologue before the spot.
fn last_prologue(spot: &Spot, set_frame: &[u8]) -> Option<u64> {
    let text = spot.binary.elf.section(".text").filter(|_| !spot.is_near_entry())?;
    let from = spot.pc.saturating_sub(MAX_PROLOGUE).max(text.addresses.start);
    let code = spot.binary.bytes(from, spot.pc.checked_sub(from)? as usize + set_frame.len() + 1);
    let mut windows = code.windows(1 + set_frame.len());
    Some(from + windows.rposition(|bytes| bytes[0] == PUSH_BP && bytes[1..] == *set_frame)? as u64)
}

/// Whether the code may hold a `sub $N, %sp`.
fn allocates(code: &[u8]) -> bool {
    code.windows(2).any(|pair| matches!(pair, [0x81 | 0x83, 0xec]))
}

/// Whether the spot lies between the end of an epilogue and its return or tail call.
fn has_dropped_frame(spot: &Spot) -> bool {
    let code = spot.binary.bytes(spot.pc.wrapping_sub(EPILOGUE_SLACK as u64), 2 * EPILOGUE_SLACK);
    let Some((before, after)) = code.split_at_checked(EPILOGUE_SLACK) else { return false };
    let landmark = |byte: &&u8| **byte == RET || DROP_FRAME.contains(byte);
    match (before.iter().rfind(landmark), after) {
        (_, [RET, ..]) => true,
        (None | Some(&RET), _) => false,
        (_, [0xe9 | 0xeb | 0xff, ..]) if DROP_FRAME.contains(&before[EPILOGUE_SLACK - 1]) => true,
        _ => after.iter().find(landmark) == Some(&RET),
    }
}

fn follows_call(spot: &Spot) -> bool {
    (2..=7).any(|len| match spot.binary.bytes(spot.pc.wrapping_sub(len as u64), len)[..] {
        [0xe8, ..] => len == 5,
        [0xff, modrm, ref rest @ ..] if modrm >> 3 & 7 == 2 => {
            let has_sib = modrm < 0xc0 && modrm & 7 == 4;
            let base = if has_sib { rest.first().unwrap_or(&0) & 7 } else { modrm & 7 };
            let displacement = [if base == 5 { 4 } else { 0 }, 1, 4, 0][usize::from(modrm >> 6)];
            rest.len() == usize::from(has_sib) + displacement
        }
        _ => false,
    })
}
