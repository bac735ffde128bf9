// SPDX-License-Identifier: MIT OR Apache-2.0

//! AArch32: what a 32-bit reader asks an arm64 kernel for.
//!
//! For a frame from AArch32 user mode the kernel serves this numbering and
//! [`arm64`](crate::arm64)'s at once: 13 and 31 are sp, 14 and 30 are lr, 15 and 32 are pc.

use crate::{Abi, Arch, RegMask, UserAbi};

registers! {
    /// An AArch32 register.
    R0 = 0, "r0", "r0", [], [0];
    R1 = 1, "r1", "r1", [], [1];
    R2 = 2, "r2", "r2", [], [2];
    R3 = 3, "r3", "r3", [], [3];
    R4 = 4, "r4", "r4", [], [4];
    R5 = 5, "r5", "r5", [], [5];
    R6 = 6, "r6", "r6", [], [6];
    R7 = 7, "r7", "r7", [], [7];
    R8 = 8, "r8", "r8", [], [8];
    R9 = 9, "r9", "r9", [], [9];
    R10 = 10, "r10", "r10", [], [10];
    Fp = 11, "fp", "fp", ["r11"], [11];
    Ip = 12, "ip", "ip", ["r12"], [12];
    Sp = 13, "sp", "sp", ["r13"], [13];
    Lr = 14, "lr", "lr", ["r14"], [14];
    Pc = 15, "pc", "pc", ["r15"], [15];
}

/// The AArch32 numbering and its DWARF numbers.
pub const AARCH32: Arch = Arch {
    name: "aarch32",
    aliases: &["arm", "arm32", "armhf", "armv7", "armv7l", "armv8l"],
    registers: &table(0),
    general: RegMask::range(0, Reg::Pc.number()),
    extended: RegMask::EMPTY,
    extended_needs: "",
    pc: Reg::Pc.number(),
    sp: Reg::Sp.number(),
    fp: Reg::Fp.number(),
    vector_banks: &[],
    absent: "",
};

/// Arm and Thumb programs, by Arm's [AAPCS32](https://github.com/ARM-software/abi-aa/tree/main/aapcs32).
pub const AARCH32_ABI: UserAbi = UserAbi {
    link: Some(Reg::Lr.number()),
    arguments: &[0, 1, 2, 3],
    result: 0,
    mode_mask: 1,
    rust_arch: Some("arm"),
    ..UserAbi::new("aarch32", &AARCH32, Abi::BITS_32, 40)
};
