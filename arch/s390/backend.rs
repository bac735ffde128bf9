// SPDX-License-Identifier: GPL-2.0-only

//! The s390 backend.

#[cfg(kernel)]
#[expect(unsafe_code, reason = "this is the kernel boundary")]
pub mod kernel;

use perf_regs_core::Backend;
use perf_regs_uapi::Arch;
use perf_regs_uapi::s390::{self, Reg};

frame! {
    "bindings/s390x.rs", u64:
    psw = __bindgen_anon_1.user_regs.psw,
    gprs = __bindgen_anon_1.user_regs.gprs,
}

/// The problem-state bit of the program status word's mask: user mode.
const PROBLEM_STATE: u64 = 1 << 48;

/// The backend.
pub struct S390 {
    /// The current task's floating-point registers, which no frame has.
    pub floating_point: [u64; 16],
}

impl Frame {
    /// Whether it is a task's. Only then do the floating-point registers go with it.
    pub fn is_user(&self) -> bool {
        self.0[slot::psw] & PROBLEM_STATE != 0
    }
}

impl Backend for S390 {
    const ARCH: &'static Arch = &s390::S390X;
    /// The kernel has an address space of its own.
    const SPLITS_ADDRESSES: bool = false;
    const BLANK_USER_FRAME: Frame = {
        let mut frame = Frame::ZERO;
        frame.0[slot::psw] = PROBLEM_STATE;
        frame
    };

    type Frame = Frame;

    #[inline(always)]
    fn general(&self, Frame(words): &Frame, number: u32) -> u64 {
        match Reg::from_number(number) {
            _ if number <= Reg::R15.number() => words[slot::gprs + number as usize],
            Some(Reg::Mask) => words[slot::psw],
            Some(Reg::Pc) => words[slot::psw + 1],
            _ => {
                let index = number.wrapping_sub(Reg::Fp0.number()) as usize;
                self.floating_point.get(index).copied().unwrap_or(0)
            }
        }
    }
}
