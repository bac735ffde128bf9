// SPDX-License-Identifier: GPL-2.0-only

//! What the s390 backend reads of the running kernel.

use perf_regs_core::Backend;
use perf_regs_uapi::s390::FLOATING_POINT;
use perf_regs_uapi::{Abi, RegMask};

pub use super::S390 as Native;
use super::Task;
use crate::bindings::generated as c;
use crate::bindings::layout::task as layout;
use crate::boundary::Port;

// SAFETY: Its frame comes from `frame!`.
unsafe impl Port for Native {
    unsafe fn at(_regs: *const c::pt_regs) -> Self {
        Self { floating_point: [0; 16] }
    }

    #[inline(always)]
    unsafe fn reading(regs: *const c::pt_regs, wanted: RegMask) -> Self {
        // SAFETY: The caller vouches for the frame, and the helper writes at most 16 words.
        unsafe {
            let mut backend = Self::at(regs);
            if !(wanted & FLOATING_POINT).is_empty() && Self::frame(regs).is_user() {
                c::perf_regs_helper_user_fprs(backend.floating_point.as_mut_ptr());
            }
            backend
        }
    }

    unsafe fn task_abi(task: *mut c::task_struct) -> Abi {
        // SAFETY: The caller passes a live task, which has its flags there. Other CPUs may set others.
        let flags = unsafe { task.byte_add(layout::FLAGS).cast::<usize>().read_volatile() };
        Self::abi(Task { compat: flags & layout::COMPAT != 0 })
    }
}
