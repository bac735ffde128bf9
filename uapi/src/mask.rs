// SPDX-License-Identifier: MIT OR Apache-2.0

use core::fmt;
use core::ops::{BitAnd, BitOr, Not};

/// A set of register numbers, as in `sample_regs_user` and `sample_regs_intr`.
///
/// It prints in hexadecimal. [`Arch`](crate::Arch) converts it to and from names.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct RegMask(u64);

impl RegMask {
    /// No register.
    pub const EMPTY: Self = Self(0);

    /// The set whose members are the set bits of `bits`.
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// The set of `number` alone, which is empty past 63.
    pub const fn bit(number: u32) -> Self {
        Self::range(number, number)
    }

    /// The numbers from `first` to `last`, both included, as far as they fit in a mask.
    pub const fn range(first: u32, last: u32) -> Self {
        Self(u64::MAX.unbounded_shl(first) & !(u64::MAX << 1).unbounded_shl(last))
    }

    /// The mask as the kernel takes it.
    pub const fn bits(self) -> u64 {
        self.0
    }

    /// `self | other`, for constants.
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The members that `other` lacks.
    pub const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Whether `number` is a member.
    pub const fn contains(self, number: u32) -> bool {
        self.0 & Self::bit(number).0 != 0
    }

    /// Whether there is no member.
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// How many values a dump of this mask holds.
    pub const fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// The members in the order of a dump: lowest first.
    pub fn iter(self) -> impl Iterator<Item = u32> + Clone {
        let mut rest = self.0;
        core::iter::from_fn(move || {
            let number = (rest != 0).then(|| rest.trailing_zeros())?;
            rest &= rest - 1;
            Some(number)
        })
    }
}

impl BitOr for RegMask {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.union(other)
    }
}

impl BitAnd for RegMask {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Not for RegMask {
    type Output = Self;

    fn not(self) -> Self {
        Self(!self.0)
    }
}

impl FromIterator<u32> for RegMask {
    fn from_iter<I: IntoIterator<Item = u32>>(numbers: I) -> Self {
        numbers.into_iter().map(Self::bit).fold(Self::EMPTY, Self::union)
    }
}

impl fmt::Display for RegMask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl fmt::Debug for RegMask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RegMask({self})")
    }
}
