// SPDX-License-Identifier: MIT OR Apache-2.0

//! x86: one numbering for both kernels, which serve different parts of it.

use crate::bank::Bank;
use crate::{Abi, Arch, RegMask, UserAbi};

registers! {
    /// An x86 register. An xmm register takes two bits: its low half, then its high half.
    // DWARF columns: x86-64, i386.
    Ax = 0, "ax", "AX", ["rax", "eax"], [0, 0];
    Bx = 1, "bx", "BX", ["rbx", "ebx"], [3, 3];
    Cx = 2, "cx", "CX", ["rcx", "ecx"], [2, 1];
    Dx = 3, "dx", "DX", ["rdx", "edx"], [1, 2];
    Si = 4, "si", "SI", ["rsi", "esi"], [4, 6];
    Di = 5, "di", "DI", ["rdi", "edi"], [5, 7];
    Bp = 6, "bp", "BP", ["rbp", "ebp", "fp"], [6, 5];
    Sp = 7, "sp", "SP", ["rsp", "esp"], [7, 4];
    Ip = 8, "ip", "IP", ["rip", "eip", "pc"], [16, 8];
    Flags = 9, "flags", "FLAGS", ["rflags", "eflags"], [49, 9];
    Cs = 10, "cs", "CS", [], [51, 41];
    Ss = 11, "ss", "SS", [], [52, 42];
    Ds = 12, "ds", "DS", [], [53, 43];
    Es = 13, "es", "ES", [], [50, 40];
    Fs = 14, "fs", "FS", [], [54, 44];
    Gs = 15, "gs", "GS", [], [55, 45];
    R8 = 16, "r8", "R8", [], [8, -];
    R9 = 17, "r9", "R9", [], [9, -];
    R10 = 18, "r10", "R10", [], [10, -];
    R11 = 19, "r11", "R11", [], [11, -];
    R12 = 20, "r12", "R12", [], [12, -];
    R13 = 21, "r13", "R13", [], [13, -];
    R14 = 22, "r14", "R14", [], [14, -];
    R15 = 23, "r15", "R15", [], [15, -];
    Xmm0 = 32 x 2, "xmm0", "XMM0", [], [17, 21];
    Xmm1 = 34 x 2, "xmm1", "XMM1", [], [18, 22];
    Xmm2 = 36 x 2, "xmm2", "XMM2", [], [19, 23];
    Xmm3 = 38 x 2, "xmm3", "XMM3", [], [20, 24];
    Xmm4 = 40 x 2, "xmm4", "XMM4", [], [21, 25];
    Xmm5 = 42 x 2, "xmm5", "XMM5", [], [22, 26];
    Xmm6 = 44 x 2, "xmm6", "XMM6", [], [23, 27];
    Xmm7 = 46 x 2, "xmm7", "XMM7", [], [24, 28];
    Xmm8 = 48 x 2, "xmm8", "XMM8", [], [25, -];
    Xmm9 = 50 x 2, "xmm9", "XMM9", [], [26, -];
    Xmm10 = 52 x 2, "xmm10", "XMM10", [], [27, -];
    Xmm11 = 54 x 2, "xmm11", "XMM11", [], [28, -];
    Xmm12 = 56 x 2, "xmm12", "XMM12", [], [29, -];
    Xmm13 = 58 x 2, "xmm13", "XMM13", [], [30, -];
    Xmm14 = 60 x 2, "xmm14", "XMM14", [], [31, -];
    Xmm15 = 62 x 2, "xmm15", "XMM15", [], [32, -];
}

/// ds, es, fs and gs, which only a 32-bit kernel saves.
pub const DATA_SEGMENTS: RegMask = RegMask::range(Reg::Ds.number(), Reg::Gs.number());

/// A 64-bit kernel, and the DWARF numbers of 64-bit code.
pub const X86_64: Arch = Arch {
    name: "x86_64",
    aliases: &["amd64", "x86-64", "x64"],
    registers: &table(0),
    general: RegMask::range(0, Reg::R15.number()).without(DATA_SEGMENTS),
    extended: RegMask::range(Reg::Xmm0.number(), 63),
    extended_needs: "a PMU that records xmm registers, and REGS_INTR of a precise event",
    pc: Reg::Ip.number(),
    sp: Reg::Sp.number(),
    fp: Reg::Bp.number(),
    vector_banks: &[
        Bank { words: 2, is_whole: true, ..Bank::new("xmm", "sse", 15) },
        Bank { words: 4, is_whole: true, ..Bank::new("ymm", "avx", 15) },
    ],
    absent: "a 64-bit kernel does not save ds, es, fs or gs in its frame",
};

/// A 32-bit kernel, and the DWARF numbers of 32-bit code on either kernel.
pub const I386: Arch = Arch {
    name: "i386",
    aliases: &["x86", "i486", "i586", "i686", "ia32"],
    registers: &table(1),
    general: RegMask::range(0, Reg::Gs.number()),
    vector_banks: &[],
    absent: "a 32-bit kernel has no r8 to r15",
    ..X86_64
};

/// 64-bit programs, by the [x86-64 psABI](https://gitlab.com/x86-psABIs/x86-64-ABI).
pub const X86_64_ABI: UserAbi = UserAbi {
    arguments: &[
        Reg::Di.number(),
        Reg::Si.number(),
        Reg::Dx.number(),
        Reg::Cx.number(),
        Reg::R8.number(),
        Reg::R9.number(),
    ],
    stack_arguments: 8,
    result: Reg::Ax.number(),
    rust_arch: Some("x86_64"),
    ..UserAbi::new("x86-64", &X86_64, Abi::BITS_64, 62)
};

/// 32-bit programs on either kernel, by the [i386 psABI](https://gitlab.com/x86-psABIs/i386-ABI).
pub const I386_ABI: UserAbi = UserAbi {
    stack_arguments: 4,
    result: Reg::Ax.number(),
    rust_arch: Some("x86"),
    ..UserAbi::new("i386", &I386, Abi::BITS_32, 3)
};
