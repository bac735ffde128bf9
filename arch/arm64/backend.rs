// SPDX-License-Identifier: GPL-2.0-only

//! The arm64 backend.

#[cfg(kernel)]
#[expect(unsafe_code, reason = "this is the kernel boundary")]
pub mod kernel;
#[cfg(any(not(kernel), kernel_vectors))]
pub mod vectors;

use perf_regs_core::Backend;
use perf_regs_uapi::arm64::{self, Reg};
use perf_regs_uapi::{Abi, Arch, RegMask, aarch32};

frame! {
    "bindings/arm64.rs", u64:
    regs = __bindgen_anon_1.user_regs.regs,
    sp = __bindgen_anon_1.user_regs.sp,
    pc = __bindgen_anon_1.user_regs.pc,
    pstate = __bindgen_anon_1.user_regs.pstate,
}

/// The mode field of `pstate`, and its value in AArch32 user mode.
const MODE: u64 = 0x1f;
const MODE_AARCH32_USER: u64 = 0x10;

/// The CPU's scalable vector extension.
pub trait Sve {
    /// Whether every CPU has it.
    fn supported(&self) -> bool;

    /// The current task's vector length in its present mode, in bytes.
    fn vector_bytes(&self) -> u32;
}

/// The backend.
pub struct Arm64<S>(pub S);

impl<S: Sve> Backend for Arm64<S> {
    const ARCH: &'static Arch = &arm64::ARM64;
    const BLANK_USER_FRAME: Frame = Frame::ZERO;

    type Frame = Frame;

    #[inline(always)]
    fn general(&self, Frame(words): &Frame, number: u32) -> u64 {
        let x = |number: u32| words[slot::regs + number as usize];
        // The reader of an AArch32 frame may be of either width, so both numberings are served.
        let aarch32 = words[slot::pstate] & MODE == MODE_AARCH32_USER;
        match Reg::from_number(number) {
            _ if aarch32 && number == aarch32::Reg::Pc.number() => words[slot::pc],
            _ if number < Reg::Lr.number() => x(number),
            Some(Reg::Lr) if aarch32 => x(aarch32::Reg::Lr.number()),
            Some(Reg::Sp) if aarch32 => x(aarch32::Reg::Sp.number()),
            Some(Reg::Lr) => x(Reg::Lr.number()),
            Some(Reg::Sp) => words[slot::sp],
            Some(Reg::Pc) => words[slot::pc],
            _ => 0,
        }
    }

    fn extended_mask(&self) -> RegMask {
        if self.0.supported() { Reg::Vg.mask() } else { RegMask::EMPTY }
    }

    /// vg counts 64-bit granules.
    fn extended(&self, _frame: &Frame, _vg: u32) -> u64 {
        u64::from(self.0.vector_bytes() / 8)
    }

    #[inline(always)]
    fn pc_numbers(abi: Abi) -> RegMask {
        match abi {
            Abi::BITS_32 => Reg::Pc.mask() | aarch32::Reg::Pc.mask(),
            _ => Reg::Pc.mask(),
        }
    }
}
