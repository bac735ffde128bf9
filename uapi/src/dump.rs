// SPDX-License-Identifier: MIT OR Apache-2.0

use crate::words::Cursor;
use crate::{Abi, Endian, RegMask, Truncated, Words};

/// `PERF_SAMPLE_REGS_ABI_SIMD`: vector and predicate registers follow the values.
const ABI_SIMD: u64 = 1 << 2;

/// A `REGS_USER` or `REGS_INTR` dump: the ABI word, then a value for each bit of the event's mask,
/// lowest first. With [`Abi::NONE`] it holds no values.
///
/// From Linux 7.3 on, a block of SIMD registers may follow the values. It is passed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dump<'a> {
    abi: Abi,
    mask: RegMask,
    values: Words<'a>,
}

impl<'a> Dump<'a> {
    /// Reads the dump that starts `bytes`, and returns what follows it and its SIMD block too.
    /// `bytes` may also end with the values.
    pub fn parse(
        bytes: &'a [u8],
        mask: RegMask,
        endian: Endian,
    ) -> Result<(Self, &'a [u8]), Truncated> {
        let mut cursor = Cursor { rest: bytes, endian };
        let dump = Self::read_values(&mut cursor, mask)?;
        if !cursor.rest.is_empty() {
            dump.skip_simd(&mut cursor)?;
        }
        Ok((dump, cursor.rest))
    }

    #[inline]
    pub(crate) fn read(cursor: &mut Cursor<'a>, mask: RegMask) -> Result<Self, Truncated> {
        let dump = Self::read_values(cursor, mask)?;
        dump.skip_simd(cursor)?;
        Ok(dump)
    }

    #[inline]
    fn read_values(cursor: &mut Cursor<'a>, mask: RegMask) -> Result<Self, Truncated> {
        let abi = Abi::from_word(cursor.u64()?);
        let mask = if abi.is_none() { RegMask::EMPTY } else { mask };
        Ok(Self { abi, mask, values: cursor.words(mask.len() as u64)? })
    }

    /// The block starts with the number of vectors and the words in each, then the same for the
    /// predicates.
    #[inline]
    fn skip_simd(&self, cursor: &mut Cursor<'a>) -> Result<(), Truncated> {
        if self.abi.word() & ABI_SIMD != 0 {
            let vector_words = cursor.u64()?.saturating_mul(cursor.u64()?);
            let predicate_words = cursor.u64()?.saturating_mul(cursor.u64()?);
            cursor.words(vector_words.saturating_add(predicate_words))?;
        }
        Ok(())
    }

    /// The ABI word. It describes the task, not the frame: `REGS_INTR` of a 32-bit task can hold a
    /// 64-bit kernel's registers.
    pub const fn abi(&self) -> Abi {
        self.abi
    }

    /// The registers that it holds.
    pub const fn mask(&self) -> RegMask {
        self.mask
    }

    /// The value of register `number`, if the dump holds it.
    #[inline]
    pub fn get(&self, number: u32) -> Option<u64> {
        let below = self.mask.without(RegMask::range(number, 63));
        self.values.get(below.len()).filter(|_| self.mask.contains(number))
    }

    /// Each register's number and value.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (u32, u64)> + Clone + use<'a> {
        self.mask.iter().zip(self.values.iter())
    }
}
