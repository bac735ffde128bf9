//! 32-bit Arm, from Armv5 on.

use perf_regs_uapi::{RegMask, UserAbi, aarch32};

pub const ABI: &UserAbi = &aarch32::AARCH32_ABI;
pub const MASKS: &[RegMask] = &[ABI.registers.general];

#[cfg(freestanding)]
core::arch::global_asm!(".globl _start", "_start:", "mov r0, sp", "bl recorder_start");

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
            "svc 0", in("r7") number, inlateout("r0") a => result,
            in("r1") b, in("r2") c, in("r3") d, in("r4") e, in("r5") f, options(nostack),
        );
    }
    result
}
