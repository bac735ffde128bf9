// SPDX-License-Identifier: GPL-2.0-only

//! The V extension. It has no predicates: v0 is the mask.

use core::cell::Cell;

use perf_regs_core::vectors::{Offer, Place, Unit};
use perf_regs_uapi::RegMask;
use perf_regs_uapi::vector::Kind;

const VECTORS: RegMask = RegMask::range(0, 31);

/// The kernel's record of the vector unit.
pub trait VectorState {
    /// The bytes in a register. Without the extension it is 0.
    fn length(&self) -> usize;
    /// Whether the task has used the unit. Until then the CPU's registers are another's.
    fn is_used(&self) -> bool;
    /// Its registers, if the CPU is still to get them.
    fn saved(&self) -> Option<&[u8]>;
    /// As [`Unit::store`].
    fn store(&self, mask: RegMask, to: &[Cell<u64>], words: usize);
}

/// The backend for vectors.
pub struct Vectors<S>(pub S);

impl<S: VectorState> Unit for Vectors<S> {
    type Store = ();

    fn offer(&self, kind: Kind) -> Offer {
        match kind {
            Kind::Vector => Offer::up_to(VECTORS, 1, self.0.length()),
            Kind::Predicate => Offer::NONE,
        }
    }

    #[inline(always)]
    fn place(&self, _vector: Kind, _words: usize) -> Place<'_, ()> {
        let bytes = self.0.length();
        match self.0.is_used().then(|| self.0.saved()) {
            None => Place::Nowhere,
            Some(Some(saved)) => Place::Memory { parts: [saved, &[]], bytes },
            Some(None) => Place::Cpu { store: (), bytes, numbers: VECTORS },
        }
    }

    #[inline(always)]
    fn store(&self, (): (), mask: RegMask, to: &[Cell<u64>], words: usize) {
        self.0.store(mask, to, words);
    }
}
