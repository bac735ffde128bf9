// SPDX-License-Identifier: GPL-2.0-only

//! What the RISC-V backend reads of the running kernel.

#[cfg(kernel_vectors)]
mod vectors;

use perf_regs_uapi::RegMask;

#[cfg(kernel_vectors)]
pub use self::vectors::NativeUnit;
pub use super::Riscv as Native;
use crate::bindings::generated as c;
use crate::boundary::Port;

// SAFETY: Its frame comes from `frame!`.
unsafe impl Port for Native {
    unsafe fn at(_regs: *const c::pt_regs, _wanted: RegMask) -> Self {
        Self
    }
}
