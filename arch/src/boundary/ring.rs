// SPDX-License-Identifier: GPL-2.0-only

use core::cell::Cell;

use perf_regs_core::dump::Ring;

use crate::bindings::{generated as c, layout};

/// The C compiler's offset of `addr`. That field is in a union without a name, and the name that
/// bindgen makes up for the union differs between sublevels of a kernel.
const ADDR: usize = layout::perf_output_handle::addr;

/// An output handle, part-way through a sample.
///
/// # Invariants
///
/// `addr` is 8-byte aligned and leads to `size` bytes of a ring's page; `size` is a multiple of 8
/// and not 0. The perf core keeps this between the fields of a sample, which are whole words.
#[repr(transparent)]
pub struct Handle(c::perf_output_handle);

impl Handle {
    /// # Safety
    ///
    /// `handle` must be between two fields of a sample, and not otherwise in use.
    pub unsafe fn from_raw<'a>(handle: *mut c::perf_output_handle) -> &'a mut Self {
        // SAFETY: `Self` is transparent, and the caller vouches for the rest.
        unsafe { &mut *handle.cast() }
    }

    fn position(&self) -> *mut Cell<u64> {
        // SAFETY: `addr` is a pointer within the handle. Its union's other member is for AUX areas.
        unsafe { (&raw const self.0).byte_add(ADDR).cast::<*mut Cell<u64>>().read() }
    }

    /// Moves on by whole words, which must be fewer than are left in the page.
    #[inline(always)]
    fn pass(&mut self, bytes: usize) {
        let position = self.position().wrapping_byte_add(bytes);
        // SAFETY: As in `position`.
        unsafe { (&raw mut self.0).byte_add(ADDR).cast::<*mut Cell<u64>>().write(position) };
        self.0.size -= bytes as core::ffi::c_ulong;
    }
}

impl Ring for Handle {
    #[inline(always)]
    fn page(&self) -> &[Cell<u64>] {
        // SAFETY: By the invariant. Cells claim nothing about the words that we do not touch.
        unsafe { core::slice::from_raw_parts(self.position(), self.0.size as usize / 8) }
    }

    #[inline(always)]
    fn leave(&mut self, words: usize) {
        let (size, left) = (self.0.size, (words * 8) as core::ffi::c_ulong);
        if left == 0 {
            // SAFETY: The handle is live. Reaching the page's end makes the core turn the page.
            unsafe { c::perf_output_skip(&raw mut self.0, size as _) };
        } else if let Some(written) = size.checked_sub(left) {
            self.pass(written as usize);
        }
    }

    #[inline(always)]
    fn advance(&mut self, words: usize) {
        let bytes = words * 8;
        if bytes < self.0.size as usize {
            self.pass(bytes);
        }
    }
}
