// SPDX-License-Identifier: GPL-2.0-only

//! The 32-bit x86 backend.

use perf_regs_core::Backend;
use perf_regs_uapi::Arch;
use perf_regs_uapi::x86::{self, Reg};

use super::xmm;

frame!("bindings/i386.rs", u32: ax, bx, cx, dx, si, di, bp, sp, ip, flags, cs, ss, ds, es, fs, gs);

/// The privilege level in a selector of user code.
const USER_RPL: u32 = 3;

/// The backend, with the PMU driver that took the sample.
pub struct I386<P>(pub P);

impl<P: xmm::Pmu> Backend for I386<P> {
    const ARCH: &'static Arch = &x86::I386;
    const BLANK_USER_FRAME: Frame = {
        let mut frame = Frame::ZERO;
        frame.0[slot::cs] = USER_RPL;
        frame
    };

    type Frame = Frame;

    #[inline(always)]
    fn general(&self, Frame(words): &Frame, number: u32) -> u64 {
        // Above a selector, its word holds the entry code's own flags.
        let selector = |word: u32| word & u32::from(u16::MAX);
        u64::from(match Reg::from_number(number) {
            Some(Reg::Ax) => words[slot::ax],
            Some(Reg::Bx) => words[slot::bx],
            Some(Reg::Cx) => words[slot::cx],
            Some(Reg::Dx) => words[slot::dx],
            Some(Reg::Si) => words[slot::si],
            Some(Reg::Di) => words[slot::di],
            Some(Reg::Bp) => words[slot::bp],
            Some(Reg::Sp) => words[slot::sp],
            Some(Reg::Ip) => words[slot::ip],
            Some(Reg::Flags) => words[slot::flags],
            Some(Reg::Cs) => selector(words[slot::cs]),
            Some(Reg::Ss) => selector(words[slot::ss]),
            Some(Reg::Ds) => selector(words[slot::ds]),
            Some(Reg::Es) => selector(words[slot::es]),
            Some(Reg::Fs) => selector(words[slot::fs]),
            Some(Reg::Gs) => selector(words[slot::gs]),
            _ => 0,
        })
    }

    fn extended(&self, _frame: &Frame, number: u32) -> u64 {
        xmm::value(&self.0, number)
    }
}
