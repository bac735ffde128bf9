// SPDX-License-Identifier: MIT OR Apache-2.0

//! IBM Z. A 64-bit kernel serves the same numbering to its 31-bit tasks.

use crate::{Abi, Arch, RegMask, UserAbi};

registers! {
    /// A z/Architecture register. `mask` and `pc` are the halves of the program status word.
    R0 = 0, "r0", "R0", [], [0];
    R1 = 1, "r1", "R1", [], [1];
    R2 = 2, "r2", "R2", [], [2];
    R3 = 3, "r3", "R3", [], [3];
    R4 = 4, "r4", "R4", [], [4];
    R5 = 5, "r5", "R5", [], [5];
    R6 = 6, "r6", "R6", [], [6];
    R7 = 7, "r7", "R7", [], [7];
    R8 = 8, "r8", "R8", [], [8];
    R9 = 9, "r9", "R9", [], [9];
    R10 = 10, "r10", "R10", [], [10];
    R11 = 11, "r11", "R11", [], [11];
    R12 = 12, "r12", "R12", [], [12];
    R13 = 13, "r13", "R13", [], [13];
    R14 = 14, "r14", "R14", ["ra"], [14];
    R15 = 15, "r15", "R15", ["sp"], [15];
    Fp0 = 16, "fp0", "FP0", ["f0"], [16];
    Fp1 = 17, "fp1", "FP1", ["f1"], [20];
    Fp2 = 18, "fp2", "FP2", ["f2"], [17];
    Fp3 = 19, "fp3", "FP3", ["f3"], [21];
    Fp4 = 20, "fp4", "FP4", ["f4"], [18];
    Fp5 = 21, "fp5", "FP5", ["f5"], [22];
    Fp6 = 22, "fp6", "FP6", ["f6"], [19];
    Fp7 = 23, "fp7", "FP7", ["f7"], [23];
    Fp8 = 24, "fp8", "FP8", ["f8"], [24];
    Fp9 = 25, "fp9", "FP9", ["f9"], [28];
    Fp10 = 26, "fp10", "FP10", ["f10"], [25];
    Fp11 = 27, "fp11", "FP11", ["f11"], [29];
    Fp12 = 28, "fp12", "FP12", ["f12"], [26];
    Fp13 = 29, "fp13", "FP13", ["f13"], [30];
    Fp14 = 30, "fp14", "FP14", ["f14"], [27];
    Fp15 = 31, "fp15", "FP15", ["f15"], [31];
    Mask = 32, "mask", "MASK", ["pswm"], [64];
    Pc = 33, "pc", "PC", ["pswa"], [65];
}

/// The floating-point registers. They are 0 in a dump of the kernel's own frame.
pub const FLOATING_POINT: RegMask = RegMask::range(Reg::Fp0.number(), Reg::Fp15.number());

/// A 64-bit kernel.
pub const S390X: Arch = Arch {
    name: "s390x",
    aliases: &["s390"],
    registers: &table(0),
    general: RegMask::range(0, Reg::Pc.number()),
    extended: RegMask::EMPTY,
    extended_needs: "",
    pc: Reg::Pc.number(),
    sp: Reg::R15.number(),
    fp: Reg::R11.number(),
    vector_banks: &[],
    absent: "",
};

/// 64-bit programs, by the [s390x ELF ABI](https://github.com/IBM/s390x-abi).
pub const S390X_ABI: UserAbi = UserAbi {
    link: Some(Reg::R14.number()),
    arguments: &[2, 3, 4, 5, 6],
    stack_arguments: 160,
    result: 2,
    rust_arch: Some("s390x"),
    ..UserAbi::new("s390x", &S390X, Abi::BITS_64, 22)
};
