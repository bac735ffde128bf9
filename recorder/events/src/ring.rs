//! The ring buffer through which the kernel hands over an event's records.

#![expect(unsafe_code, reason = "the memory is shared with the kernel")]

use alloc::vec::Vec;
use core::sync::atomic::{AtomicU32, Ordering, fence};
use core::{fmt, iter, ptr, slice};

use perf_regs_uapi::Endian;

use crate::record::Record;

/// The low halves of `data_head` and `data_tail`. They are all that a ring needs, and a 32-bit CPU
/// can access them atomically.
const HEAD: usize = 1024 + if matches!(Endian::NATIVE, Endian::Big) { 4 } else { 0 };
const TAIL: usize = HEAD + 8;

/// An event's memory: a page of control words, then the data.
///
/// # Safety
///
/// Both parts stay mapped, at the same place, for as long as the value lives. The data's size is a
/// power of two. The mapping is writable unless the event writes backward.
pub unsafe trait Mapping {
    /// The first page.
    fn control(&self) -> *mut u8;
    /// The pages after it.
    fn data(&self) -> *const [u64];
}

/// The kernel broke the ring's rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "`Display` explains each")]
pub enum Malformed {
    Overrun,
    Size { offset: usize, claimed: usize, left: usize },
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overrun => f.write_str("the head ran past the tail"),
            Self::Size { offset, claimed, left } => {
                write!(f, "the record at {offset:#x} claims {claimed} bytes, and {left} are left")
            }
        }
    }
}

/// An event's ring buffer. Positions in it count bytes, and wrap at 32 bits.
///
/// A backward one is mapped read-only, so the kernel overwrites its oldest records. Only
/// [`Ring::take`] reads it, and the event must be quiet meanwhile.
pub struct Ring<M> {
    mapping: M,
    backward: bool,
    /// Where the last read ended.
    tail: u32,
}

impl<M: Mapping> Ring<M> {
    /// A ring that nobody has read yet.
    pub fn new(mapping: M, backward: bool) -> Self {
        Self { mapping, backward, tail: 0 }
    }

    /// The bytes of data that it can hold.
    #[inline]
    pub fn size(&self) -> usize {
        self.mapping.data().len() * 8
    }

    /// The position up to which the kernel has finished writing.
    #[inline]
    pub fn head(&self) -> u32 {
        let head = self.word(HEAD).load(Ordering::Relaxed);
        fence(Ordering::Acquire);
        head
    }

    /// The bytes between the oldest record and `head`.
    #[inline]
    pub fn unread(&self, head: u32) -> usize {
        head.wrapping_sub(self.tail) as usize
    }

    /// The oldest record, if there is one before `head`. It is read in place, unless it wraps
    /// around the ring's end: then it is copied to `spill`.
    ///
    /// # Safety
    ///
    /// `head` came from [`Self::head`], no [`Self::skip`] has gone past it, and the ring is not
    /// backward.
    #[inline]
    pub unsafe fn oldest<'a>(
        &'a self,
        head: u32,
        spill: &'a mut Vec<u64>,
    ) -> Result<Option<Record<'a>>, Malformed> {
        let (left, offset) = (self.unread(head), self.offset(self.tail));
        if left == 0 {
            return Ok(None);
        }
        // SAFETY: The offset is inside the data. The kernel does not write between the tail and the
        // head, and the tail cannot move while `self` is borrowed.
        let start = unsafe { self.mapping.data().cast::<u64>().add(offset / 8) };
        // SAFETY: As above.
        let header = unsafe { start.read() };
        let size = checked_size(header, offset, left.min(self.size()))?;
        let words = if offset + size <= self.size() {
            // SAFETY: As above, and the record ends inside the data.
            unsafe { slice::from_raw_parts(start, size / 8) }
        } else {
            self.copy(offset, size, spill);
            spill
        };
        Ok(Some(Record::new(header, words, offset)))
    }

    /// Passes the oldest `words`. The kernel learns of it at the next [`Self::release`].
    #[inline]
    pub fn skip(&mut self, words: usize) {
        self.tail = self.tail.wrapping_add(words as u32 * 8);
    }

    /// Lets the kernel write over what has been passed.
    #[inline]
    pub fn release(&mut self) {
        if !self.backward {
            self.word(TAIL).store(self.tail, Ordering::Release);
        }
    }

    /// Moves the records that are new to `copy`, and gives them: oldest first, or newest first from
    /// a backward ring.
    pub fn take<'a>(
        &mut self,
        copy: &'a mut Vec<u64>,
    ) -> Result<impl Iterator<Item = Result<Record<'a>, Malformed>> + use<'a, M>, Malformed> {
        let (head, ring_size) = (self.head(), self.size());
        let (from, to) = if self.backward { (head, self.tail) } else { (self.tail, head) };
        let written = to.wrapping_sub(from) as usize;
        let overwritten = written > ring_size;
        if overwritten && !self.backward {
            return Err(Malformed::Overrun);
        }
        let mut offset = self.offset(from);
        self.copy(offset, written.min(ring_size), copy);
        self.tail = head;
        self.release();

        let mut rest = &copy[..];
        Ok(iter::from_fn(move || {
            let (header, left) = (*rest.first()?, size_of_val(rest));
            if overwritten && Record::size(header) > left {
                return None;
            }
            let size = checked_size(header, offset, left);
            let words = rest.split_off(..size.unwrap_or(left) / 8)?;
            let record = Record::new(header, words, offset);
            offset = (offset + size_of_val(words)) % ring_size;
            Some(size.map(|_| record))
        }))
    }

    #[inline]
    fn offset(&self, position: u32) -> usize {
        position as usize & (self.size() - 1)
    }

    #[inline]
    fn word(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: The word is aligned, in the first page, and borrowed for no longer than the
        // mapping.
        unsafe { AtomicU32::from_ptr(self.mapping.control().add(offset).cast()) }
    }

    /// Replaces the contents of `into` with the `size` bytes at `offset`.
    #[cold]
    fn copy(&self, offset: usize, size: usize, into: &mut Vec<u64>) {
        assert!(offset < self.size() && size <= self.size());
        into.resize(size / 8, 0);
        let (first, wrapped) = into.split_at_mut(size.min(self.size() - offset) / 8);
        let data = self.mapping.data().cast::<u64>();
        // SAFETY: Both sources are inside the data, which no mutable slice can overlap.
        unsafe {
            ptr::copy_nonoverlapping(data.add(offset / 8), first.as_mut_ptr(), first.len());
            ptr::copy_nonoverlapping(data, wrapped.as_mut_ptr(), wrapped.len());
        }
    }
}

#[inline]
fn checked_size(header: u64, offset: usize, left: usize) -> Result<usize, Malformed> {
    match Record::size(header) {
        size if (8..=left).contains(&size) && size.is_multiple_of(8) => Ok(size),
        claimed => Err(Malformed::Size { offset, claimed, left }),
    }
}
