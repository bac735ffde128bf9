// SPDX-License-Identifier: GPL-2.0-only

use perf_regs_core::Backend;
use perf_regs_uapi::Abi;

use super::c;
use crate::arm64::{Arm64, Sve, Task};
use crate::bindings::layout::task as layout;

/// This kernel's backend.
pub type Native = Arm64<Cpu>;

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

pub(super) unsafe fn backend(_regs: *const c::pt_regs) -> Native {
    Arm64(Cpu)
}

pub(super) unsafe fn abi(task: *mut c::task_struct) -> Abi {
    // SAFETY: The caller passes a live task, which has its flags there. Other CPUs may set others.
    let flags = unsafe { task.byte_add(layout::FLAGS).cast::<usize>().read_volatile() };
    Native::abi(Task { compat: flags & layout::COMPAT != 0 })
}

pub(super) fn user_regs(_interrupted: &super::Frame) -> c::perf_regs {
    super::task_user_regs()
}
