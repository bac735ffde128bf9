// SPDX-License-Identifier: MIT OR Apache-2.0

/// The word that starts a register dump and gives the width of the task's registers.
///
/// Newer kernels set flag bits above the width, so this is not a closed set: compare
/// [`Abi::width`], never the whole word.
///
/// ```
/// use perf_regs_uapi::Abi;
///
/// assert_eq!(Abi::from_word(0b110).width(), Abi::BITS_64);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Abi(u64);

impl Abi {
    /// No registers follow, as in `REGS_USER` of a kernel thread.
    pub const NONE: Self = Self(0);
    /// A task with 32-bit registers.
    pub const BITS_32: Self = Self(1);
    /// A task with 64-bit registers.
    pub const BITS_64: Self = Self(2);

    /// Takes the word as the kernel wrote it.
    pub const fn from_word(word: u64) -> Self {
        Self(word)
    }

    /// The word, flags included.
    pub const fn word(self) -> u64 {
        self.0
    }

    /// The word without its flags.
    pub const fn width(self) -> Self {
        Self(self.0 & (Self::BITS_32.0 | Self::BITS_64.0))
    }

    /// Whether the dump ends at this word.
    pub const fn is_none(self) -> bool {
        self.0 == Self::NONE.0
    }

    /// `PERF_SAMPLE_REGS_ABI_SIMD`: whether a block of vector registers follows the values.
    pub const fn has_vectors(self) -> bool {
        self.0 & 1 << 2 != 0
    }
}
