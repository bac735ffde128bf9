// SPDX-License-Identifier: GPL-2.0-only

use core::cell::Cell;

use perf_regs_uapi::RegMask;

use crate::arm64::vectors::{Fpsimd, Loaded, NEON_BYTES, Saved, Store, Vectors};
use crate::bindings::generated as c;
use crate::boundary::vectors::{Stopped, room};

/// This kernel's vector unit.
pub type NativeUnit = Vectors<Stopped>;

impl From<Stopped> for NativeUnit {
    fn from(task: Stopped) -> Self {
        Self(task)
    }
}

impl Fpsimd for Stopped {
    fn is_present(&self) -> bool {
        // SAFETY: The helper has no precondition.
        unsafe { c::perf_regs_helper_has_fpsimd() }
    }

    fn longest(&self) -> usize {
        // SAFETY: The helper has no precondition.
        unsafe { c::perf_regs_helper_longest_vl() as usize }
    }

    #[inline(always)]
    fn is_loaded(&self) -> bool {
        // SAFETY: The helper has no precondition.
        unsafe { c::perf_regs_helper_fpsimd_is_loaded() }
    }

    fn loaded(&self) -> Loaded {
        // SAFETY: Both helpers look at the CPU only if it has what they ask about.
        match unsafe { (c::perf_regs_helper_loaded_vl(), c::perf_regs_helper_has_ffr()) } {
            (0, _) => Loaded::Neon,
            (length, has_ffr) => Loaded::Sve { length: length as usize, has_ffr },
        }
    }

    fn saved(&self) -> Saved<'_> {
        // SAFETY: The task is stopped, so its saved state stays as it is. That has 32 vectors, and
        // with SVE 17 predicates too, of the length that the task has in its present mode.
        unsafe {
            let (state, length) =
                (c::perf_regs_helper_saved_sve(), c::perf_regs_helper_current_sve_vl() as usize);
            if state.is_null() {
                return Saved::Neon(self.bytes(c::perf_regs_helper_saved_neon(), 32 * NEON_BYTES));
            }
            Saved::Sve { state: self.bytes(state, 32 * length + 17 * (length / 8)), length }
        }
    }

    #[inline(always)]
    fn store(&self, store: Store, mask: RegMask, to: &[Cell<u64>], words: usize) {
        let (mask, (to, stride)) = (mask.bits() as u32, room(to, words));
        // SAFETY: The CPU has these registers, and `to` has room for them, as `Unit::store` says.
        unsafe {
            match store {
                Store::V => c::perf_regs_helper_store_v(mask, to, stride),
                Store::Z => c::perf_regs_helper_store_z(mask, to, stride),
                Store::P => c::perf_regs_helper_store_p(mask, to, stride),
            }
        }
    }
}
