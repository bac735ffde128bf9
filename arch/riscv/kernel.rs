// SPDX-License-Identifier: GPL-2.0-only

//! The RISC-V backend needs nothing of the running kernel.

use perf_regs_uapi::RegMask;

pub use super::Riscv as Native;
use crate::bindings::generated as c;
use crate::boundary::Port;

// SAFETY: Its frame comes from `frame!`.
unsafe impl Port for Native {
    unsafe fn at(_regs: *const c::pt_regs, _wanted: RegMask) -> Self {
        Self
    }
}
