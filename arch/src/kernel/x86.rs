// SPDX-License-Identifier: GPL-2.0-only

use perf_regs_core::Backend;
use perf_regs_uapi::Abi;

use super::{Frame, c};
#[cfg(target_arch = "x86")]
use crate::i386::I386 as X86;
#[cfg(target_arch = "x86_64")]
use crate::x86_64::{self, X86_64 as X86};
use crate::xmm;

/// This kernel's backend.
pub type Native = X86<Driver>;

/// The way from a frame to the xmm registers that a PMU driver put beside it.
///
/// # Invariants
///
/// If an xmm register is asked for, the frame is the start of a live `struct x86_perf_regs`. Other
/// frames are not, so this stays a raw pointer until then.
pub struct Driver(*const c::x86_perf_regs);

impl xmm::Pmu for Driver {
    fn xmm(&self) -> Option<&[u64; 32]> {
        // SAFETY: By the invariant the struct is live. Its pointer is null or leads to 32 words.
        unsafe { (*self.0).xmm_regs.cast::<[u64; 32]>().as_ref() }
    }
}

pub(super) unsafe fn backend(regs: *const c::pt_regs) -> Native {
    static_assertions::const_assert_eq!(core::mem::offset_of!(c::x86_perf_regs, regs), 0);
    X86(Driver(regs.cast()))
}

#[cfg(target_arch = "x86")]
pub(super) unsafe fn abi(_task: *mut c::task_struct) -> Abi {
    Native::abi(())
}

#[cfg(target_arch = "x86")]
pub(super) fn user_regs(_interrupted: &Frame) -> c::perf_regs {
    super::task_user_regs()
}

#[cfg(target_arch = "x86_64")]
pub(super) unsafe fn abi(task: *mut c::task_struct) -> Abi {
    use crate::bindings::layout::{HAS_PARAVIRT_CS, USER_CS};
    static_assertions::const_assert_eq!(x86_64::USER_CS as u64, USER_CS);

    // SAFETY: The caller passes a task that is live and not running elsewhere.
    let frame = unsafe { super::frame(c::perf_regs_helper_task_pt_regs(task)) };
    let paravirt_cs = match HAS_PARAVIRT_CS {
        0 => x86_64::USER_CS,
        // SAFETY: The helper has no precondition.
        _ => unsafe { c::perf_regs_helper_paravirt_user_cs() },
    };
    Native::abi(x86_64::Task { frame, paravirt_cs })
}

#[cfg(target_arch = "x86_64")]
pub(super) fn user_regs(interrupted: &Frame) -> c::perf_regs {
    let user = super::task_user_regs();
    // SAFETY: The helper has no precondition.
    if !unsafe { c::perf_regs_helper_in_nmi() } {
        return user;
    }
    // SAFETY: It is the current task's frame, and that task is stopped beneath this NMI.
    let frame = unsafe { super::frame(user.regs) };
    let Some(trusted) = x86_64::user_frame_in_nmi(frame, user.regs.addr() as u64, interrupted)
    else {
        return super::NO_REGS;
    };
    // SAFETY: Only NMIs use this CPU's copy, and they do not nest.
    unsafe {
        let regs = c::perf_regs_helper_nmi_frame();
        regs.cast::<Frame>().write(trusted);
        c::perf_regs { regs, ..user }
    }
}
