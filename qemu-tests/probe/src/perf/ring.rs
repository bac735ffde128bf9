use std::fs::File;
use std::sync::atomic::{Ordering, fence};

use perf_regs_uapi::Endian;

use crate::outcome::{Attempt, Result, ensure};
use crate::sys::{self, Mapping};

const HEADER: usize = 8;
/// The low halves of `data_head` and `data_tail`. They are all that a ring needs, and a 32-bit CPU
/// can access them atomically.
const HEAD: usize = 1024 + if matches!(Endian::NATIVE, Endian::Big) { 4 } else { 0 };
const TAIL: usize = HEAD + 8;

pub struct Record<'a> {
    pub kind: u32,
    pub misc: u16,
    /// Where in the ring's data the header is.
    pub offset: usize,
    pub body: &'a [u8],
}

/// An event's ring buffer. A backward one is mapped read-only, so the kernel overwrites its oldest
/// records; the event must be quiet while it is read.
pub struct Ring {
    mapping: Mapping,
    page: usize,
    size: usize,
    backward: bool,
    /// The head at the last read.
    seen: u32,
    bytes: Vec<u8>,
}

impl Ring {
    /// Maps at least `bytes` of data.
    pub fn new(event: &File, bytes: usize, backward: bool) -> Result<Self> {
        let page = sys::page_size();
        let size = bytes.max(page).next_power_of_two();
        let mapping = Mapping::new(event, page + size, !backward).attempt("map a ring buffer")?;
        Ok(Self { mapping, page, size, backward, seen: 0, bytes: Vec::new() })
    }

    /// Visits the records that are new: oldest first, or newest first in a backward ring.
    pub fn drain(&mut self, mut visit: impl FnMut(Record) -> Result) -> Result {
        let head = self.mapping.word(HEAD).load(Ordering::Relaxed);
        fence(Ordering::Acquire);
        let (from, to) = if self.backward { (head, self.seen) } else { (self.seen, head) };
        let written = to.wrapping_sub(from) as usize;
        let overwritten = written > self.size;
        ensure!(self.backward || !overwritten, "malformed ring", "the head ran past the tail");

        let mut offset = from as usize % self.size;
        self.bytes.resize(written.min(self.size), 0);
        let (first, wrapped) = self.bytes.split_at_mut(written.min(self.size - offset));
        self.mapping.read(self.page + offset, first);
        self.mapping.read(self.page, wrapped);
        self.seen = head;
        if !self.backward {
            self.mapping.word(TAIL).store(head, Ordering::Release);
        }

        let mut rest = &self.bytes[..];
        while let Some(&[k0, k1, k2, k3, m0, m1, s0, s1]) = rest.first_chunk() {
            let size = usize::from(u16::from_ne_bytes([s0, s1]));
            if overwritten && size > rest.len() {
                break;
            }
            ensure!(
                (HEADER..=rest.len()).contains(&size) && size.is_multiple_of(8),
                "malformed record",
                "the record at {offset:#x} claims {size} bytes, and {} are left",
                rest.len()
            );
            let (kind, misc) = (u32::from_ne_bytes([k0, k1, k2, k3]), u16::from_ne_bytes([m0, m1]));
            visit(Record { kind, misc, offset, body: &rest[HEADER..size] })?;
            rest = &rest[size..];
            offset = (offset + size) % self.size;
        }
        Ok(())
    }
}
