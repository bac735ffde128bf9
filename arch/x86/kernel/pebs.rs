// SPDX-License-Identifier: GPL-2.0-only

//! Samples that an x86 driver builds from two frames.
//!
//! With PEBS the CPU writes a record at the event, and interrupts later. The driver takes the call
//! chain from the interrupt's frame. It reports a copy of that frame with the record's ip in it,
//! and with the record's other registers only if the event asked for them. Either moment may be in
//! the kernel, whatever the other is. AMD's IBS is alike, but its record has only the ip.

use perf_regs_uapi::sample::field;

use super::port::{Frame, Native, slot};
use crate::bindings::generated as c;
use crate::boundary::port::NO_REGS;
use crate::boundary::sample::Sample;
use crate::boundary::{Port, skid};

export! {
    fn perf_regs_clean_record(
        event: *mut c::perf_event,
        data: *mut c::perf_sample_data,
        regs: *mut c::pt_regs,
        iregs: *mut c::pt_regs,
    ) {
        // SAFETY: The caller has interrupts off, and passes a sample and a frame of its own making
        // that are for this event alone, with the frame of its interrupt.
        unsafe {
            if c::perf_regs_helper_user_mode(regs) {
                return hide_interrupt(event, data, regs, iregs);
            }
            // The record skidded. Only the interrupt's frame tells where the task's own is.
            regs.cast::<Frame>().write(Native::frame(iregs).clone());
            if c::perf_regs_helper_user_mode(regs) {
                // The perf core would now take the sample for an ordinary one.
                skid::clean::<Native>(&*c::perf_regs_helper_attr(event), data, regs);
            }
        }
    }
}

/// Keeps a record from user mode, and replaces what the driver took from an interrupt in the kernel
/// by the task's state at kernel entry.
///
/// # Safety
///
/// As for `perf_regs_clean_record`.
unsafe fn hide_interrupt(
    event: *mut c::perf_event,
    data: *mut c::perf_sample_data,
    regs: *mut c::pt_regs,
    iregs: *mut c::pt_regs,
) {
    // SAFETY: The caller vouches for all four. The user frame is not `regs`, and it and the chain's
    // buffer outlast the sample.
    unsafe {
        let mut sample = Sample::new(&*c::perf_regs_helper_attr(event), data);
        let (user, had_chain) = (skid::user_frame::<Native>(iregs), sample.has(field::CALLCHAIN));
        sample.forget_frames();
        sample.drop_kernel_branches::<Native>();
        if had_chain {
            sample.set_chain(user.map(|user| c::perf_regs_helper_callchain(event, user)));
        }

        let reported = &mut *regs.cast::<Frame>();
        if has_own_registers(reported, Native::frame(iregs)) {
            return;
        }
        let abi = Native::task_abi(c::perf_regs_helper_current()).word();
        sample.set_user_regs(user.map_or(NO_REGS, |regs| c::perf_regs { abi, regs }));
        // These three make `IP` and `misc`.
        let of_record = [slot::ip, slot::cs, slot::flags].map(|slot| (slot, reported.0[slot]));
        *reported = user.map_or(Frame::ZERO, |user| Native::frame(user).clone());
        for (slot, word) in of_record {
            reported.0[slot] = word;
        }
    }
}

/// Whether the driver took the general registers from the record. It takes all or none.
fn has_own_registers(reported: &Frame, interrupted: &Frame) -> bool {
    let sp = reported.0[slot::sp];
    // SAFETY: The helper has no precondition.
    let user_end = unsafe { c::perf_regs_helper_task_size_max() };
    // Without the first test, a task could try values of sp until one matched the kernel's.
    (sp as usize) < user_end as usize && sp != interrupted.0[slot::sp]
}
