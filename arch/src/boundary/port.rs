// SPDX-License-Identifier: GPL-2.0-only

use perf_regs_core::Backend;
use perf_regs_uapi::{Abi, RegMask};

use crate::bindings::generated as c;

/// What a task has in place of a user frame.
pub const NO_REGS: c::perf_regs =
    c::perf_regs { abi: Abi::NONE.word(), regs: core::ptr::null_mut() };

/// How a backend finds its facts in the running kernel.
///
/// # Safety
///
/// [`Backend::Frame`] must have the size of `struct pt_regs`, and be valid with any bits in it, as
/// the one that `frame!` declares is.
pub unsafe trait Port: Backend + Sized {
    /// The backend for a sample at `regs`.
    ///
    /// # Safety
    ///
    /// If an extended register will be read, `regs` must be the frame that a PMU driver passed.
    /// Otherwise it may be null.
    unsafe fn at(regs: *const c::pt_regs) -> Self;

    /// The same, when only the registers in `wanted` will be read. A backend that must first fetch
    /// some of them does so here.
    ///
    /// # Safety
    ///
    /// As for [`Port::at`], but `regs` may not be null.
    #[inline(always)]
    unsafe fn reading(regs: *const c::pt_regs, _wanted: RegMask) -> Self {
        // SAFETY: The caller vouches for the frame.
        unsafe { Self::at(regs) }
    }

    /// `perf_reg_abi`.
    ///
    /// # Safety
    ///
    /// `task` must be alive, and not running on another CPU.
    unsafe fn task_abi(task: *mut c::task_struct) -> Abi;

    /// `perf_get_regs_user`: the current task's user frame, when the kernel was `interrupted`.
    fn user_regs(_interrupted: &Self::Frame) -> c::perf_regs {
        Self::saved_user_regs()
    }

    /// The current task's user frame as it stands on its stack, with its ABI word.
    fn saved_user_regs() -> c::perf_regs {
        // SAFETY: The current task is alive, and so is its stack.
        unsafe {
            let task = c::perf_regs_helper_current();
            let abi = Self::task_abi(task).word();
            c::perf_regs { abi, regs: c::perf_regs_helper_task_pt_regs(task) }
        }
    }

    /// Borrows a frame from C.
    ///
    /// # Safety
    ///
    /// `regs` must point to a frame that does not change while the reference lives. The frame of an
    /// interrupted context is one, since that context is stopped beneath us.
    unsafe fn frame<'a>(regs: *const c::pt_regs) -> &'a Self::Frame {
        // SAFETY: The caller vouches for the pointer, and the implementation for the type.
        unsafe { &*regs.cast() }
    }
}
