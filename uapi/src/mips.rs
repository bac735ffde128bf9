// SPDX-License-Identifier: MIT OR Apache-2.0

//! MIPS: one numbering for every width, byte order and ABI.

use crate::{Abi, Arch, RegMask, UserAbi};

registers! {
    /// A MIPS register. The pc takes the place of `$0`, and 32-bit values come sign-extended.
    /// `$8` to `$15` have no alias, since o32 and n64 name them differently.
    Pc = 0, "pc", "PC", ["epc"], [-];
    R1 = 1, "r1", "$1", ["at"], [1];
    R2 = 2, "r2", "$2", ["v0"], [2];
    R3 = 3, "r3", "$3", ["v1"], [3];
    R4 = 4, "r4", "$4", ["a0"], [4];
    R5 = 5, "r5", "$5", ["a1"], [5];
    R6 = 6, "r6", "$6", ["a2"], [6];
    R7 = 7, "r7", "$7", ["a3"], [7];
    R8 = 8, "r8", "$8", [], [8];
    R9 = 9, "r9", "$9", [], [9];
    R10 = 10, "r10", "$10", [], [10];
    R11 = 11, "r11", "$11", [], [11];
    R12 = 12, "r12", "$12", [], [12];
    R13 = 13, "r13", "$13", [], [13];
    R14 = 14, "r14", "$14", [], [14];
    R15 = 15, "r15", "$15", [], [15];
    R16 = 16, "r16", "$16", ["s0"], [16];
    R17 = 17, "r17", "$17", ["s1"], [17];
    R18 = 18, "r18", "$18", ["s2"], [18];
    R19 = 19, "r19", "$19", ["s3"], [19];
    R20 = 20, "r20", "$20", ["s4"], [20];
    R21 = 21, "r21", "$21", ["s5"], [21];
    R22 = 22, "r22", "$22", ["s6"], [22];
    R23 = 23, "r23", "$23", ["s7"], [23];
    R24 = 24, "r24", "$24", ["t8"], [24];
    R25 = 25, "r25", "$25", ["t9"], [25];
    R26 = 26, "r26", "$26", ["k0"], [26];
    R27 = 27, "r27", "$27", ["k1"], [27];
    R28 = 28, "r28", "$28", ["gp"], [28];
    R29 = 29, "r29", "$29", ["sp"], [29];
    R30 = 30, "r30", "$30", ["fp", "s8"], [30];
    R31 = 31, "r31", "$31", ["ra"], [31];
}

/// k0 and k1. They belong to the kernel, which accepts them in a mask and gives 0.
pub const KERNEL_ONLY: RegMask = Reg::R26.mask().union(Reg::R27.mask());

/// A MIPS kernel of either width.
pub const MIPS: Arch = Arch {
    name: "mips",
    aliases: &["mips64el", "mips64", "mipsel", "mips32"],
    registers: &table(0),
    general: RegMask::range(0, Reg::R31.number()),
    extended: RegMask::EMPTY,
    extended_needs: "",
    pc: Reg::Pc.number(),
    sp: Reg::R29.number(),
    fp: Reg::R30.number(),
    vector_banks: &[],
    absent: "",
};

const EF_MIPS_ABI2: u32 = 0x20;

/// 64-bit programs, by the "64-bit ELF Object File Specification" and the "MIPSpro N32 ABI
/// Handbook".
pub const N64_ABI: UserAbi = UserAbi {
    sign_extends: true,
    link: Some(Reg::R31.number()),
    arguments: &[4, 5, 6, 7, 8, 9, 10, 11],
    result: 2,
    mode_mask: 1,
    rust_arch: Some("mips64"),
    ..UserAbi::new("n64", &MIPS, Abi::BITS_64, 8)
};

/// Programs with 64-bit registers and 32-bit pointers, by the same handbook.
pub const N32_ABI: UserAbi = UserAbi {
    name: "n32",
    address_size: 4,
    elf_flag_mask: EF_MIPS_ABI2,
    elf_flags: EF_MIPS_ABI2,
    rust_arch: None,
    ..N64_ABI
};

/// 32-bit programs, by the [System V ABI's MIPS supplement](https://refspecs.linuxfoundation.org/elf/mipsabi.pdf).
pub const O32_ABI: UserAbi = UserAbi {
    name: "o32",
    width: Abi::BITS_32,
    arguments: &[4, 5, 6, 7],
    stack_arguments: 16,
    elf_flags: 0,
    rust_arch: Some("mips"),
    ..N32_ABI
};
