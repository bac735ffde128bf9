// SPDX-License-Identifier: MIT OR Apache-2.0

//! RISC-V. A 64-bit kernel serves the same numbering to its 32-bit tasks.

use crate::bank::Bank;
use crate::{Abi, Arch, RegMask, UserAbi};

registers! {
    /// A RISC-V register. The pc takes the place of `x0`.
    Pc = 0, "pc", "pc", ["epc"], [-];
    Ra = 1, "ra", "ra", ["x1"], [1];
    Sp = 2, "sp", "sp", ["x2"], [2];
    Gp = 3, "gp", "gp", ["x3"], [3];
    Tp = 4, "tp", "tp", ["x4"], [4];
    T0 = 5, "t0", "t0", ["x5"], [5];
    T1 = 6, "t1", "t1", ["x6"], [6];
    T2 = 7, "t2", "t2", ["x7"], [7];
    S0 = 8, "s0", "s0", ["x8", "fp"], [8];
    S1 = 9, "s1", "s1", ["x9"], [9];
    A0 = 10, "a0", "a0", ["x10"], [10];
    A1 = 11, "a1", "a1", ["x11"], [11];
    A2 = 12, "a2", "a2", ["x12"], [12];
    A3 = 13, "a3", "a3", ["x13"], [13];
    A4 = 14, "a4", "a4", ["x14"], [14];
    A5 = 15, "a5", "a5", ["x15"], [15];
    A6 = 16, "a6", "a6", ["x16"], [16];
    A7 = 17, "a7", "a7", ["x17"], [17];
    S2 = 18, "s2", "s2", ["x18"], [18];
    S3 = 19, "s3", "s3", ["x19"], [19];
    S4 = 20, "s4", "s4", ["x20"], [20];
    S5 = 21, "s5", "s5", ["x21"], [21];
    S6 = 22, "s6", "s6", ["x22"], [22];
    S7 = 23, "s7", "s7", ["x23"], [23];
    S8 = 24, "s8", "s8", ["x24"], [24];
    S9 = 25, "s9", "s9", ["x25"], [25];
    S10 = 26, "s10", "s10", ["x26"], [26];
    S11 = 27, "s11", "s11", ["x27"], [27];
    T3 = 28, "t3", "t3", ["x28"], [28];
    T4 = 29, "t4", "t4", ["x29"], [29];
    T5 = 30, "t5", "t5", ["x30"], [30];
    T6 = 31, "t6", "t6", ["x31"], [31];
}

/// A 64-bit kernel.
pub const RISCV64: Arch = Arch {
    name: "riscv64",
    aliases: &["riscv", "rv64"],
    registers: &table(0),
    general: RegMask::range(0, Reg::T6.number()),
    extended: RegMask::EMPTY,
    extended_needs: "",
    pc: Reg::Pc.number(),
    sp: Reg::Sp.number(),
    fp: Reg::S0.number(),
    vector_banks: &[Bank::new("v", "rvv", 31)],
    absent: "",
};

/// 64-bit programs, by the [RISC-V psABI](https://github.com/riscv-non-isa/riscv-elf-psabi-doc).
pub const RV64_ABI: UserAbi = UserAbi {
    link: Some(Reg::Ra.number()),
    arguments: &[10, 11, 12, 13, 14, 15, 16, 17],
    result: 10,
    rust_arch: Some("riscv64"),
    ..UserAbi::new("rv64", &RISCV64, Abi::BITS_64, 243)
};
