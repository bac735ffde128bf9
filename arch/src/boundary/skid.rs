// SPDX-License-Identifier: GPL-2.0-only

//! Applies the skid policy to a sample that the perf core has yet to prepare.
//!
//! The core fills in what is missing from the frame that it is given. No one frame would give a
//! clean sample, so it gets the user frame, and `IP` and `REGS_INTR` are filled in here.

use perf_regs_core::skid::{self, Mode, Origin};

use super::sample::Sample;
use super::{NO_REGS, Port};
use crate::bindings::generated as c;

/// Cleans `data`, and returns the frame from which the core is to fill in the rest.
///
/// # Safety
///
/// As for [`clean_from`]. `interrupted` must be the frame of the interrupt that we are in.
pub unsafe fn clean<P: Port>(
    attr: &c::perf_event_attr,
    data: *mut c::perf_sample_data,
    interrupted: *mut c::pt_regs,
) -> *mut c::pt_regs {
    // SAFETY: The caller vouches for both. The helper has no precondition.
    unsafe {
        let mode = if c::perf_regs_helper_skid_zero() { Mode::Zero } else { Mode::Vdso };
        clean_from::<P>(attr, data, mode, origin::<P>(), user_frame::<P>(interrupted))
    }
}

/// The same, for a given origin and user frame. The in-kernel tests come in here with those that
/// QEMU cannot produce.
///
/// # Safety
///
/// `data` must be a sample of this event alone, which its PMU driver has filled in and the core has
/// not yet prepared. Interrupts must stay off until it is written.
pub unsafe fn clean_from<P: Port>(
    attr: &c::perf_event_attr,
    data: *mut c::perf_sample_data,
    mode: Mode,
    origin: Origin,
    user: Option<*mut c::pt_regs>,
) -> *mut c::pt_regs {
    // SAFETY: The caller vouches for the sample.
    let mut sample = unsafe { Sample::new(attr, data) };
    sample.forget_frames();
    sample.forget_addresses();
    sample.drop_kernel_branches::<P>();
    sample.set_ip_and_intr(skid::clean(mode, origin));
    user.unwrap_or_else(|| {
        sample.set_user_regs(NO_REGS);
        // SAFETY: Interrupts are off, so the empty chain and the spare frame are ours. The blank
        // frame makes `misc` say user mode, and shows BPF only zeros.
        unsafe {
            sample.set_chain(None);
            let spare = c::perf_regs_helper_spare_frame();
            spare.cast::<P::Frame>().write(P::BLANK_USER_FRAME);
            spare
        }
    })
}

/// What was running when the interrupt came.
fn origin<P: Port>() -> Origin {
    // SAFETY: The helpers only look at the current task. The vDSO's needs user memory.
    unsafe {
        if !c::perf_regs_helper_has_user_memory() {
            return Origin::NoUserMemory;
        }
        let abi = P::task_abi(c::perf_regs_helper_current());
        if c::perf_regs_helper_in_guest() {
            Origin::Guest { abi }
        } else {
            Origin::Task { abi, vdso: c::perf_regs_helper_vdso() }
        }
    }
}

/// The current task's user frame, if it has a whole one.
///
/// # Safety
///
/// `interrupted` must be the frame of the interrupt that we are in.
pub unsafe fn user_frame<P: Port>(interrupted: *mut c::pt_regs) -> Option<*mut c::pt_regs> {
    // SAFETY: The caller vouches for the frame, and the helpers only look at it and at the task.
    unsafe {
        if c::perf_regs_helper_user_mode(interrupted) {
            return Some(interrupted);
        }
        if !c::perf_regs_helper_has_user_memory() {
            return None;
        }
        let user = P::user_regs(P::frame(interrupted)).regs;
        // A task that the kernel started has memory before its first `exec` gives it a frame.
        (!user.is_null() && c::perf_regs_helper_user_mode(user)).then_some(user)
    }
}
