// SPDX-License-Identifier: GPL-2.0-only

//! Edits a sample that a PMU driver has begun, and the perf core has yet to prepare.
//!
//! The core fills in every field that `sample_flags` does not mark as done. Whoever marks a field
//! also accounts for its size.

use perf_regs_core::Backend;
use perf_regs_core::skid::Cleaned;
use perf_regs_uapi::sample::field;
use perf_regs_uapi::{Abi, RegMask};

use super::port::NO_REGS;
use crate::bindings::generated as c;

/// In `sample_flags`, far above the core's own bits: `REGS_INTR` is all zeros, whatever its frame.
pub const BLANK_INTR: u64 = 1 << 63;
/// With [`BLANK_INTR`]: except for the pc, which is the sample's `IP`.
pub const PC_IS_IP: u64 = 1 << 62;
/// The sample's frame stands in for that of its interrupt.
#[cfg(kernel_vectors)]
pub const STANDS_IN: u64 = 1 << 61;
/// The sample's blocks of vector registers have values.
pub const HAS_VECTORS: u64 = 1 << 60;

/// The pc for a blank `REGS_INTR`; `None` if the dump is to be written as usual.
///
/// # Safety
///
/// `data` must be a prepared sample.
#[inline(always)]
pub unsafe fn blank_pc(data: *const c::perf_sample_data) -> Option<u64> {
    // SAFETY: The flags are always set, and `PC_IS_IP` only together with `ip`.
    unsafe {
        let flags = (*data).sample_flags;
        (flags & BLANK_INTR != 0).then(|| if flags & PC_IS_IP != 0 { (*data).ip } else { 0 })
    }
}

/// # Invariants
///
/// `data` is valid for reads of the fields that its `sample_flags` mark, and for writes of all.
/// The rest is uninitialised, so it stays a raw pointer. Interrupts are off, so this CPU's
/// stand-ins are ours.
pub struct Sample<'a> {
    attr: &'a c::perf_event_attr,
    data: *mut c::perf_sample_data,
}

impl<'a> Sample<'a> {
    /// # Safety
    ///
    /// `data` must be an unprepared sample of the event with `attr`, and of no other. Interrupts
    /// must be off.
    pub unsafe fn new(attr: &'a c::perf_event_attr, data: *mut c::perf_sample_data) -> Self {
        Self { attr, data }
    }

    /// Whether `field` is filled in.
    pub fn has(&self, field: u64) -> bool {
        // SAFETY: By the invariant.
        unsafe { (*self.data).sample_flags & field != 0 }
    }

    /// Takes back a call chain and registers that a driver filled in early, as PEBS and IBS do.
    pub fn forget_frames(&mut self) {
        let data = self.data;
        // SAFETY: By the invariant: each field is read only if its flag is set.
        unsafe {
            if self.has(field::CALLCHAIN) {
                self.resize(field::CALLCHAIN, -chain_words((*data).callchain));
            }
            if self.has(field::REGS_USER) {
                let words = dump_words((*data).regs_user, self.attr.sample_regs_user);
                self.resize(field::REGS_USER, -words);
            }
            if self.has(field::REGS_INTR) {
                let words = dump_words((*data).regs_intr, self.attr.sample_regs_intr);
                self.resize(field::REGS_INTR, -words);
            }
            (*data).sample_flags &= !(field::CALLCHAIN | field::REGS_USER | field::REGS_INTR);
            #[cfg(kernel_vectors)]
            {
                (*data).sample_flags |= STANDS_IN;
            }
        }
    }

    /// Zeroes the data address, and has the core work out anew what follows from addresses.
    pub fn forget_addresses(&mut self) {
        // SAFETY: By the invariant.
        unsafe {
            (*self.data).addr = 0;
            (*self.data).sample_flags |= field::ADDR;
            (*self.data).sample_flags &=
                !(field::PHYS_ADDR | field::DATA_PAGE_SIZE | field::CODE_PAGE_SIZE);
        }
    }

