// SPDX-License-Identifier: MIT OR Apache-2.0

//! arm64. For a 32-bit task the kernel also serves the [`aarch32`](crate::aarch32) numbering.

use crate::bank::{Bank, Kind};
use crate::{Abi, Arch, RegMask, UserAbi};

registers! {
    /// An AArch64 register. `lr` keeps its pointer-authentication bits, and `vg` is the task's SVE
    /// vector length in bits, divided by 64.
    X0 = 0, "x0", "x0", ["r0"], [0];
    X1 = 1, "x1", "x1", ["r1"], [1];
    X2 = 2, "x2", "x2", ["r2"], [2];
    X3 = 3, "x3", "x3", ["r3"], [3];
    X4 = 4, "x4", "x4", ["r4"], [4];
    X5 = 5, "x5", "x5", ["r5"], [5];
    X6 = 6, "x6", "x6", ["r6"], [6];
    X7 = 7, "x7", "x7", ["r7"], [7];
    X8 = 8, "x8", "x8", ["r8"], [8];
    X9 = 9, "x9", "x9", ["r9"], [9];
    X10 = 10, "x10", "x10", ["r10"], [10];
    X11 = 11, "x11", "x11", ["r11"], [11];
    X12 = 12, "x12", "x12", ["r12"], [12];
    X13 = 13, "x13", "x13", ["r13"], [13];
    X14 = 14, "x14", "x14", ["r14"], [14];
    X15 = 15, "x15", "x15", ["r15"], [15];
    X16 = 16, "x16", "x16", ["r16"], [16];
    X17 = 17, "x17", "x17", ["r17"], [17];
    X18 = 18, "x18", "x18", ["r18"], [18];
    X19 = 19, "x19", "x19", ["r19"], [19];
    X20 = 20, "x20", "x20", ["r20"], [20];
    X21 = 21, "x21", "x21", ["r21"], [21];
    X22 = 22, "x22", "x22", ["r22"], [22];
    X23 = 23, "x23", "x23", ["r23"], [23];
    X24 = 24, "x24", "x24", ["r24"], [24];
    X25 = 25, "x25", "x25", ["r25"], [25];
    X26 = 26, "x26", "x26", ["r26"], [26];
    X27 = 27, "x27", "x27", ["r27"], [27];
    X28 = 28, "x28", "x28", ["r28"], [28];
    X29 = 29, "x29", "x29", ["r29", "fp"], [29];
    Lr = 30, "lr", "lr", ["x30", "r30"], [30];
    Sp = 31, "sp", "sp", [], [31];
    Pc = 32, "pc", "pc", [], [32];
    Vg = 46, "vg", "vg", [], [46];
}

/// An arm64 kernel, and the DWARF numbers of AArch64 code.
pub const ARM64: Arch = Arch {
    name: "arm64",
    aliases: &["aarch64"],
    registers: &table(0),
    general: RegMask::range(0, Reg::Pc.number()),
    extended: Reg::Vg.mask(),
    extended_needs: "a CPU with SVE and, on a stock kernel, a hardware event",
    pc: Reg::Pc.number(),
    sp: Reg::Sp.number(),
    fp: Reg::X29.number(),
    vector_banks: &[
        Bank { words: 2, ..Bank::new("v", "neon", 31) },
        Bank::new("z", "sve", 31),
        Bank { kind: Kind::Predicate, ..Bank::new("p", "sve", 15) },
        Bank { kind: Kind::Predicate, numbers: RegMask::bit(FFR), ..Bank::new("ffr", "sve", 0) },
    ],
    absent: "",
};

/// The provisional number of SVE's first-fault register, among the predicates.
pub const FFR: u32 = 16;

/// 64-bit programs, by Arm's [AAPCS64](https://github.com/ARM-software/abi-aa/tree/main/aapcs64).
pub const AARCH64_ABI: UserAbi = UserAbi {
    link: Some(Reg::Lr.number()),
    arguments: &[0, 1, 2, 3, 4, 5, 6, 7],
    result: 0,
    signs_return_addresses: true,
    rust_arch: Some("aarch64"),
    ..UserAbi::new("aarch64", &ARM64, Abi::BITS_64, 183)
};
