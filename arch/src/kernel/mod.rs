// SPDX-License-Identifier: GPL-2.0-only

//! The kernel boundary: the symbols that C calls, and safe wrappers around the helpers in C.

mod checks;
mod exports;
#[cfg(kernel_lbr)]
mod lbr;
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
mod pebs;
mod ring;
mod sample;
pub mod skid;

// Each architecture's module gives the same few names: `Native`, `backend`, `abi` and `user_regs`.
#[cfg_attr(target_arch = "aarch64", path = "arm64.rs")]
#[cfg_attr(any(target_arch = "mips", target_arch = "mips64"), path = "mips.rs")]
#[cfg_attr(any(target_arch = "x86", target_arch = "x86_64"), path = "x86.rs")]
mod native;

use perf_regs_core::Backend;

pub use crate::bindings::generated as c;
pub use native::Native;

/// This kernel's `struct pt_regs`.
pub type Frame = <Native as Backend>::Frame;

/// Borrows a frame from C.
///
/// # Safety
///
/// `regs` must point to a frame that does not change while the reference lives. The frame of an
/// interrupted context is one, since that context is stopped beneath us.
unsafe fn frame<'a>(regs: *const c::pt_regs) -> &'a Frame {
    // SAFETY: `frame!` checks that the two types have one size, and any bits are a valid `Frame`.
    unsafe { &*regs.cast() }
}

/// The current task's user frame as it stands on its stack, with its ABI word.
fn task_user_regs() -> c::perf_regs {
    // SAFETY: The current task is alive, and so is its stack.
    unsafe {
        let task = c::perf_regs_helper_current();
        c::perf_regs { abi: native::abi(task).word(), regs: c::perf_regs_helper_task_pt_regs(task) }
    }
}

/// What a task has in place of a user frame.
const NO_REGS: c::perf_regs =
    c::perf_regs { abi: perf_regs_uapi::Abi::NONE.word(), regs: core::ptr::null_mut() };
