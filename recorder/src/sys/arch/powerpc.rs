//! 64-bit PowerPC.

use perf_regs_uapi::{RegMask, UserAbi, powerpc};

pub const ABI: &UserAbi = &powerpc::ELFV2_ABI;
/// Linux 4.9 has no registers after dsisr.
pub const MASKS: &[RegMask] =
    &[ABI.registers.general, RegMask::range(0, powerpc::Reg::Dsisr.number())];

#[cfg(freestanding)]
core::arch::global_asm!(
    ".globl _start",
    "_start:",
    "lis 2, .TOC.@ha",
    "addi 2, 2, .TOC.@l",
    "mr 3, 1",
    "stdu 1, -32(1)",
    "bl recorder_start",
    "nop"
);

/// # Safety
///
/// As the system call needs it.
#[inline]
pub unsafe fn syscall(number: u32, [a, b, c, d, e, f]: [usize; 6]) -> isize {
    let result;
    // SAFETY: The caller answers for the call, and these are the registers that it reads and
    // changes.
    unsafe {
        core::arch::asm!(
            "sc", "bns 2f", "neg 3, 3", "2:",
            inlateout("r0") number as usize => _, inlateout("r3") a => result, inlateout("r4") b => _,
            inlateout("r5") c => _, inlateout("r6") d => _, inlateout("r7") e => _, inlateout("r8") f => _,
            lateout("r9") _, lateout("r10") _, lateout("r11") _, lateout("r12") _,
            lateout("cr0") _, lateout("ctr") _, lateout("xer") _, options(nostack),
        );
    }
    result
}
