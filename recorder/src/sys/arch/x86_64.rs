//! x86-64.

use perf_regs_uapi::{RegMask, UserAbi, x86};

pub const ABI: &UserAbi = &x86::X86_64_ABI;
pub const MASKS: &[RegMask] = &[ABI.registers.general];

#[cfg(freestanding)]
core::arch::global_asm!(".globl _start", "_start:", "mov rdi, rsp", "call recorder_start");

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
            "syscall", inlateout("rax") number as isize => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
            lateout("rcx") _, lateout("r11") _, options(nostack),
        );
    }
    result
}
