// SPDX-License-Identifier: GPL-2.0-only

//! Applies the skid policy to a sample that the perf core has yet to prepare.
//!
//! The core fills in what is missing from the frame that it is given. No one frame would give a
//! clean sample, so it gets the user frame, and `IP` and `REGS_INTR` are filled in here.

use perf_regs_core::skid::{self, Kvm, Mode, Origin, Treatment};

use super::port::{NO_REGS, Port, user_regs};
use super::sample::Sample;
use crate::bindings::generated as c;
use crate::bindings::layout::CORE_FILTERS_GUESTS;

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
    // SAFETY: The caller vouches for both. The helpers only look at the frame.
    unsafe {
        let treatment = P::record(interrupted).map_or(Treatment::Clean, |record| {
            skid::treatment(record, c::perf_regs_helper_user_mode(interrupted))
        });
        match (treatment, user_frame::<P>(interrupted)) {
            (Treatment::Keep, _) => interrupted,
            (Treatment::KeepRecord { ip }, Some(user)) => {
                let mut sample = Sample::new(attr, data);
                sample.forget_frames();
                sample.drop_kernel_branches::<P>();
                sample.set_ip(ip);
                let abi = P::task_abi(c::perf_regs_helper_current()).word();
                sample.set_user_regs(c::perf_regs { abi, regs: user });
                P::stand_in(user, Some(P::frame(interrupted)))
            }
            (_, user) => {
                let mode = if c::perf_regs_helper_skid_zero() { Mode::Zero } else { Mode::Vdso };
                let user = user.map(|user| P::stand_in(user, None));
                clean_from::<P>(attr, data, mode, origin::<P>(attr), user)
            }
        }
    }
}

/// Cleans a skidded sample, for a given origin and user frame. The in-kernel tests come in here
/// with those that QEMU cannot produce.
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
fn origin<P: Port>(attr: &c::perf_event_attr) -> Origin {
    // SAFETY: The helpers only look at the current task. The vDSO's needs user memory.
    unsafe {
        if !c::perf_regs_helper_has_user_memory() {
            return Origin::NoUserMemory;
        }
        let abi = P::task_abi(c::perf_regs_helper_current());
        let kvm = Kvm {
            in_guest: c::perf_regs_helper_in_guest(),
            excludes_guest: attr.exclude_guest() != 0,
            core_filters: CORE_FILTERS_GUESTS != 0,
        };
        if kvm.samples_guest() {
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
        let user = user_regs::<P>(P::frame(interrupted)).regs;
        // A task that the kernel started has memory before its first `exec` gives it a frame.
        (!user.is_null() && c::perf_regs_helper_user_mode(user)).then_some(user)
    }
}
