//! IBM Z.

use perf_regs_uapi::{RegMask, UserAbi, s390};

pub const ABI: &UserAbi = &s390::S390X_ABI;
pub const MASKS: &[RegMask] = &[ABI.registers.general];

#[cfg(freestanding)]
core::arch::global_asm!(
    ".globl _start",
    "_start:",
    "lgr %r2, %r15",
    "aghi %r15, -160",
    "brasl %r14, recorder_start"
);

/// # Safety
///
/// As the system call needs it.
#[inline]
pub unsafe fn syscall(number: u32, [a, b, c, d, e, f]: [usize; 6]) -> isize {
    use linux_raw_sys::general::{__NR_clone, __NR_mmap};

    let all = [a, b, c, d, e, f];
    let (a, b) = match number {
        // It takes its arguments from memory.
        __NR_mmap => (all.as_ptr().expose_provenance(), 0),
        // The stack comes before the flags.
        __NR_clone => (b, a),
        _ => (a, b),
    };
    let result;
    // SAFETY: The caller answers for the call, and these are the registers that it reads and
    // changes.
    unsafe {
        core::arch::asm!(
            "svc 0", in("r1") number as usize, inlateout("r2") a => result,
            in("r3") b, in("r4") c, in("r5") d, in("r6") e, in("r7") f, options(nostack),
        );
    }
    result
}
