//! What differs between CPUs. Each module has:
//!
//! - `syscall`, which gives an error as its negated number;
//! - `_start`, which calls `recorder_start` with the first stack pointer;
//! - `ABI`, which is the kernel's own;
//! - `MASKS`, the sets of registers to ask for, best first.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "x86", path = "i386.rs")]
#[cfg_attr(target_arch = "aarch64", path = "arm64.rs")]
#[cfg_attr(target_arch = "arm", path = "arm.rs")]
#[cfg_attr(any(target_arch = "mips", target_arch = "mips64"), path = "mips.rs")]
#[cfg_attr(target_arch = "riscv64", path = "riscv.rs")]
#[cfg_attr(target_arch = "powerpc64", path = "powerpc.rs")]
#[cfg_attr(target_arch = "s390x", path = "s390.rs")]
mod own;

pub use own::*;
