// SPDX-License-Identifier: GPL-2.0-only

//! The symbols through which x86 switches last-branch records. `linux/perf_regs_rust_lbr.h` and
//! `lbr.h` declare them, and say what their callers must pass.

mod driver;

use core::ffi::{c_uint, c_void};

use perf_regs_core::lbr::{Care, Task, Turn};

use self::driver::{Driver, TaskData};
use crate::bindings::generated as c;
use crate::x86::lbr::{self, Kind};

export! {
    fn perf_regs_lbr_task_size() -> c_uint {
        size_of::<Task>() as c_uint
    }

    fn perf_regs_lbr_top_is_writable() -> bool {
        // SAFETY: The caller has described the ring, cannot leave this CPU, and no event exists.
        let mut ring = unsafe { Driver::here() }.ring(None);
        match ring.layout.kind {
            Kind::Turning { top, .. } => lbr::top_is_writable(&mut ring.machine, top),
            Kind::Architectural { .. } => false,
        }
    }

    fn perf_regs_lbr_needs_task_data(event: *mut c::perf_event) -> bool {
        // SAFETY: The caller passes a live event.
        unsafe { driver::care(event) }.is_some_and(|care| care >= Care::Carry)
    }

    fn perf_regs_lbr_sched_task(data: *mut c_void, task: *mut c::task_struct, sched_in: bool) {
        // SAFETY: Interrupts are off. The caller passes the current task with its data, which a
        // lock or RCU keeps.
        let (driver, data, switches) = unsafe {
            (Driver::here(), TaskData::new(data), c::perf_regs_helper_lbr_switches(task))
        };
        let Some(on) = driver.demand() else { return };
        let (mut ring, turn) = (driver.ring(data.as_ref()), Turn(switches as usize));
        match (sched_in, data.map(|data| data.task)) {
            (true, task) => driver.cpu().switch_in(&mut ring, on, task, turn),
            (false, Some(task)) => driver.cpu().switch_out(&mut ring, on, task, turn),
            (false, None) => {}
        }
    }

    fn perf_regs_lbr_reset() {
        // SAFETY: Interrupts are off.
        let driver = unsafe { Driver::here() };
        driver.cpu().flush(&mut driver.ring(None));
    }

    fn perf_regs_lbr_resume() {
        // SAFETY: Interrupts are off.
        let driver = unsafe { Driver::here() };
        // A BPF snapshot restarts the ring even in the middle of a pause, which that does not end.
        if driver.is_enabled() {
            driver.cpu().resume(&mut driver.ring(None), driver.demand());
        }
    }

    fn perf_regs_lbr_forked(data: *mut c_void, shares_memory: bool) {
        // SAFETY: Interrupts are off.
        let driver = unsafe { Driver::here() };
        // Another vendor's driver never resumes our ring, so this also keeps us off its state.
        if shares_memory || !driver.cpu().is_recording() {
            return;
        }
        // SAFETY: The caller passes the data of a child that has not run, and keeps it alive.
        if let (Some(child), Some(on)) = (unsafe { TaskData::new(data) }, driver.demand()) {
            let mut ring = driver.ring(Some(&child));
            driver.paused(|| driver.cpu().fork(&mut ring, on, child.task));
        }
    }

    fn perf_regs_lbr_execed() {
        // SAFETY: Interrupts are off.
        let driver = unsafe { Driver::here() };
        if driver.cpu().is_recording() {
            driver.paused(|| driver.cpu().flush(&mut driver.ring(None)));
        }
    }
}
