// SPDX-License-Identifier: MIT OR Apache-2.0

use core::fmt;

/// The byte order of the machine that wrote a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endian {
    /// Lowest byte first.
    Little,
    /// Highest byte first.
    Big,
}

impl Endian {
    /// The byte order of the machine that runs this code.
    pub const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };

    /// Reads a 16-bit number.
    #[inline]
    pub const fn u16(self, bytes: [u8; 2]) -> u16 {
        match self {
            Self::Little => u16::from_le_bytes(bytes),
            Self::Big => u16::from_be_bytes(bytes),
        }
    }

    /// Reads a 32-bit number.
    #[inline]
    pub const fn u32(self, bytes: [u8; 4]) -> u32 {
        match self {
            Self::Little => u32::from_le_bytes(bytes),
            Self::Big => u32::from_be_bytes(bytes),
        }
    }

    /// Reads a 64-bit number.
    #[inline]
    pub const fn u64(self, bytes: [u8; 8]) -> u64 {
        match self {
            Self::Little => u64::from_le_bytes(bytes),
            Self::Big => u64::from_be_bytes(bytes),
        }
    }
}

/// A record ends before one of its fields does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Truncated;

impl fmt::Display for Truncated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a field runs past the end of its record")
    }
}

impl core::error::Error for Truncated {}

/// An array of 64-bit words inside a record, at any alignment and in either byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Words<'a> {
    words: &'a [[u8; 8]],
    endian: Endian,
}

impl<'a> Words<'a> {
    /// How many there are.
    pub const fn len(&self) -> usize {
        self.words.len()
    }

    /// Whether there is none.
    pub const fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The word at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> Option<u64> {
        self.words.get(index).map(|&word| self.endian.u64(word))
    }

    /// The words in order.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = u64> + Clone + use<'a> {
        let endian = self.endian;
        self.words.iter().map(move |&word| endian.u64(word))
    }

    pub(crate) fn cursor(&self) -> Cursor<'a> {
        Cursor { rest: self.words.as_flattened(), endian: self.endian }
    }
}

/// Takes fields off the front of a record. Counts come from the record, so none is trusted.
pub(crate) struct Cursor<'a> {
    pub rest: &'a [u8],
    pub endian: Endian,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn bytes(&mut self, count: u64) -> Result<&'a [u8], Truncated> {
        let count = usize::try_from(count).map_err(|_| Truncated)?;
        self.rest.split_off(..count).ok_or(Truncated)
    }

    #[inline]
    pub fn words(&mut self, count: u64) -> Result<Words<'a>, Truncated> {
        let bytes = self.bytes(count.checked_mul(8).ok_or(Truncated)?)?;
        Ok(Words { words: bytes.as_chunks().0, endian: self.endian })
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32, Truncated> {
        self.array().map(|bytes| self.endian.u32(bytes))
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64, Truncated> {
        self.array().map(|bytes| self.endian.u64(bytes))
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Truncated> {
        let (first, rest) = self.rest.split_first_chunk().ok_or(Truncated)?;
        self.rest = rest;
        Ok(*first)
    }
}
