// SPDX-License-Identifier: GPL-2.0-only

//! What the s390 backend reads of the running kernel.

use perf_regs_uapi::RegMask;
use perf_regs_uapi::s390::FLOATING_POINT;

pub use super::S390 as Native;
use crate::bindings::generated as c;
use crate::boundary::Port;

// SAFETY: Its frame comes from `frame!`.
unsafe impl Port for Native {
    #[inline(always)]
    unsafe fn at(regs: *const c::pt_regs, wanted: RegMask) -> Self {
        let mut floating_point = [0; 16];
        // SAFETY: With something wanted the caller vouches for the frame. The helper writes 16
        // words.
        unsafe {
            if !(wanted & FLOATING_POINT).is_empty() && Self::frame(regs).is_user() {
                c::perf_regs_helper_user_fprs(floating_point.as_mut_ptr());
            }
        }
        Self { floating_point }
    }
}
