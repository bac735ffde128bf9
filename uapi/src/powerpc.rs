// SPDX-License-Identifier: MIT OR Apache-2.0

//! 64-bit PowerPC.

use crate::{Abi, Arch, RegMask, UserAbi};

registers! {
    /// A PowerPC register. `sier` and `mmcra` share their places in the frame with `dar` and
    /// `dsisr`, and mean something only in a sample of the PMU, where those two do not.
    R0 = 0, "r0", "r0", [], [0];
    R1 = 1, "r1", "r1", ["sp"], [1];
    R2 = 2, "r2", "r2", ["toc"], [2];
    R3 = 3, "r3", "r3", [], [3];
    R4 = 4, "r4", "r4", [], [4];
    R5 = 5, "r5", "r5", [], [5];
    R6 = 6, "r6", "r6", [], [6];
    R7 = 7, "r7", "r7", [], [7];
    R8 = 8, "r8", "r8", [], [8];
    R9 = 9, "r9", "r9", [], [9];
    R10 = 10, "r10", "r10", [], [10];
    R11 = 11, "r11", "r11", [], [11];
    R12 = 12, "r12", "r12", [], [12];
    R13 = 13, "r13", "r13", [], [13];
    R14 = 14, "r14", "r14", [], [14];
    R15 = 15, "r15", "r15", [], [15];
    R16 = 16, "r16", "r16", [], [16];
    R17 = 17, "r17", "r17", [], [17];
    R18 = 18, "r18", "r18", [], [18];
    R19 = 19, "r19", "r19", [], [19];
    R20 = 20, "r20", "r20", [], [20];
    R21 = 21, "r21", "r21", [], [21];
    R22 = 22, "r22", "r22", [], [22];
    R23 = 23, "r23", "r23", [], [23];
    R24 = 24, "r24", "r24", [], [24];
    R25 = 25, "r25", "r25", [], [25];
    R26 = 26, "r26", "r26", [], [26];
    R27 = 27, "r27", "r27", [], [27];
    R28 = 28, "r28", "r28", [], [28];
    R29 = 29, "r29", "r29", [], [29];
    R30 = 30, "r30", "r30", [], [30];
    R31 = 31, "r31", "r31", [], [31];
    Nip = 32, "nip", "nip", ["pc"], [-];
    Msr = 33, "msr", "msr", [], [-];
    OrigR3 = 34, "orig_r3", "orig_r3", ["orig_gpr3"], [-];
    Ctr = 35, "ctr", "ctr", [], [66];
    Link = 36, "link", "link", ["lr"], [65];
    Xer = 37, "xer", "xer", [], [76];
    Ccr = 38, "ccr", "ccr", ["cr"], [-];
    Softe = 39, "softe", "softe", [], [-];
    Trap = 40, "trap", "trap", [], [-];
    Dar = 41, "dar", "dar", [], [-];
    Dsisr = 42, "dsisr", "dsisr", [], [-];
    Sier = 43, "sier", "sier", [], [-];
    Mmcra = 44, "mmcra", "mmcra", [], [-];
    Mmcr0 = 45, "mmcr0", "mmcr0", [], [-];
    Mmcr1 = 46, "mmcr1", "mmcr1", [], [-];
    Mmcr2 = 47, "mmcr2", "mmcr2", [], [-];
    Mmcr3 = 48, "mmcr3", "mmcr3", [], [-];
    Sier2 = 49, "sier2", "sier2", [], [-];
    Sier3 = 50, "sier3", "sier3", [], [-];
    Pmc1 = 51, "pmc1", "pmc1", [], [-];
    Pmc2 = 52, "pmc2", "pmc2", [], [-];
    Pmc3 = 53, "pmc3", "pmc3", [], [-];
    Pmc4 = 54, "pmc4", "pmc4", [], [-];
    Pmc5 = 55, "pmc5", "pmc5", [], [-];
    Pmc6 = 56, "pmc6", "pmc6", [], [-];
    Sdar = 57, "sdar", "sdar", [], [-];
    Siar = 58, "siar", "siar", [], [-];
}

/// A 64-bit kernel, and the DWARF numbers of the ELFv2 ABI.
pub const PPC64: Arch = Arch {
    name: "ppc64le",
    aliases: &["powerpc", "ppc64el", "powerpc64le"],
    registers: &table(0),
    general: RegMask::range(0, Reg::Mmcra.number()),
    extended: RegMask::range(Reg::Mmcr0.number(), Reg::Siar.number()),
    extended_needs: "a hardware event on POWER9 or later, and POWER10 for mmcr3, sier2 and sier3",
    pc: Reg::Nip.number(),
    sp: Reg::R1.number(),
    fp: Reg::R31.number(),
    vector_banks: &[],
    absent: "",
};

/// 64-bit programs, by the [ELFv2 ABI](https://openpowerfoundation.org/specifications/64bitelfabi/).
pub const ELFV2_ABI: UserAbi = UserAbi {
    link: Some(Reg::Link.number()),
    arguments: &[3, 4, 5, 6, 7, 8, 9, 10],
    stack_arguments: 96,
    result: 3,
    // Files of the older ABI, whose function symbols point at descriptors, have 1 here.
    elf_flag_mask: 1,
    rust_arch: Some("powerpc64"),
    ..UserAbi::new("elfv2", &PPC64, Abi::BITS_64, 21)
};
