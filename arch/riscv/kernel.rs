// SPDX-License-Identifier: GPL-2.0-only

//! What the RISC-V backend reads of the running kernel.

use perf_regs_core::Backend;
use perf_regs_uapi::Abi;

pub use super::Riscv as Native;
use super::Task;
use crate::bindings::generated as c;
use crate::bindings::layout::task as layout;
use crate::boundary::Port;

// SAFETY: Its frame comes from `frame!`.
unsafe impl Port for Native {
    unsafe fn at(_regs: *const c::pt_regs) -> Self {
        Self
    }

    unsafe fn task_abi(task: *mut c::task_struct) -> Abi {
        // SAFETY: The caller passes a live task, which has its flags there. Other CPUs may set others.
        let flags = unsafe { task.byte_add(layout::FLAGS).cast::<usize>().read_volatile() };
        Self::abi(Task { compat: flags & layout::COMPAT != 0 })
    }
}
