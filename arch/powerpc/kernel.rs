// SPDX-License-Identifier: GPL-2.0-only

//! What the PowerPC backend reads of the running kernel.

use perf_regs_core::Backend;
use perf_regs_uapi::powerpc::Reg;
use perf_regs_uapi::{Abi, RegMask};

use super::{Frame, Pmu, Powerpc, Task};
use crate::bindings::generated as c;
use crate::bindings::layout::{EXTENDED_MASK_WIDEST, task as layout};
use crate::boundary::{NO_REGS, Port};

static_assertions::const_assert_eq!(Native::ARCH.extended.bits(), EXTENDED_MASK_WIDEST);

/// This kernel's backend.
pub type Native = Powerpc<Cpu>;

/// The CPU that the sample is taken on.
pub struct Cpu {
    /// Asked beforehand, since a call in the middle of a dump would have it save registers.
    has_sier: bool,
}

impl Pmu for Cpu {
    fn extended_mask(&self) -> RegMask {
        // SAFETY: The helper has no precondition.
        RegMask::from_bits(unsafe { c::perf_regs_helper_extended_mask() })
    }

    fn has_sier(&self) -> bool {
        self.has_sier
    }

    fn read(&self, number: u32) -> u64 {
        // SAFETY: The helper takes any number.
        unsafe { c::perf_regs_helper_pmu_register(number) }
    }
}

// SAFETY: Its frame comes from `frame!`.
unsafe impl Port for Native {
    unsafe fn at(_regs: *const c::pt_regs) -> Self {
        Powerpc(Cpu { has_sier: false })
    }

    #[inline(always)]
    unsafe fn reading(_regs: *const c::pt_regs, wanted: RegMask) -> Self {
        // SAFETY: The helper has no precondition.
        let has_sier = || unsafe { c::perf_regs_helper_has_sier() };
        Powerpc(Cpu { has_sier: wanted.contains(Reg::Sier.number()) && has_sier() })
    }

    unsafe fn task_abi(task: *mut c::task_struct) -> Abi {
        // SAFETY: The caller passes a live task, which has its flags there. Other CPUs may set others.
        let flags = unsafe { task.byte_add(layout::FLAGS).cast::<usize>().read_volatile() };
        Self::abi(Task { compat: flags & layout::COMPAT != 0 })
    }

    /// A task that the kernel started has no frame before its first `exec`.
    fn user_regs(_interrupted: &Frame) -> c::perf_regs {
        let user = Self::saved_user_regs();
        if user.regs.is_null() { NO_REGS } else { user }
    }
}
