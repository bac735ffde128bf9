//! AArch64.

use perf_regs_uapi::{RegMask, UserAbi, arm64};

pub const ABI: &UserAbi = &arm64::AARCH64_ABI;
/// Frames that hold SVE registers need vg, which not every event can give.
pub const MASKS: &[RegMask] =
    &[ABI.registers.general.union(ABI.registers.extended), ABI.registers.general];

#[cfg(freestanding)]
core::arch::global_asm!(".globl _start", "_start:", "mov x0, sp", "bl recorder_start");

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
            "svc 0", in("x8") number as usize, inlateout("x0") a => result,
            in("x1") b, in("x2") c, in("x3") d, in("x4") e, in("x5") f, options(nostack),
        );
    }
    result
}
