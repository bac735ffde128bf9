// SPDX-License-Identifier: GPL-2.0-only

use core::cell::Cell;

use perf_regs_uapi::RegMask;

use crate::bindings::generated as c;
use crate::boundary::vectors::{Stopped, room};
use crate::riscv::vectors::{VectorState, Vectors};

/// This kernel's vector unit.
pub type NativeUnit = Vectors<Stopped>;

impl From<Stopped> for NativeUnit {
    fn from(task: Stopped) -> Self {
        Self(task)
    }
}

impl VectorState for Stopped {
    fn length(&self) -> usize {
        // SAFETY: The helper has no precondition.
        unsafe { c::perf_regs_helper_vector_length() as usize }
    }

    fn is_used(&self) -> bool {
        // SAFETY: The task has a user frame.
        unsafe { c::perf_regs_helper_vectors_are_used() }
    }

    fn saved(&self) -> Option<&[u8]> {
        // SAFETY: The task is stopped, so its 32 saved registers stay as they are.
        let saved = unsafe { self.bytes(c::perf_regs_helper_saved_vectors(), 32 * self.length()) };
        Some(saved).filter(|saved| !saved.is_empty())
    }

    #[inline(always)]
    fn store(&self, mask: RegMask, to: &[Cell<u64>], words: usize) {
        let (to, stride) = room(to, words);
        // SAFETY: The CPU has these registers, and `to` has room for them, as `Unit::store` says.
        unsafe { c::perf_regs_helper_store_vectors(mask.bits(), to, stride) }
    }
}
