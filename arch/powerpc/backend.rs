// SPDX-License-Identifier: GPL-2.0-only

//! The 64-bit PowerPC backend.

#[cfg(kernel)]
#[expect(unsafe_code, reason = "this is the kernel boundary")]
pub mod kernel;

use perf_regs_core::Backend;
use perf_regs_core::skid::Record;
use perf_regs_uapi::powerpc::{self, Reg};
use perf_regs_uapi::sample::misc;
use perf_regs_uapi::{Arch, RegMask};

frame! {
    "bindings/ppc64le.rs", u64:
    gpr = __bindgen_anon_1.user_regs.gpr,
    msr = __bindgen_anon_1.user_regs.msr,
    orig_gpr3 = __bindgen_anon_1.user_regs.orig_gpr3,
    trap = __bindgen_anon_1.user_regs.trap,
    dar = __bindgen_anon_1.user_regs.dar,
    dsisr = __bindgen_anon_1.user_regs.dsisr,
    result = __bindgen_anon_1.user_regs.result,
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

    #[inline(always)]
    fn general(&self, frame: &Frame, number: u32) -> u64 {
        let Frame(words) = frame;
        match Reg::from_number(number) {
            // Other interrupts keep here where the last branch came from. That may be the kernel's
            // own return to the task.
            Some(Reg::OrigR3) => frame.screened(words[slot::orig_gpr3], &[TRAP_SC, TRAP_SCV]),
            Some(Reg::Sier) if !self.0.has_sier() => 0,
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

    fn extended(&self, frame: &Frame, number: u32) -> u64 {
        let value = self.0.read(number);
        // The sampled instruction is an earlier one than the frame's, and may be the kernel's.
        match Reg::from_number(number) {
            Some(Reg::Siar | Reg::Sdar) => frame.screened(value, &[]),
            _ => value,
        }
    }
}

/// What the PMU recorded, from the `IP` and `misc` that its driver makes of siar and sier. Those
/// two can disagree around an interrupt.
pub fn record(ip: u64, mode: u16) -> Record {
    match mode {
        _ if ip & KERNEL_QUADRANT != 0 => Record::Kernel,
        misc::USER => Record::User(ip),
        misc::HYPERVISOR => Record::Hypervisor,
        _ => Record::Kernel,
    }
}

impl Frame {
    /// Whether the driver has marked it to take `IP`, `misc` and a call chain's first entry from
    /// what siar and sier hold now.
    pub fn has_record(&self) -> bool {
        self.0[slot::trap] & !TRAP_FLAGS == TRAP_PMU && self.0[slot::result] != 0
    }

    /// A copy from which the driver takes those fields itself. With the frame of a PMU interrupt
    /// whose record is `kept`, it also has that record's sier and mmcra.
    pub fn without_record(&self, kept: Option<&Self>) -> Self {
        let mut copy = self.clone();
        copy.0[slot::result] = 0;
        if let Some(Self(interrupt)) = kept {
            for slot in [slot::trap, slot::dar, slot::dsisr] {
                copy.0[slot] = interrupt[slot];
            }
        }
        copy
    }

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
