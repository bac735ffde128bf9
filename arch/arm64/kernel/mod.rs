// SPDX-License-Identifier: GPL-2.0-only

//! What the arm64 backend reads of the running kernel.

#[cfg(kernel_vectors)]
mod vectors;

use perf_regs_uapi::RegMask;

#[cfg(kernel_vectors)]
pub use self::vectors::NativeUnit;
use super::{Arm64, Sve};
use crate::bindings::generated as c;
use crate::boundary::Port;

/// This kernel's backend.
pub type Native = Arm64<Cpu>;

/// The CPU that the sample is taken on.
pub struct Cpu;

impl Sve for Cpu {
    fn supported(&self) -> bool {
        // SAFETY: The helper has no precondition.
        unsafe { c::perf_regs_helper_system_supports_sve() }
    }

    fn vector_bytes(&self) -> u32 {
        // SAFETY: The helper has no precondition.
        unsafe { c::perf_regs_helper_current_sve_vl() }
    }
}

// SAFETY: Its frame comes from `frame!`.
unsafe impl Port for Native {
    unsafe fn at(_regs: *const c::pt_regs, _wanted: RegMask) -> Self {
        Arm64(Cpu)
    }
}
