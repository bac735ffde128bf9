// SPDX-License-Identifier: GPL-2.0-only

//! The 64-bit x86 backend.

use perf_regs_core::Backend;
use perf_regs_uapi::x86::{self, Reg};
use perf_regs_uapi::{Abi, Arch, RegMask};

use super::xmm;

// Since FRED, cs and ss are in unions that bindgen names by their order. The CPU itself pushes each
// into the word after ip and sp, in every kernel version.
frame! {
    "bindings/x86_64.rs", u64: ax, bx, cx, dx, si, di, bp, sp, ip, flags, cs = ip + 1, ss = sp + 1,
    r8, r9, r10, r11, r12, r13, r14, r15,
}

/// `__USER_CS`: the selector of 64-bit user code. The LDT may hold no other.
pub const USER_CS: u16 = 0x33;

/// `perf_reg_abi`. A task can change mode with a far jump, unknown to the kernel, so its `user`
/// frame has the last word. `paravirt_cs` is a hypervisor's own selector for 64-bit code, or
/// [`USER_CS`].
#[inline]
pub fn abi(user: &Frame, paravirt_cs: u16) -> Abi {
    let cs = user.0[slot::cs] as u16;
    if cs == USER_CS || cs == paravirt_cs { Abi::BITS_64 } else { Abi::BITS_32 }
}

/// The backend, with the PMU driver that took the sample.
pub struct X86_64<P>(pub P);

impl<P: xmm::Pmu> Backend for X86_64<P> {
    const ARCH: &'static Arch = &x86::X86_64;
    const TOLERATED: RegMask = x86::DATA_SEGMENTS;
    const BLANK_USER_FRAME: Frame = {
        let mut frame = Frame::ZERO;
        frame.0[slot::cs] = USER_CS as u64;
        frame
    };

    type Frame = Frame;

    #[inline(always)]
    fn general(&self, Frame(words): &Frame, number: u32) -> u64 {
        match Reg::from_number(number) {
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
            Some(Reg::Cs) => words[slot::cs],
            Some(Reg::Ss) => words[slot::ss],
            Some(Reg::R8) => words[slot::r8],
            Some(Reg::R9) => words[slot::r9],
            Some(Reg::R10) => words[slot::r10],
            Some(Reg::R11) => words[slot::r11],
            Some(Reg::R12) => words[slot::r12],
            Some(Reg::R13) => words[slot::r13],
            Some(Reg::R14) => words[slot::r14],
            Some(Reg::R15) => words[slot::r15],
            _ => 0,
        }
    }

    fn extended(&self, _frame: &Frame, number: u32) -> u64 {
        xmm::value(&self.0, number)
    }
}
