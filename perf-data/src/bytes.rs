//! Numbers and strings off the front of a byte slice, in the recorded machine's byte order.

use perf_regs_uapi::Endian;

/// A cursor over bytes. A read gives `None` where they end.
#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    /// What has not been read yet.
    pub rest: &'a [u8],
    /// The byte order of its numbers.
    pub endian: Endian,
}

impl<'a> Bytes<'a> {
    /// A cursor at the start of `rest`.
    pub fn new(rest: &'a [u8], endian: Endian) -> Self {
        Self { rest, endian }
    }

    /// The bytes from `offset` on.
    #[inline]
    pub fn at(self, offset: u64) -> Option<Self> {
        Some(Self { rest: self.rest.get(usize::try_from(offset).ok()?..)?, ..self })
    }

    /// The next `count` bytes.
    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }

    /// The next two bytes, as a number.
    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(|bytes| self.endian.u16(bytes))
    }

    /// The next four bytes, as a number.
    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(|bytes| self.endian.u32(bytes))
    }

    /// The next eight bytes, as a number.
    #[inline]
    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(|bytes| self.endian.u64(bytes))
    }

    /// A number of `size` bytes: 4 or 8.
    #[inline]
    pub fn word(&mut self, size: u8) -> Option<u64> {
        if size == 8 { self.u64() } else { self.u32().map(u64::from) }
    }

    /// What stands before the first NUL.
    pub fn c_string(self) -> &'a [u8] {
        self.rest.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (first, rest) = self.rest.split_first_chunk()?;
        self.rest = rest;
        Some(*first)
    }
}
