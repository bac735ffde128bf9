// SPDX-License-Identifier: GPL-2.0-only

//! The 64-bit PowerPC backend.

#[cfg(kernel)]
#[expect(unsafe_code, reason = "this is the kernel boundary")]
pub mod kernel;

use perf_regs_core::Backend;
use perf_regs_uapi::powerpc::{self, Reg};
use perf_regs_uapi::{Abi, Arch, RegMask};

frame! {
    "bindings/ppc64le.rs", u64:
    gpr = __bindgen_anon_1.user_regs.gpr,
    msr = __bindgen_anon_1.user_regs.msr,
    orig_gpr3 = __bindgen_anon_1.user_regs.orig_gpr3,
    trap = __bindgen_anon_1.user_regs.trap,
    dar = __bindgen_anon_1.user_regs.dar,
    dsisr = __bindgen_anon_1.user_regs.dsisr,
}

// Up to dsisr, the frame has the registers in the order of their numbers.
static_assertions::const_assert_eq!(slot::dsisr - slot::gpr, Reg::Dsisr.number() as usize);

/// The problem-state bit of `msr`: user mode.
const MSR_PR: u64 = 1 << 14;
/// A task's addresses all have these bits clear, and the kernel's do not.
const KERNEL_QUADRANT: u64 = 0b11 << 62;

/// The bits of `trap` that are flags, and not part of the interrupt's vector.
const TRAP_FLAGS: u64 = 0xf;
const TRAP_SC: u64 = 0xc00;
const TRAP_SCV: u64 = 0x3000;
const TRAP_PMU: u64 = 0xf00;

/// The CPU's performance monitor.
pub trait Pmu {
    /// The extended registers that it has. Its driver decides that at boot.
    fn extended_mask(&self) -> RegMask;

    /// Whether it has `sier`.
    fn has_sier(&self) -> bool;

    /// What one of the extended registers holds now.
    fn read(&self, number: u32) -> u64;
}

/// What decides a task's ABI word.
pub struct Task {
    /// Whether it is a 32-bit task.
    pub compat: bool,
}

/// The backend.
pub struct Powerpc<P>(pub P);

impl<P: Pmu> Backend for Powerpc<P> {
    const ARCH: &'static Arch = &powerpc::PPC64;
    const BLANK_USER_FRAME: Frame = {
        let mut frame = Frame::ZERO;
        frame.0[slot::msr] = MSR_PR;
        frame
    };

    type Frame = Frame;
    type Task<'a> = Task;

    fn abi(task: Task) -> Abi {
        if task.compat { Abi::BITS_32 } else { Abi::BITS_64 }
    }

    #[inline(always)]
    fn general(frame: &Frame, number: u32) -> u64 {
        let Frame(words) = frame;
        match Reg::from_number(number) {
            // Other interrupts keep here where the last branch came from. That may be the kernel's
            // own return to the task.
            Some(Reg::OrigR3) => frame.screened(words[slot::orig_gpr3], &[TRAP_SC, TRAP_SCV]),
            // A machine check, for one, saves the address of whatever fault came last.
            Some(Reg::Dar | Reg::Sier) => frame.screened(words[slot::dar], &[TRAP_PMU]),
            Some(Reg::Mmcra) => words[slot::dsisr],
            _ if number <= Reg::Dsisr.number() => words[slot::gpr + number as usize],
            _ => 0,
        }
    }

    fn extended_mask(&self) -> RegMask {
        self.0.extended_mask()
    }

    #[inline(always)]
    fn read_general(&self, frame: &Frame, number: u32) -> u64 {
        let is_absent = number == Reg::Sier.number() && !self.0.has_sier();
        if is_absent { 0 } else { Self::general(frame, number) }
    }

    fn read_extended(&self, frame: &Frame, number: u32) -> u64 {
        let value = self.0.read(number);
        // The sampled instruction is an earlier one than the frame's, and may be the kernel's.
        match Reg::from_number(number) {
            Some(Reg::Siar | Reg::Sdar) => frame.screened(value, &[]),
            _ => value,
        }
    }
}

impl Frame {
    /// `value`, or 0 if that is a kernel address and this a user frame. In the interrupts that are
    /// `exempt`, the value is the task's own or is no address.
    #[inline(always)]
    fn screened(&self, value: u64, exempt: &[u64]) -> u64 {
        let is_hidden = value & KERNEL_QUADRANT != 0
            && self.0[slot::msr] & MSR_PR != 0
            && !exempt.iter().any(|&trap| trap == self.0[slot::trap] & !TRAP_FLAGS);
        if is_hidden { 0 } else { value }
    }
}
