//! 64-bit RISC-V.

use perf_regs_uapi::{RegMask, UserAbi, riscv};

pub const ABI: &UserAbi = &riscv::RV64_ABI;
pub const MASKS: &[RegMask] = &[ABI.registers.general];

#[cfg(freestanding)]
core::arch::global_asm!(".globl _start", "_start:", "mv a0, sp", "call recorder_start");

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
            "ecall", in("a7") number as usize, inlateout("a0") a => result,
            in("a1") b, in("a2") c, in("a3") d, in("a4") e, in("a5") f, options(nostack),
        );
    }
    result
}
