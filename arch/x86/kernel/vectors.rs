// SPDX-License-Identifier: GPL-2.0-only

use core::cell::Cell;

use crate::bindings::generated as c;
use crate::boundary::vectors::{Stopped, room};
use crate::x86::vectors::{Fpu, Vectors, Width};

/// This kernel's vector unit.
pub type NativeUnit = Vectors<Stopped>;

impl From<Stopped> for NativeUnit {
    fn from(task: Stopped) -> Self {
        Self(task)
    }
}

impl Fpu for Stopped {
    fn has_avx(&self) -> bool {
        // SAFETY: The helper has no precondition.
        unsafe { c::perf_regs_helper_has_avx() }
    }

    #[inline(always)]
    fn is_loaded(&self) -> bool {
        // SAFETY: The helper has no precondition.
        unsafe { c::perf_regs_helper_fpu_is_loaded() }
    }

    fn saved(&self, width: Width) -> &[u8] {
        // SAFETY: The task is stopped, so its saved state stays as it is. Each part has 16 bytes of
        // 16 registers.
        unsafe { self.bytes(c::perf_regs_helper_saved_vectors(width == Width::Ymm), 16 * 16) }
    }

    #[inline(always)]
    fn store(&self, width: Width, to: &[Cell<u64>]) {
        let Some((to, _)) = to.get(..16 * width as usize).map(|to| room(to, 0)) else { return };
        // SAFETY: `to` has room for all 16, and only a CPU with AVX offers YMM.
        unsafe {
            match width {
                Width::Xmm => c::perf_regs_helper_store_xmm(to),
                Width::Ymm => c::perf_regs_helper_store_ymm(to),
            }
        }
    }
}
