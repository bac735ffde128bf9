//! x86-64 and i386. Without tables, the code is read.

mod decode;
mod plt;
mod realigned;
#[cfg(test)]
mod tests;

use perf_regs_uapi::RegMask;
use perf_regs_uapi::x86::{self, Reg};

use self::decode::{CODE_32, CODE_64};
use crate::rule::Spot;
use crate::rule::{Rule, reader};
use crate::rule::{SignalFrame, UnwindAbi};

pub static X86_64: UnwindAbi = UnwindAbi {
    definition: x86::X86_64_ABI,
    machines: &[&x86::X86_64, &x86::I386],
    has_frame_records: true,
    chains_have_link: false,
    ends_at_zero: false,
    mend_table: |_, rule| Some(rule),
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
    infer: |spot| if spot.is_in_plt() { plt::rule(spot) } else { reader::rule(&CODE_64, spot) },
    // musl's: mov %eax, %edi; xor %eax, %eax; mov $60, %al; syscall
    ends_thread: |spot| spot.returns_to(b"\x89\xc7\x31\xc0\xb0\x3c\x0f\x05"),
    // mov %rbx, %rsp. Or, in Boost: jmp *%rbx; then xor %rdi, %rdi; call _exit
    ends_context: |binary, pc| {
        binary.bytes(pc, 3) == b"\x48\x89\xdc"
            || binary.bytes(pc.wrapping_sub(2), 6) == b"\xff\xe3\x48\x31\xff\xe8"
    },
    plt_slot: plt::slot,
    reader: |_| Some(&CODE_64),
    result: Reg::Ax.number(),
};

pub static I386: UnwindAbi = UnwindAbi {
    definition: x86::I386_ABI,
    // The signal's number and a `sigcontext`; or three arguments, a `siginfo` and a `ucontext`.
    signal_frames: &[signal_frame_32(4), signal_frame_32(12 + 128 + 20)],
    // pop %eax; mov $119, %eax; int $0x80. Or: mov $173, %eax; int $0x80
    is_sigreturn: |binary, pc| {
        let code = binary.bytes(pc, 8);
        code == b"\x58\xb8\x77\0\0\0\xcd\x80" || code.starts_with(b"\xb8\xad\0\0\0\xcd\x80")
    },
    infer: infer_32,
    // musl's: mov %eax, %ebx; xor %eax, %eax; inc %eax; int $0x80
    ends_thread: |spot| spot.returns_to(b"\x89\xc3\x31\xc0\x40\xcd\x80"),
    // lea (%esp,%ebx,4), %esp
    ends_context: |binary, pc| binary.bytes(pc, 3) == b"\x8d\x24\x9c",
    reader: |_| Some(&CODE_32),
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

fn infer_32(spot: &Spot) -> Option<Rule> {
    if spot.is_in_plt() {
        return plt::rule(spot);
    }
    match realigned::start(spot) {
        Some(start) => realigned::rule(spot, start),
        None => reader::rule(&CODE_32, spot),
    }
}
