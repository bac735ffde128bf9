// SPDX-License-Identifier: GPL-2.0-only

//! When a sample can have the task's vector registers, and what an event asks for.

use core::cell::Cell;
use core::ffi::{c_ulong, c_void};

use perf_regs_uapi::sample::field;
use perf_regs_uapi::vector::{Request, Selection};

use super::sample::{HAS_VECTORS, STANDS_IN};
use crate::bindings::generated as c;

/// The current task, stopped where the kernel is not at work on its vector unit.
///
/// Its registers are then either all in the CPU or all in memory, and a flag says which.
pub struct Stopped(());

impl Stopped {
    /// # Safety
    ///
    /// Either nothing is asked of the result but what the machine offers, or [`prepare`] has
    /// accepted the sample being written and interrupts stay off.
    pub unsafe fn new() -> Self {
        Self(())
    }

    /// Borrows the task's saved state. Null gives no bytes.
    ///
    /// # Safety
    ///
    /// `saved` must be null, or lead to `len` bytes of that state.
    pub unsafe fn bytes(&self, saved: *const c_void, len: usize) -> &[u8] {
        if saved.is_null() {
            &[]
        } else {
            // SAFETY: The caller vouches for the bytes, and nothing else runs for this task.
            unsafe { core::slice::from_raw_parts(saved.cast(), len) }
        }
    }
}

/// The arguments of a store: where it starts, and the bytes from one register to the next.
#[inline(always)]
pub fn room(to: &[Cell<u64>], words: usize) -> (*mut c_void, c_ulong) {
    (to.as_ptr().cast_mut().cast(), (words * size_of::<u64>()) as c_ulong)
}

/// Decides whether a sample at `regs` gets vector registers, and notes that in it.
///
/// It does if the event came straight from user mode. In the kernel, the unit may be in use or
/// half saved. A driver's copy of a frame, or one that stands in, is of another moment.
///
/// # Safety
///
/// `data` must be a sample that is being prepared, at the frame `regs`.
#[inline(always)]
pub unsafe fn prepare(data: *mut c::perf_sample_data, regs: *mut c::pt_regs) -> bool {
    // SAFETY: The flags are always set, and the helper only looks at the frame.
    unsafe {
        let is_certain =
            (*data).sample_flags & STANDS_IN == 0 && c::perf_regs_helper_is_own_user_frame(regs);
        (*data).sample_flags |= if is_certain { HAS_VECTORS } else { 0 };
        is_certain
    }
}

/// What `attr` asks for in the dump that is `field::REGS_USER` or `field::REGS_INTR`.
#[inline(always)]
pub fn request(attr: &c::perf_event_attr, dump: u64) -> Request {
    let (vectors, predicates) = match dump {
        field::REGS_USER => (attr.sample_simd_vec_reg_user, attr.sample_simd_pred_reg_user),
        _ => (attr.sample_simd_vec_reg_intr, attr.sample_simd_pred_reg_intr),
    };
    Request {
        vectors: Selection::new(vectors, attr.sample_simd_vec_reg_qwords),
        predicates: Selection::new(predicates.into(), attr.sample_simd_pred_reg_qwords),
    }
}
