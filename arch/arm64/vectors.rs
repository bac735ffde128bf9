// SPDX-License-Identifier: GPL-2.0-only

//! NEON, and SVE in and out of streaming mode.

use core::cell::Cell;

use perf_regs_core::vectors::{Offer, Place, Unit};
use perf_regs_uapi::RegMask;
use perf_regs_uapi::arm64::FFR;
use perf_regs_uapi::vector::Kind;

/// The length of a V register, which is the low end of the Z register with its number.
pub const NEON_BYTES: usize = 16;
const VECTORS: RegMask = RegMask::range(0, 31);
const PREDICATES: RegMask = RegMask::range(0, FFR);

/// Which registers to store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    /// NEON's.
    V,
    /// SVE's vectors.
    Z,
    /// Its predicates, and FFR.
    P,
}

/// What the CPU holds of the current task's. Lengths are in bytes.
#[derive(Clone, Copy)]
pub enum Loaded {
    /// Only V. The rest of the CPU's registers may be anyone's.
    Neon,
    /// Z and P. In streaming mode, only some CPUs have FFR.
    #[expect(missing_docs)]
    Sve { length: usize, has_ffr: bool },
}

/// How the kernel has saved the current task's registers.
#[derive(Clone, Copy)]
pub enum Saved<'a> {
    /// V0 to V31.
    Neon(&'a [u8]),
    /// Z0 to Z31 of `length` bytes, then P0 to P15 and FFR.
    #[expect(missing_docs)]
    Sve { state: &'a [u8], length: usize },
}

/// The kernel's record of the floating-point and vector unit.
pub trait Fpsimd {
    /// Whether the CPU has the unit at all.
    fn is_present(&self) -> bool;
    /// The most bytes that SVE's vectors can have, in either mode. Without SVE it is 0.
    fn longest(&self) -> usize;
    /// Whether the CPU holds the task's registers. If not, they are [`Fpsimd::saved`].
    fn is_loaded(&self) -> bool;
    /// What it holds, if it does.
    fn loaded(&self) -> Loaded;
    /// What is in memory, if it does not.
    fn saved(&self) -> Saved<'_>;
    /// As [`Unit::store`].
    fn store(&self, store: Store, mask: RegMask, to: &[Cell<u64>], words: usize);
}

/// The backend for vectors.
pub struct Vectors<F>(pub F);

impl<F: Fpsimd> Unit for Vectors<F> {
    type Store = Store;

    fn offer(&self, kind: Kind) -> Offer {
        match kind {
            _ if !self.0.is_present() => Offer::NONE,
            Kind::Vector => Offer::up_to(VECTORS, 2, self.0.longest().max(NEON_BYTES)),
            // A predicate has a bit for each byte of a vector.
            Kind::Predicate => Offer::up_to(PREDICATES, 1, self.0.longest() / 8),
        }
    }

    #[inline(always)]
    fn place(&self, kind: Kind, words: usize) -> Place<'_, Store> {
        if !self.0.is_loaded() {
            return saved(self.0.saved(), kind);
        }
        let wants_neon = kind == Kind::Vector && words * 8 <= NEON_BYTES;
        match (kind, if wants_neon { Loaded::Neon } else { self.0.loaded() }) {
            (Kind::Vector, Loaded::Neon) => {
                Place::Cpu { store: Store::V, bytes: NEON_BYTES, numbers: VECTORS }
            }
            (Kind::Predicate, Loaded::Neon) => Place::Nowhere,
            (Kind::Vector, Loaded::Sve { length, .. }) => {
                Place::Cpu { store: Store::Z, bytes: length, numbers: VECTORS }
            }
            (Kind::Predicate, Loaded::Sve { length, has_ffr }) => {
                let numbers = if has_ffr { PREDICATES } else { RegMask::range(0, FFR - 1) };
                Place::Cpu { store: Store::P, bytes: length / 8, numbers }
            }
        }
    }

    #[inline(always)]
    fn store(&self, store: Store, mask: RegMask, to: &[Cell<u64>], words: usize) {
        self.0.store(store, mask, to, words);
    }
}

fn saved(saved: Saved<'_>, kind: Kind) -> Place<'_, Store> {
    let (registers, bytes) = match (kind, saved) {
        (Kind::Vector, Saved::Neon(state)) => (state, NEON_BYTES),
        (Kind::Predicate, Saved::Neon(_)) => return Place::Nowhere,
        (Kind::Vector, Saved::Sve { state, length }) => (state, length),
        (Kind::Predicate, Saved::Sve { state, length }) => {
            (state.get(VECTORS.len() * length..).unwrap_or_default(), length / 8)
        }
    };
    Place::Memory { parts: [registers, &[]], bytes }
}
