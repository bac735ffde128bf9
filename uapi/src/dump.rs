use crate::words::Cursor;
use crate::{Abi, Endian, RegMask, Truncated, Words};

/// A `REGS_USER` or `REGS_INTR` dump: the ABI word, then a value for each bit of the event's mask,
/// lowest first. With [`Abi::NONE`] it holds no values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dump<'a> {
    abi: Abi,
    mask: RegMask,
    values: Words<'a>,
}

impl<'a> Dump<'a> {
    /// Reads the dump that starts `bytes`, and returns what follows it too.
    pub fn parse(
        bytes: &'a [u8],
        mask: RegMask,
        endian: Endian,
    ) -> Result<(Self, &'a [u8]), Truncated> {
        let mut cursor = Cursor { rest: bytes, endian };
        Ok((Self::read(&mut cursor, mask)?, cursor.rest))
    }

    #[inline]
    pub(crate) fn read(cursor: &mut Cursor<'a>, mask: RegMask) -> Result<Self, Truncated> {
        let abi = Abi::from_word(cursor.u64()?);
        let mask = if abi.is_none() { RegMask::EMPTY } else { mask };
        Ok(Self { abi, mask, values: cursor.words(mask.len() as u64)? })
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
