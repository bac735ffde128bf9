// SPDX-License-Identifier: GPL-2.0-only

//! The MIPS backends need nothing of the running kernel.

use perf_regs_uapi::RegMask;

#[cfg(target_arch = "mips")]
pub use super::bits32::Mips as Native;
#[cfg(target_arch = "mips64")]
pub use super::bits64::Mips as Native;
use crate::bindings::generated as c;
use crate::boundary::Port;

// SAFETY: Its frame comes from `frame!`.
unsafe impl Port for Native {
    unsafe fn at(_regs: *const c::pt_regs, _wanted: RegMask) -> Self {
        Self
    }
}
