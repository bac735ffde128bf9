// SPDX-License-Identifier: GPL-2.0-only

//! The 32-bit Arm backend.

#[cfg(kernel)]
#[expect(unsafe_code, reason = "this is the kernel boundary")]
pub mod kernel;

use perf_regs_core::Backend;
use perf_regs_uapi::Arch;
use perf_regs_uapi::aarch32::{self, Reg};

frame!("bindings/arm.rs", u32: uregs);

/// `uregs` has r0 to r15, and then the status register, whose lowest bits are the mode.
const STATUS: usize = slot::uregs + 16;
const MODE_USER: u32 = 0x10;

/// The backend.
pub struct Arm;

impl Backend for Arm {
    const ARCH: &'static Arch = &aarch32::AARCH32;
    const BLANK_USER_FRAME: Frame = {
        let mut frame = Frame::ZERO;
        frame.0[STATUS] = MODE_USER;
        frame
    };

    type Frame = Frame;

    #[inline(always)]
    fn general(&self, Frame(words): &Frame, number: u32) -> u64 {
        if number <= Reg::Pc.number() { words[slot::uregs + number as usize].into() } else { 0 }
    }
}