    /// Empties a branch stack that may have a kernel address. Other events share the driver's
    /// entries, so they cannot be edited.
    pub fn drop_kernel_branches<B: Backend>(&mut self) {
        // SAFETY: By the invariant: the pointer is followed only if its flag is set.
        unsafe {
            if self.has(field::BRANCH_STACK)
                && (!B::SPLITS_ADDRESSES || has_kernel_branch((*self.data).br_stack))
            {
                c::perf_regs_helper_drop_branches(self.data);
            }
        }
    }

    /// Sets `IP`, in place of the frame's pc.
    pub fn set_ip(&mut self, ip: u64) {
        // SAFETY: By the invariant.
        unsafe {
            (*self.data).ip = ip;
            (*self.data).sample_flags |= field::IP | PC_IS_IP;
        }
    }

    /// `REGS_INTR` must not be filled in yet.
    pub fn set_ip_and_intr(&mut self, cleaned: Cleaned) {
        let data = self.data;
        let mut intr = NO_REGS;
        if let Some(ip) = cleaned.ip {
            self.set_ip(ip);
        }
        // SAFETY: By the invariant.
        unsafe {
            if cleaned.intr_abi != Abi::NONE {
                // The core sizes a dump by whether it has a frame. This one is never read.
                let regs = c::perf_regs_helper_spare_frame();
                intr = c::perf_regs { abi: cleaned.intr_abi.word(), regs };
                (*data).sample_flags |= BLANK_INTR;
            }
            (*data).regs_intr = intr;
        }
        self.mark(field::REGS_INTR, dump_words(intr, self.attr.sample_regs_intr));
    }

    /// Sets `REGS_USER`, which must not be filled in yet. `STACK_USER` follows from it.
    pub fn set_user_regs(&mut self, user: c::perf_regs) {
        // SAFETY: By the invariant.
        unsafe { (*self.data).regs_user = user };
        self.mark(field::REGS_USER, dump_words(user, self.attr.sample_regs_user));
    }

    /// Sets the call chain, which must not be filled in yet. `None` gives an empty one.
    ///
    /// # Safety
    ///
    /// `chain` must stay as it is until the sample is written.
    pub unsafe fn set_chain(&mut self, chain: Option<*mut c::perf_callchain_entry>) {
        // SAFETY: By the invariant, and the caller vouches for `chain`.
        unsafe {
            let chain = chain.unwrap_or_else(|| c::perf_regs_helper_empty_chain());
            (*self.data).callchain = chain;
            self.mark(field::CALLCHAIN, chain_words(chain));
        }
    }

    /// Marks `field` as filled in, with so many words.
    fn mark(&mut self, field: u64, words: i32) {
        // SAFETY: By the invariant.
        unsafe { (*self.data).sample_flags |= field };
        self.resize(field, words);
    }

    /// Accounts for `words` more of `field`, if the event records it.
    fn resize(&mut self, field: u64, words: i32) {
        if self.attr.sample_type & field != 0 {
            // SAFETY: By the invariant.
            unsafe { c::perf_regs_helper_resize_sample(self.data, words * 8) };
        }
    }
}

fn dump_words(dump: c::perf_regs, mask: u64) -> i32 {
    1 + if dump.regs.is_null() { 0 } else { RegMask::from_bits(mask).len() as i32 }
}

/// # Safety
///
/// `chain` must point to a call chain.
unsafe fn chain_words(chain: *const c::perf_callchain_entry) -> i32 {
    // SAFETY: The caller vouches for it.
    1 + unsafe { (*chain).nr } as i32
}

/// # Safety
///
/// `stack` must point to a branch stack and its entries.
unsafe fn has_kernel_branch(stack: *const c::perf_branch_stack) -> bool {
    // SAFETY: The caller vouches for `nr` entries. The helper has no precondition.
    let (entries, user_end) = unsafe {
        let first = (&raw const (*stack).entries).cast::<c::perf_branch_entry>();
        (
            core::slice::from_raw_parts(first, (*stack).nr as usize),
            c::perf_regs_helper_task_size_max(),
        )
    };
    entries.iter().any(|entry| entry.from >= user_end || entry.to >= user_end)
}
