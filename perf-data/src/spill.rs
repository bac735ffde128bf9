//! Records that wait for their turn in temporary files, because memory has no room for them.
//!
//! They are written in sorted runs, and merged as they are read back. Stack dumps are much alike,
//! so a run is compressed, in blocks that are small enough to hold one of every run at once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use foldhash::HashMap;
use perf_regs_uapi::Endian;
use zstd_safe::{CCtx, DCtx};

use crate::Bytes;
use crate::buffer::{Pool, Raw};

/// A block ends with the first record that makes it this large.
const BLOCK: usize = 64 << 10;
/// A record has less than 64 KiB.
const MAX_BLOCK: usize = BLOCK + (65 << 10);
const FASTEST: i32 = 1;

/// A block is its compressed size, then for each record its time, kind, `misc`, size and body.
struct Run {
    file: Arc<File>,
    /// Where the blocks that have not been read yet start and end.
    next: u64,
    end: u64,
    block: Vec<u8>,
    position: usize,
}

#[derive(Default)]
pub struct Spill {
    /// Where the next run goes.
    file: Option<Arc<File>>,
    /// By their numbers, which count up.
    runs: HashMap<u64, Run>,
    count: u64,
    /// The time of each run's next record, and the run's number.
    heads: BinaryHeap<Reverse<(u64, u64)>>,
    context: DCtx<'static>,
}

impl Spill {
    /// Takes records that are in order out of the pool.
    pub fn add(
        &mut self,
        records: impl Iterator<Item = (u64, Raw)>,
        pool: &mut Pool,
    ) -> io::Result<()> {
        let mut records = records.peekable();
        let Some(&(first, _)) = records.peek() else { return Ok(()) };
        let mut file = self.file.take().map_or_else(|| tempfile::tempfile().map(Arc::new), Ok)?;
        let next = file.stream_position()?;
        let (mut context, mut block) = (CCtx::create(), Vec::new());
        let mut packed = Vec::with_capacity(zstd_safe::compress_bound(MAX_BLOCK));
        while let Some((time, raw)) = records.next() {
            let body = pool.body(raw);
            block.extend(time.to_le_bytes().into_iter().chain(raw.kind.to_le_bytes()));
            block.extend([raw.misc, body.len() as u16].into_iter().flat_map(u16::to_le_bytes));
            block.extend_from_slice(body);
            pool.release(raw);
            if block.len() >= BLOCK || records.peek().is_none() {
                let size = context.compress(&mut packed, &block, FASTEST).map_err(zstd_error)?;
                file.write_all(&[&(size as u32).to_le_bytes(), &packed[..]].concat())?;
                block.clear();
            }
        }
        let end = file.stream_position()?;
        self.file = Some(file.clone());
        self.runs.insert(self.count, Run { file, next, end, block: Vec::new(), position: 0 });
        self.heads.push(Reverse((first, self.count)));
        self.count += 1;
        Ok(())
    }

    /// Puts later runs into another file, so that this one is deleted when its last run ends.
    pub fn close_file(&mut self) {
        self.file = None;
    }

    /// The time of the oldest record.
    #[inline]
    pub fn oldest(&self) -> Option<u64> {
        self.heads.peek().map(|&Reverse((time, _))| time)
    }

    /// Puts the oldest record back into the pool. Of two with the same time, it is the one that
    /// came first.
    #[cold]
    pub fn pop(&mut self, pool: &mut Pool) -> io::Result<Option<(u64, Raw)>> {
        let Some(mut head) = self.heads.peek_mut() else { return Ok(None) };
        let Reverse((_, number)) = *head;
        let run = self.runs.get_mut(&number).expect("each head has its run");
        run.fill(&mut self.context)?;
        let record = run.take(pool).ok_or(io::ErrorKind::InvalidData)?;
        run.fill(&mut self.context)?;
        match run.rest().u64() {
            Some(time) => *head = Reverse((time, number)),
            None => {
                PeekMut::pop(head);
                self.runs.remove(&number);
            }
        }
        Ok(Some(record))
    }
}

impl Run {
    fn rest(&self) -> Bytes<'_> {
        Bytes::new(&self.block[self.position..], Endian::Little)
    }

    /// Reads the next block, if this one is used up.
    fn fill(&mut self, context: &mut DCtx) -> io::Result<()> {
        if self.position < self.block.len() || self.next == self.end {
            return Ok(());
        }
        let mut size = [0; 4];
        self.file.read_exact_at(&mut size, self.next)?;
        let mut packed = vec![0; u32::from_le_bytes(size) as usize];
        self.file.read_exact_at(&mut packed, self.next + size.len() as u64)?;
        self.next += (size.len() + packed.len()) as u64;
        self.block.clear();
        self.block.reserve(MAX_BLOCK);
        self.position = 0;
        context.decompress(&mut self.block, &packed).map(drop).map_err(zstd_error)
    }

    fn take(&mut self, pool: &mut Pool) -> Option<(u64, Raw)> {
        let mut bytes = self.rest();
        let (time, kind, misc, size) = (bytes.u64()?, bytes.u32()?, bytes.u16()?, bytes.u16()?);
        let raw = pool.copy(kind, misc, bytes.take(size.into())?);
        self.position = self.block.len() - bytes.rest.len();
        Some((time, raw))
    }
}

fn zstd_error(code: zstd_safe::ErrorCode) -> io::Error {
    io::Error::other(zstd_safe::get_error_name(code))
}
