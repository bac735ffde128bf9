// SPDX-License-Identifier: GPL-2.0-only

//! What the PowerPC backend reads of the running kernel.

use perf_regs_core::Backend;
use perf_regs_core::skid::Record;
use perf_regs_uapi::RegMask;
use perf_regs_uapi::powerpc::Reg;

use super::{Frame, Pmu, Powerpc};
use crate::bindings::generated as c;
use crate::bindings::layout::EXTENDED_MASK_WIDEST;
use crate::boundary::Port;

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
    #[inline(always)]
    unsafe fn at(_regs: *const c::pt_regs, wanted: RegMask) -> Self {
        // SAFETY: The helper has no precondition.
        let has_sier = || unsafe { c::perf_regs_helper_has_sier() };
        Powerpc(Cpu { has_sier: wanted.contains(Reg::Sier.number()) && has_sier() })
    }

    unsafe fn record(interrupted: *mut c::pt_regs) -> Option<Record> {
        // SAFETY: The caller vouches for the frame. The helpers read it, and the frozen PMU.
        unsafe {
            Self::frame(interrupted).has_record().then(|| {
                let ip = c::perf_regs_helper_recorded_ip(interrupted);
                super::record(ip, c::perf_regs_helper_recorded_mode(interrupted))
            })
        }
    }

    /// The task may have entered the kernel by an earlier PMU interrupt, whose mark is still there.
    unsafe fn stand_in(user: *mut c::pt_regs, kept: Option<&Frame>) -> *mut c::pt_regs {
        // SAFETY: The caller vouches for the frame. With interrupts off, the spare one is ours.
        unsafe {
            let spare = c::perf_regs_helper_spare_frame();
            spare.cast::<Frame>().write(Self::frame(user).without_record(kept));
            spare
        }
    }
}
