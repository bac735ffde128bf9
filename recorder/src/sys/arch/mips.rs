//! MIPS, of either width.

use perf_regs_uapi::{RegMask, UserAbi, mips};

pub const ABI: &UserAbi = if cfg!(target_arch = "mips") { &mips::O32_ABI } else { &mips::N64_ABI };
/// A stock kernel warns, and taints itself, when it samples k0 or k1.
pub const MASKS: &[RegMask] = &[ABI.registers.general.without(mips::KERNEL_ONLY)];

// o32 needs room for four arguments.
#[cfg(all(freestanding, target_arch = "mips"))]
core::arch::global_asm!(
    ".globl _start",
    "_start:",
    "move $4, $sp",
    "addiu $sp, $sp, -16",
    "jal recorder_start"
);
#[cfg(all(freestanding, target_arch = "mips64"))]
core::arch::global_asm!(".globl _start", "_start:", "move $4, $sp", "jal recorder_start");

/// o32 has the fifth and the sixth argument on the stack, and n64 in `$8` and `$9`.
#[cfg(target_arch = "mips")]
macro_rules! call {
    () => {
        "addiu $sp, $sp, -32; sw $8, 16($sp); sw $9, 20($sp); syscall; addiu $sp, $sp, 32"
    };
}

#[cfg(target_arch = "mips64")]
macro_rules! call {
    () => {
        "syscall"
    };
}

/// # Safety
///
/// As the system call needs it.
#[inline(never)]
pub unsafe fn syscall(number: u32, [a, b, c, d, e, f]: [usize; 6]) -> isize {
    let (result, has_failed): (isize, usize);
    // SAFETY: The caller answers for the call, and these are the registers that it reads and
    // changes. It changes hi and lo too, which hold nothing across a call of this function.
    unsafe {
        core::arch::asm!(
            call!(), inlateout("$2") number as isize => result,
            in("$4") a, in("$5") b, in("$6") c, inlateout("$7") d => has_failed,
            inlateout("$8") e => _, inlateout("$9") f => _, lateout("$3") _, lateout("$10") _,
            lateout("$11") _, lateout("$12") _, lateout("$13") _, lateout("$14") _, lateout("$15") _,
            lateout("$24") _, lateout("$25") _,
        );
    }
    if has_failed == 0 { result } else { -result }
}
