// SPDX-License-Identifier: GPL-2.0-only

//! Safe wrappers around the Intel driver's state and MSRs.

use core::ffi::c_void;
use core::mem::MaybeUninit;
use core::ptr::NonNull;

use perf_regs_core::lbr::{Care, Cpu, Demand, Event, MAX_DEPTH, Scope, Task, branch};
use static_assertions::{const_assert, const_assert_eq};

use crate::bindings::generated as c;
use crate::bindings::layout::{lbr as constants, sample};
use crate::x86::lbr::{Kind, Layout, Lbr, Machine, msr};

same_layout! {
    perf_regs_lbr_hw {
        depth, top, from, to, info, task_offset,
        architectural, packed, has_info, sign_quirk, xsaves, lost_in_sleep, top_writable
    }
    perf_regs_lbr_driver { filter, cpu, events, in_use, enabled, guest_select }
    perf_regs_lbr_event { branches, uses_ring, per_task, global_data, logs_counters, guest }
    perf_regs_lbr_cpu { words }
}

const_assert!(size_of::<Cpu>() <= size_of::<c::perf_regs_lbr_cpu>());
const_assert!(align_of::<Cpu>() <= align_of::<c::perf_regs_lbr_cpu>());
const_assert!(align_of::<Task>() <= size_of::<u64>());
const_assert_eq!(MAX_DEPTH as u64, constants::MAX_DEPTH);
const_assert_eq!(msr::LBR_SELECT as u64, constants::LBR_SELECT);
const_assert_eq!(msr::DEBUGCTL as u64, constants::DEBUGCTL);
const_assert_eq!(msr::ARCH_LBR_DEPTH as u64, constants::ARCH_LBR_DEPTH);
const_assert_eq!(branch::USER, sample::BRANCH_USER);
const_assert_eq!(branch::KERNEL, sample::BRANCH_KERNEL);
const_assert_eq!(branch::CALL_STACK, sample::BRANCH_CALL_STACK);

/// The driver on this CPU.
///
/// # Invariants
///
/// While it lives, or a ring that it gave, the task stays on this CPU and no event goes on or off.
pub(super) struct Driver(c::perf_regs_lbr_driver);

impl Driver {
    /// # Safety
    ///
    /// The caller upholds the invariant, as it does by having interrupts off.
    pub unsafe fn here() -> Self {
        let mut state = MaybeUninit::uninit();
        // SAFETY: The helper fills in every field.
        unsafe {
            c::perf_regs_helper_lbr_driver(state.as_mut_ptr());
            Self(state.assume_init())
        }
    }

    /// Whether the perf core wants the PMU to run.
    pub fn is_enabled(&self) -> bool {
        self.0.enabled
    }

    pub fn cpu(&self) -> &Cpu {
        // SAFETY: The room fits, starts as zeros, which is a `Cpu`, and is only this CPU's.
        unsafe { &*c::perf_regs_helper_lbr_cpu().cast() }
    }

    /// What the scheduled events ask of the ring, if any uses it.
    pub fn demand(&self) -> Option<Demand> {
        let c::perf_regs_lbr_driver { cpu, filter, events, in_use, .. } = self.0;
        if !in_use {
            return None;
        }
        // SAFETY: The index is that of a scheduled event, which by the invariant stays so.
        let due = |index| unsafe { care(c::perf_regs_helper_lbr_scheduled(index)) };
        Some(Demand { cpu, filter, care: (0..events).filter_map(due).max()? })
    }

    /// This CPU's ring. Only with `data` can it save and restore.
    pub fn ring(&self, data: Option<&TaskData>) -> Lbr<Msrs> {
        let hw = hardware();
        let kind = if hw.architectural {
            Kind::Architectural { xsaves: hw.xsaves, lost_in_sleep: hw.lost_in_sleep }
        } else {
            Kind::Turning {
                top: hw.top,
                top_writable: hw.top_writable,
                sign_quirk: hw.sign_quirk,
                guest_select: self.0.guest_select,
            }
        };
        let layout = Layout {
            kind,
            depth: hw.depth as usize,
            from: hw.from,
            to: (hw.architectural || !hw.packed).then_some(hw.to),
            info: (hw.architectural || hw.has_info).then_some(hw.info),
        };
        Lbr { machine: Msrs { task_data: data.map(|data| data.start) }, layout }
    }

