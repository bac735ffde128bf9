// SPDX-License-Identifier: GPL-2.0-only

use perf_regs_core::Backend;
use perf_regs_uapi::Abi;

use super::c;
use crate::mips::Task;
#[cfg(target_arch = "mips")]
pub use crate::mips::bits32::Mips as Native;
#[cfg(target_arch = "mips64")]
pub use crate::mips::bits64::Mips as Native;

pub(super) unsafe fn backend(_regs: *const c::pt_regs) -> Native {
    Native
}

#[cfg(target_arch = "mips")]
pub(super) unsafe fn abi(_task: *mut c::task_struct) -> Abi {
    Native::abi(Task { narrow_registers: true })
}

#[cfg(target_arch = "mips64")]
pub(super) unsafe fn abi(task: *mut c::task_struct) -> Abi {
    use crate::bindings::layout::task::{FLAGS, NARROW_REGISTERS, THREAD_INFO};

    // SAFETY: The caller passes a live task, which has its flags there. Other CPUs may set others.
    let flags = unsafe {
        let thread_info = task.byte_add(THREAD_INFO).cast::<*const usize>().read();
        thread_info.byte_add(FLAGS).read_volatile()
    };
    Native::abi(Task { narrow_registers: flags & NARROW_REGISTERS != 0 })
}

pub(super) fn user_regs(_interrupted: &super::Frame) -> c::perf_regs {
    super::task_user_regs()
}
