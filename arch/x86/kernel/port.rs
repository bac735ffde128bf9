// SPDX-License-Identifier: GPL-2.0-only

use perf_regs_uapi::RegMask;
use static_assertions::const_assert_eq;

use crate::bindings::generated as c;
use crate::boundary::Port;
#[cfg(target_arch = "x86")]
pub(super) use crate::x86::i386::{Frame, I386 as X86, slot};
#[cfg(target_arch = "x86")]
use crate::x86::nmi::bits32 as nmi;
#[cfg(target_arch = "x86_64")]
use crate::x86::nmi::bits64 as nmi;
use crate::x86::nmi::{Code, Place, Stack};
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
    unsafe fn at(regs: *const c::pt_regs, _wanted: RegMask) -> Self {
        const_assert_eq!(core::mem::offset_of!(c::x86_perf_regs, regs), 0);
        X86(Driver(regs.cast()))
    }

    #[cfg(target_arch = "x86_64")]
    unsafe fn task_abi(task: *mut c::task_struct) -> perf_regs_uapi::Abi {
        use crate::bindings::layout::{HAS_PARAVIRT_CS, KERNEL_DS, USER_CS, USER_FRAME};
        const_assert_eq!(x86_64::USER_CS as u64, USER_CS);
        const_assert_eq!(nmi::KERNEL_DS, KERNEL_DS);

        // SAFETY: The caller passes a task that is live and not running elsewhere. This is where
        // `task_pt_regs` finds its frame.
        let frame =
            unsafe { Self::frame(crate::boundary::port::stack_of(task).add(USER_FRAME).cast()) };
        let paravirt_cs = match HAS_PARAVIRT_CS {
            0 => x86_64::USER_CS,
            // SAFETY: The helper has no precondition.
            _ => unsafe { c::perf_regs_helper_paravirt_user_cs() },
        };
        x86_64::abi(frame, paravirt_cs)
    }

    unsafe fn user_frame(saved: *mut c::pt_regs, interrupted: &Frame) -> *mut c::pt_regs {
        // SAFETY: The helper has no precondition.
        if !unsafe { c::perf_regs_helper_in_nmi() } {
            return saved;
        }
        // SAFETY: It is the current task's frame, and that task is stopped beneath this NMI.
        let user = unsafe { Self::frame(saved) };
        if !nmi::is_whole(user, place(interrupted, saved.addr())) {
            return core::ptr::null_mut();
        }
        #[cfg(target_arch = "x86_64")]
        // SAFETY: Only NMIs use this CPU's copy, and they do not nest.
        let saved = unsafe {
            let copy = c::perf_regs_helper_nmi_frame();
            copy.cast::<Frame>().write(nmi::reported(user));
            copy
        };
        saved
    }
}

fn place(interrupted: &Frame, user_frame: usize) -> Place {
    let (ip, sp) = (interrupted.0[slot::ip], interrupted.0[slot::sp]);
    // SAFETY: The helper only compares addresses.
    let code = match unsafe { c::perf_regs_helper_code_at(ip) } {
        c::PERF_REGS_CODE_ENTRY => Code::Entry,
        c::PERF_REGS_CODE_SYSCALL_GAP => Code::SyscallGap,
        c::PERF_REGS_CODE_SYSCALL => Code::Syscall,
        c::PERF_REGS_CODE_RETURN => Code::Return,
        _ => Code::Other,
    };
    // SAFETY: So does this one.
    let stack = match unsafe { c::perf_regs_helper_stack_at(sp) } {
        c::PERF_REGS_STACK_TASK => Stack::Task,
        c::PERF_REGS_STACK_INTERRUPT => Stack::Interrupt,
        c::PERF_REGS_STACK_TRAMPOLINE => Stack::Trampoline,
        _ => Stack::Other,
    };
    Place { code, stack, below_frame: user_frame.wrapping_sub(sp as usize).cast_signed() }
}
