// SPDX-License-Identifier: GPL-2.0-only

//! What the MIPS backends read of the running kernel.

use perf_regs_core::Backend;
use perf_regs_uapi::Abi;

use super::Task;
#[cfg(target_arch = "mips")]
pub use super::bits32::Mips as Native;
#[cfg(target_arch = "mips64")]
pub use super::bits64::Mips as Native;
use crate::bindings::generated as c;
use crate::boundary::Port;

// SAFETY: Its frame comes from `frame!`.
unsafe impl Port for Native {
    unsafe fn at(_regs: *const c::pt_regs) -> Self {
        Self
    }

    #[cfg(target_arch = "mips")]
    unsafe fn task_abi(_task: *mut c::task_struct) -> Abi {
        Self::abi(Task { narrow_registers: true })
    }

    #[cfg(target_arch = "mips64")]
    unsafe fn task_abi(task: *mut c::task_struct) -> Abi {
        use crate::bindings::layout::task::{FLAGS, NARROW_REGISTERS, THREAD_INFO};

        // SAFETY: The caller passes a live task, which has its flags there. Other CPUs may set others.
        let flags = unsafe {
            let thread_info = task.byte_add(THREAD_INFO).cast::<*const usize>().read();
            thread_info.byte_add(FLAGS).read_volatile()
        };
        Self::abi(Task { narrow_registers: flags & NARROW_REGISTERS != 0 })
    }
}