    /// Runs `work` with the PMU paused.
    pub fn paused(&self, work: impl FnOnce()) {
        // SAFETY: By the invariant both calls are on one CPU, and they nest.
        unsafe { c::perf_regs_helper_lbr_pause() };
        work();
        // SAFETY: As above.
        unsafe { c::perf_regs_helper_lbr_unpause() };
    }
}

fn hardware() -> c::perf_regs_lbr_hw {
    // SAFETY: It is a static that is written only at boot, by the one CPU that then reads it.
    unsafe { *c::perf_regs_helper_lbr_hw() }
}

/// What `event` is due, if it uses the ring.
///
/// # Safety
///
/// `event` must be a live event of the x86 PMU.
pub(super) unsafe fn care(event: *mut c::perf_event) -> Option<Care> {
    let mut facts = MaybeUninit::uninit();
    // SAFETY: The event is live, and the first helper fills in every field.
    let (facts, all) = unsafe {
        c::perf_regs_helper_lbr_event(event, facts.as_mut_ptr());
        (facts.assume_init(), c::perf_regs_helper_lbr_all())
    };
    let c::perf_regs_lbr_event { branches, per_task, logs_counters, guest, .. } = facts;
    let event = Event { branches, per_task, logs_counters, guest };
    let event = if facts.global_data { event.with_data_for_every_task() } else { event };
    facts.uses_ring.then(|| event.care(if all { Scope::All } else { Scope::CallStack }))
}

/// The data that the perf core keeps for a task on the driver's behalf.
pub(super) struct TaskData<'a> {
    start: NonNull<c_void>,
    /// Our part of it.
    pub task: &'a mut Task,
}

impl TaskData<'_> {
    /// # Safety
    ///
    /// `data` must be null, or come from the cache that `perf_regs_lbr_init` made. Nothing else may
    /// use or free it while the result lives, or a ring that was given the result.
    pub unsafe fn new(data: *mut c_void) -> Option<Self> {
        let start = NonNull::new(data)?;
        // SAFETY: The cache has aligned room there, and hands it out as zeros, which is a `Task`.
        let task = unsafe { start.byte_add(hardware().task_offset as usize).cast().as_mut() };
        Some(Self { start, task })
    }
}

/// The MSRs of the CPU whose [`Driver`] gave this, and a task's `XSAVES` area.
pub(super) struct Msrs {
    task_data: Option<NonNull<c_void>>,
}

impl Machine for Msrs {
    fn read(&mut self, msr: u32) -> u64 {
        // SAFETY: `Lbr` names only the ring's MSRs, on which no memory depends.
        unsafe { c::perf_regs_helper_lbr_rdmsr(msr) }
    }

    fn write(&mut self, msr: u32, value: u64) {
        // SAFETY: As for `read`.
        unsafe { c::perf_regs_helper_lbr_wrmsr(msr, &value) }
    }

    fn try_write(&mut self, msr: u32, value: u64) -> bool {
        // SAFETY: As for `read`.
        unsafe { c::perf_regs_helper_lbr_wrmsr_safe(msr, &value) }
    }

    fn xsaves(&mut self) {
        if let Some(data) = self.task_data {
            // SAFETY: `Lbr` asks only where the driver uses XSAVES, so the data starts with an
            // area.
            unsafe { c::perf_regs_helper_lbr_xsaves(data.as_ptr()) }
        }
    }

    fn xrstors(&mut self) {
        if let Some(data) = self.task_data {
            // SAFETY: As for `xsaves`, which has filled the area: only a saved task is restored.
            unsafe { c::perf_regs_helper_lbr_xrstors(data.as_ptr()) }
        }
    }
}
