// SPDX-License-Identifier: GPL-2.0-only

//! x86's extended registers, which are the same on both kernels.

use perf_regs_uapi::x86::Reg;

/// The PMU driver that took the sample.
pub trait Pmu {
    /// xmm0 to xmm15, low half first, if it recorded them.
    fn xmm(&self) -> Option<&[u64; 32]>;
}

/// Half of an xmm register; 0 where the driver gave none.
pub(crate) fn value(pmu: &impl Pmu, number: u32) -> u64 {
    let half = number.wrapping_sub(Reg::Xmm0.number()) as usize;
    pmu.xmm().and_then(|halves| halves.get(half)).copied().unwrap_or(0)
}
