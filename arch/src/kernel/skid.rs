// SPDX-License-Identifier: GPL-2.0-only

//! Applies the skid policy to a sample that the perf core has yet to prepare.
//!
//! The core fills in every field that `sample_flags` does not mark as done, from the frame that it
//! is given. No one frame would give a clean sample, so it gets the user frame, and `IP` and
//! `REGS_INTR` are filled in here.

use perf_regs_core::Backend;
use perf_regs_core::skid::{self, Mode, Origin};
use perf_regs_uapi::sample::field;
use perf_regs_uapi::{Abi, RegMask};

use super::{Frame, NO_REGS, Native, c, native};

/// In `sample_flags`, far above the core's own bits: `REGS_INTR` is all zeros, whatever its frame.
pub(super) const BLANK_INTR: u64 = 1 << 63;
/// With [`BLANK_INTR`]: except for the pc, which is the sample's `IP`.
pub(super) const PC_IS_IP: u64 = 1 << 62;

/// Stands in where there is no user frame, so that `misc` says user mode and BPF sees only zeros.
static BLANK_FRAME: Frame = Native::BLANK_USER_FRAME;

/// The pc for a blank `REGS_INTR`; `None` if the dump is to be written as usual.
///
/// # Safety
///
/// `data` must be a prepared sample.
#[inline(always)]
pub(super) unsafe fn blank_pc(data: *const c::perf_sample_data) -> Option<u64> {
    // SAFETY: The flags are always set, and `PC_IS_IP` only together with `ip`.
    unsafe {
        let flags = (*data).sample_flags;
        (flags & BLANK_INTR != 0).then(|| if flags & PC_IS_IP != 0 { (*data).ip } else { 0 })
    }
}

/// Cleans `data`, and returns the frame from which the core is to fill in the rest.
///
/// # Safety
///
/// `data` must be the sample of an overflow of the current task, as its PMU driver left it.
pub(super) unsafe fn clean(
    attr: &c::perf_event_attr,
    data: *mut c::perf_sample_data,
    interrupted: &Frame,
) -> *mut c::pt_regs {
    let (origin, user) = look_around(interrupted);
    // SAFETY: The helper has no precondition.
    let mode = if unsafe { c::perf_regs_helper_skid_zero() } { Mode::Zero } else { Mode::Vdso };
    // SAFETY: The caller vouches for `data`.
    unsafe { clean_from(attr, data, mode, origin, user) }
}

/// The same, for a given origin and user frame. The in-kernel tests come in here with those that
/// QEMU cannot produce.
///
/// # Safety
///
/// `data` must be a sample that its PMU driver has filled in, and the core has not yet prepared.
pub unsafe fn clean_from(
    attr: &c::perf_event_attr,
    data: *mut c::perf_sample_data,
    mode: Mode,
    origin: Origin,
    user: Option<*mut c::pt_regs>,
) -> *mut c::pt_regs {
    let mut sample = Sample { attr, data };
    sample.drop_kernel_addresses();
    sample.set_ip_and_intr(skid::clean(mode, origin));
    user.unwrap_or_else(|| {
        sample.set_no_user_state();
        blank_frame()
    })
}

/// What was interrupted, and its user frame if it has a whole one.
fn look_around(interrupted: &Frame) -> (Origin, Option<*mut c::pt_regs>) {
    // SAFETY: The helpers only look at the current task. The vDSO's needs user memory.
    unsafe {
        if !c::perf_regs_helper_has_user_memory() {
            return (Origin::NoUserMemory, None);
        }
        let user = native::user_regs(interrupted);
        let abi = native::abi(c::perf_regs_helper_current());
        let origin = if c::perf_regs_helper_in_guest() {
            Origin::Guest { abi }
        } else {
            Origin::Task { abi, vdso: c::perf_regs_helper_vdso() }
        };
        // A task that the kernel started has memory before its first `exec` gives it a frame.
        let whole = !user.regs.is_null() && c::perf_regs_helper_user_mode(user.regs);
        (origin, whole.then_some(user.regs))
    }
}

fn blank_frame() -> *mut c::pt_regs {
    (&raw const BLANK_FRAME).cast_mut().cast()
}

/// # Invariants
///
/// `data` is valid for reads of the fields that its `sample_flags` mark, and for writes of all.
/// The rest is uninitialised, so it stays a raw pointer.
struct Sample<'a> {
    attr: &'a c::perf_event_attr,
    data: *mut c::perf_sample_data,
}

impl Sample<'_> {
    /// Undoes what a driver filled in early, as PEBS and IBS do.
    fn drop_kernel_addresses(&mut self) {
        let data = self.data;
        // SAFETY: By the invariant: each pointer is followed only if its flag is set.
        unsafe {
            if (*data).sample_flags & field::CALLCHAIN != 0 {
                self.resize(field::CALLCHAIN, -1 - (*(*data).callchain).nr as i32);
            }
            if (*data).sample_flags & field::BRANCH_STACK != 0
                && has_kernel_branch((*data).br_stack)
            {
                // Other events share the driver's entries, so they cannot be edited.
                c::perf_regs_helper_drop_branches(data);
            }
            (*data).addr = 0;
            (*data).sample_flags |= field::ADDR;
            (*data).sample_flags &= !(field::CALLCHAIN
                | field::PHYS_ADDR
                | field::DATA_PAGE_SIZE
                | field::CODE_PAGE_SIZE);
        }
    }

    fn set_ip_and_intr(&mut self, cleaned: skid::Cleaned) {
        let data = self.data;
        let mut words = 1;
        // SAFETY: By the invariant.
        unsafe {
            if let Some(ip) = cleaned.ip {
                (*data).ip = ip;
                (*data).sample_flags |= field::IP | PC_IS_IP;
            }
            (*data).regs_intr = NO_REGS;
            (*data).sample_flags |= field::REGS_INTR;
            if cleaned.intr_abi != Abi::NONE {
                (*data).regs_intr =
                    c::perf_regs { abi: cleaned.intr_abi.word(), regs: blank_frame() };
                (*data).sample_flags |= BLANK_INTR;
                words += RegMask::from_bits(self.attr.sample_regs_intr).len() as i32;
            }
        }
        self.resize(field::REGS_INTR, words);
    }

    /// No `REGS_USER`, and so no `STACK_USER`, and an empty call chain.
    fn set_no_user_state(&mut self) {
        static EMPTY_CHAIN: u64 = 0;
        // SAFETY: By the invariant. A chain of no entries is only its count, and is only read.
        unsafe {
            (*self.data).regs_user = NO_REGS;
            (*self.data).callchain = (&raw const EMPTY_CHAIN).cast_mut().cast();
            (*self.data).sample_flags |= field::REGS_USER | field::CALLCHAIN;
        }
        self.resize(field::REGS_USER, 1);
        self.resize(field::CALLCHAIN, 1);
    }

    /// Accounts for `words` more of `field`, if the event records it.
    fn resize(&mut self, field: u64, words: i32) {
        if self.attr.sample_type & field != 0 {
            // SAFETY: By the invariant.
            unsafe { c::perf_regs_helper_resize_sample(self.data, words * 8) };
        }
    }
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
