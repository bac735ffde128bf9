// SPDX-License-Identifier: GPL-2.0-only

//! The XMM and YMM registers of a 64-bit kernel, as Linux 7.4 numbers them.

use core::cell::Cell;

use perf_regs_core::vectors::{Offer, Place, Unit};
use perf_regs_uapi::RegMask;
use perf_regs_uapi::vector::Kind;
use perf_regs_uapi::x86::X86_64;

const VECTORS: RegMask = RegMask::range(0, 15);

/// A width of the registers, in words. The kernel saves the two halves of a YMM register apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// SSE's.
    Xmm = 2,
    /// AVX's.
    Ymm = 4,
}

/// The kernel's record of the floating-point and vector unit.
pub trait Fpu {
    /// Whether tasks can use AVX.
    fn has_avx(&self) -> bool;
    /// Whether the CPU holds the task's registers. If not, they are [`Fpu::saved`].
    fn is_loaded(&self) -> bool;
    /// The highest 16 bytes of each register of that width; nothing in their initial state.
    fn saved(&self, width: Width) -> &[u8];
    /// Stores all 16 registers.
    fn store(&self, width: Width, to: &[Cell<u64>]);
}

/// The backend for vectors.
pub struct Vectors<F>(pub F);

impl<F: Fpu> Unit for Vectors<F> {
    type Store = Width;

    /// With vectors, Linux 7.4 gives the bits of xmm0 to xmm15 to other registers.
    const DISPLACED: RegMask = X86_64.extended;

    fn offer(&self, kind: Kind) -> Offer {
        let widest = if self.0.has_avx() { Width::Ymm } else { Width::Xmm };
        let widths = RegMask::bit(Width::Xmm as u32) | RegMask::bit(widest as u32);
        match kind {
            Kind::Vector => Offer { numbers: VECTORS, is_whole: true, widths },
            Kind::Predicate => Offer::NONE,
        }
    }

    #[inline(always)]
    fn place(&self, _vector: Kind, words: usize) -> Place<'_, Width> {
        let width = if words == Width::Ymm as usize { Width::Ymm } else { Width::Xmm };
        if self.0.is_loaded() {
            return Place::Cpu { store: width, bytes: 8 * width as usize, numbers: VECTORS };
        }
        let high = if width == Width::Ymm { self.0.saved(width) } else { &[] };
        Place::Memory { parts: [self.0.saved(Width::Xmm), high], bytes: 16 }
    }

    #[inline(always)]
    fn store(&self, width: Width, _all: RegMask, to: &[Cell<u64>], _words: usize) {
        self.0.store(width, to);
    }
}
