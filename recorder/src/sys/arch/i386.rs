//! 32-bit x86.

use perf_regs_uapi::{RegMask, UserAbi, x86};

pub const ABI: &UserAbi = &x86::I386_ABI;
pub const MASKS: &[RegMask] = &[ABI.registers.general];

#[cfg(freestanding)]
core::arch::global_asm!(
    ".globl _start",
    "_start:",
    "mov eax, esp",
    "sub esp, 12",
    "push eax",
    "call recorder_start"
);

/// # Safety
///
/// As the system call needs it.
#[inline]
pub unsafe fn syscall(number: u32, [a, b, c, d, e, f]: [usize; 6]) -> isize {
    // The compiler keeps esi and ebp for itself, so their values go through memory.
    let rest = [d, f, number as usize];
    let result;
    // SAFETY: The caller answers for the call, and these are the registers that it reads and
    // changes.
    unsafe {
        core::arch::asm!(
            "push esi", "push ebp", "mov esi, [eax]", "mov ebp, [eax + 4]", "mov eax, [eax + 8]",
            "int 0x80", "pop ebp", "pop esi",
            inlateout("eax") &rest => result, in("ebx") a, in("ecx") b, in("edx") c, in("edi") e,
        );
    }
    result
}
