// SPDX-License-Identifier: MIT OR Apache-2.0

use crate::vector::Block;
use crate::words::Cursor;
use crate::{Abi, Endian, RegMask, Truncated, Words};

/// A `REGS_USER` or `REGS_INTR` dump: the ABI word, then a value for each bit of the event's mask,
/// lowest first. With [`Abi::NONE`] it holds no values.
///
/// From Linux 7.3 on, a block of [vector registers](Self::vectors) may follow the values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dump<'a> {
    abi: Abi,
    mask: RegMask,
    /// With the block after them.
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
        let has_block = bytes.len() > (1 + mask.len()) * size_of::<u64>();
        Ok((Self::read_with(&mut cursor, mask, has_block)?, cursor.rest))
    }

    #[inline]
    pub(crate) fn read(cursor: &mut Cursor<'a>, mask: RegMask) -> Result<Self, Truncated> {
        Self::read_with(cursor, mask, true)
    }

    #[inline]
    fn read_with(cursor: &mut Cursor<'a>, mask: RegMask, block: bool) -> Result<Self, Truncated> {
        let abi = Abi::from_word(cursor.u64()?);
        let mask = if abi.is_none() { RegMask::EMPTY } else { mask };
        let mut count = mask.len();
        if block && abi.has_vectors() {
            let mut ahead = Cursor { ..*cursor };
            ahead.words(count as u64)?;
            Block::read(&mut ahead)?;
            count = (cursor.rest.len() - ahead.rest.len()) / size_of::<u64>();
        }
        Ok(Self { abi, mask, values: cursor.words(count as u64)? })
    }

    /// Its vector and predicate registers, if the event asked for any.
    pub fn vectors(&self) -> Option<Block<'a>> {
        let mut cursor = self.values.cursor();
        cursor.words(self.mask.len() as u64).and_then(|_| Block::read(&mut cursor)).ok()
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
