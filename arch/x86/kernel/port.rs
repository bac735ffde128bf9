// SPDX-License-Identifier: GPL-2.0-only

use perf_regs_core::Backend;
use perf_regs_uapi::Abi;

use crate::bindings::generated as c;
use crate::boundary::{NO_REGS, Port};
#[cfg(target_arch = "x86")]
pub(super) use crate::x86::i386::{Frame, I386 as X86, slot};
#[cfg(target_arch = "x86_64")]
pub(super) use crate::x86::x86_64::{self, Frame, X86_64 as X86, slot};
use crate::x86::xmm;

same_layout!(x86_perf_regs { regs, xmm_regs });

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

// SAFETY: Its frame comes from `frame!`.
unsafe impl Port for Native {
    unsafe fn at(regs: *const c::pt_regs) -> Self {
        static_assertions::const_assert_eq!(core::mem::offset_of!(c::x86_perf_regs, regs), 0);
        X86(Driver(regs.cast()))
    }

    #[cfg(target_arch = "x86")]
    unsafe fn task_abi(_task: *mut c::task_struct) -> Abi {
        Self::abi(())
    }

    #[cfg(target_arch = "x86_64")]
    unsafe fn task_abi(task: *mut c::task_struct) -> Abi {
        use crate::bindings::layout::task::{STACK, USER_FRAME};
        use crate::bindings::layout::{HAS_PARAVIRT_CS, USER_CS};
        static_assertions::const_assert_eq!(x86_64::USER_CS as u64, USER_CS);

        // SAFETY: The caller passes a task that is live and not running elsewhere. This is where
        // `task_pt_regs` finds its frame.
        let frame = unsafe {
            let stack = task.byte_add(STACK).cast::<*const c::pt_regs>().read();
            Self::frame(stack.byte_add(USER_FRAME))
        };
        let paravirt_cs = match HAS_PARAVIRT_CS {
            0 => x86_64::USER_CS,
            // SAFETY: The helper has no precondition.
            _ => unsafe { c::perf_regs_helper_paravirt_user_cs() },
        };
        Self::abi(x86_64::Task { frame, paravirt_cs })
    }

    fn user_regs(interrupted: &Frame) -> c::perf_regs {
        let user = Self::saved_user_regs();
        // SAFETY: The helper has no precondition.
        if !unsafe { c::perf_regs_helper_in_nmi() } {
            return user;
        }
        // SAFETY: It is the current task's frame, and that task is stopped beneath this NMI.
        let frame = unsafe { Self::frame(user.regs) };
        if !entry_is_done(frame, interrupted) {
            return NO_REGS;
        }
        #[cfg(target_arch = "x86_64")]
        let user = trusted_copy(user, frame, interrupted);
        user
    }
}

/// Whether the task's frame is this entry's, and whole. Only an NMI can find it otherwise.
///
/// The entry code starts on the user's stack, a per-CPU one or an exception's, while the frame is
/// still the last entry's. It then pushes or copies the new one from there. On i386 an NMI that comes
/// that early even runs its handler where the frame belongs.
fn entry_is_done(user: &Frame, interrupted: &Frame) -> bool {
    let (ip, sp) = (interrupted.0[slot::ip], interrupted.0[slot::sp]);
    // SAFETY: The helpers only compare addresses.
    let past_entry = unsafe {
        let past_frame = match c::perf_regs_helper_on_task_stack(sp) {
            true => (sp as usize) < (&raw const *user).addr(),
            false => c::perf_regs_helper_on_irq_stack(sp),
        };
        // Just after SYSCALL, sp is whatever the task made it.
        past_frame && !c::perf_regs_helper_in_entry_text(ip)
    };
    // SYSENTER saves neither ip nor sp. They are 0 until C code has filled them in, ip last.
    past_entry && user.0[slot::ip] != 0
}

#[cfg(target_arch = "x86_64")]
fn trusted_copy(user: c::perf_regs, frame: &Frame, interrupted: &Frame) -> c::perf_regs {
    let Some(trusted) = x86_64::user_frame_in_nmi(frame, user.regs.addr() as u64, interrupted)
    else {
        return NO_REGS;
    };
    // SAFETY: Only NMIs use this CPU's copy, and they do not nest.
    unsafe {
        let regs = c::perf_regs_helper_nmi_frame();
        regs.cast::<Frame>().write(trusted);
        c::perf_regs { regs, ..user }
    }
}
