// SPDX-License-Identifier: GPL-2.0-only

use perf_regs_core::Backend;
use perf_regs_core::skid::Record;
use perf_regs_uapi::{Abi, RegMask};

use crate::bindings::generated as c;
use crate::bindings::layout::{COMPAT_FLAG, task};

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
    /// The backend for a sample at `regs`, of which the registers in `wanted` will be read. A
    /// backend that must first fetch some of them does so here.
    ///
    /// # Safety
    ///
    /// `regs` must be a stopped frame, or null if nothing is wanted. If an extended register is, it
    /// must be the frame that a PMU driver passed.
    unsafe fn at(regs: *const c::pt_regs, wanted: RegMask) -> Self;

    /// `perf_reg_abi`. By default it follows the `COMPAT_FLAG` of the architecture's `layout.c`.
    ///
    /// # Safety
    ///
    /// `task` must be alive, and not running on another CPU.
    #[inline(always)]
    #[allow(clippy::bad_bit_mask, reason = "the flag is 0 on some architectures")]
    unsafe fn task_abi(task: *mut c::task_struct) -> Abi {
        // SAFETY: The caller vouches for the task.
        let compat = COMPAT_FLAG != 0 && unsafe { thread_flags(task) } & COMPAT_FLAG != 0;
        perf_regs_core::task_abi(usize::BITS, compat)
    }

    /// The current task's user frame, given that it is `saved` there and that the kernel was
    /// `interrupted`: that one, a copy of what can be trusted of it, or null.
    ///
    /// # Safety
    ///
    /// `saved` must be what `task_pt_regs` says of the current task.
    #[inline(always)]
    unsafe fn user_frame(saved: *mut c::pt_regs, _interrupted: &Self::Frame) -> *mut c::pt_regs {
        saved
    }

    /// What the PMU recorded, if the perf core would take `IP` from there and not from
    /// `interrupted`.
    ///
    /// # Safety
    ///
    /// `interrupted` must be the frame of the interrupt that we are in.
    #[inline(always)]
    unsafe fn record(_interrupted: *mut c::pt_regs) -> Option<Record> {
        None
    }

    /// A frame with the state of `user`, for which the perf core consults no such record. If the
    /// sample's record is `kept`, that is the frame of its interrupt.
    ///
    /// # Safety
    ///
    /// `user` must be a stopped frame. The result lasts while interrupts stay off.
    #[inline(always)]
    unsafe fn stand_in(user: *mut c::pt_regs, _kept: Option<&Self::Frame>) -> *mut c::pt_regs {
        user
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

/// `perf_get_regs_user`: the current task's user frame and its ABI word.
#[inline(always)]
pub fn user_regs<P: Port>(interrupted: &P::Frame) -> c::perf_regs {
    // SAFETY: The current task is alive, and so is its stack.
    unsafe {
        let task = c::perf_regs_helper_current();
        let regs = P::user_frame(c::perf_regs_helper_task_pt_regs(task), interrupted);
        // On PowerPC, a task that the kernel started has no frame before its first `exec`.
        if regs.is_null() { NO_REGS } else { c::perf_regs { abi: P::task_abi(task).word(), regs } }
    }
}

/// The lowest address of a task's kernel stack.
///
/// # Safety
///
/// `task` must be alive.
#[inline(always)]
pub unsafe fn stack_of(task: *mut c::task_struct) -> *const u8 {
    // SAFETY: The caller vouches for the task, and the kernel's compiler for the offset.
    unsafe { task.byte_add(task::STACK).cast::<*const u8>().read() }
}

/// # Safety
///
/// `task` must be alive.
#[inline(always)]
unsafe fn thread_flags(task: *mut c::task_struct) -> usize {
    // SAFETY: `thread_info` starts the task or its stack. Other CPUs may set other flags meanwhile.
    unsafe {
        let info =
            if task::HAS_THREAD_INFO != 0 { task.cast_const().cast() } else { stack_of(task) };
        info.add(task::FLAGS).cast::<usize>().read_volatile()
    }
}
