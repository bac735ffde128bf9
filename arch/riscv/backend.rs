// SPDX-License-Identifier: GPL-2.0-only

//! The 64-bit RISC-V backend.

#[cfg(kernel)]
#[expect(unsafe_code, reason = "this is the kernel boundary")]
pub mod kernel;
#[cfg(any(not(kernel), kernel_vectors))]
pub mod vectors;

use perf_regs_core::Backend;
use perf_regs_uapi::Arch;
use perf_regs_uapi::riscv::{self, Reg};

frame!("bindings/riscv64.rs", u64: epc, t6);

// The frame has the pc, and then x1 to x31 in order, as perf numbers them.
static_assertions::const_assert_eq!(slot::t6 - slot::epc, Reg::T6.number() as usize);

/// The backend.
pub struct Riscv;

impl Backend for Riscv {
    const ARCH: &'static Arch = &riscv::RISCV64;
    const BLANK_USER_FRAME: Frame = Frame::ZERO;

    type Frame = Frame;

    #[inline(always)]
    fn general(&self, Frame(words): &Frame, number: u32) -> u64 {
        if number <= Reg::T6.number() { words[slot::epc + number as usize] } else { 0 }
    }
}
