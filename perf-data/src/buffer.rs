//! Memory for records. They stay where `read` or zstd put them until their turn comes: a sample is
//! mostly a stack dump, of which the unwinder touches a few words.

use perf_regs_uapi::Endian;

use crate::bytes::Bytes;

/// Room for the start of a record that began in the chunk before. A record's size has 16 bits.
pub const HEADROOM: usize = 64 << 10;
const CHUNK: usize = HEADROOM + (448 << 10);
const HEADER: usize = 8;
const CACHE_LINE: usize = 64;
/// How much of a sample its registers and most stacks fill.
const USUAL_SAMPLE: usize = 3 << 10;
/// How many records' headers are loaded at once.
const LOOKAHEAD: usize = 16;

/// Brings these bytes into the CPU's cache. Another thread has written them, and each leads to the
/// next, so reading them as they are needed would wait for each in turn. These loads wait at once.
fn preload<'a>(bytes: impl Iterator<Item = &'a u8>) {
    std::hint::black_box(bytes.fold(0, |all, byte| all | byte));
}

pub fn empty_chunk() -> Box<[u8]> {
    vec![0; CHUNK].into()
}

/// A record whose body is in the [`Pool`], which keeps it until it is released.
#[derive(Clone, Copy)]
pub struct Raw {
    pub kind: u32,
    pub misc: u16,
    len: u16,
    chunk: u32,
    start: u32,
}

struct Chunk {
    bytes: Box<[u8]>,
    users: u32,
}

#[derive(Default)]
pub struct Pool {
    chunks: Vec<Chunk>,
    free: Vec<u32>,
}

impl Pool {
    pub fn body(&self, raw: Raw) -> &[u8] {
        &self.chunks[raw.chunk as usize].bytes[raw.start as usize..][..raw.len.into()]
    }

    /// Prepares for the reading of a record.
    pub fn preload(&self, raw: Raw) {
        let body = self.body(raw);
        preload(body.last().into_iter().chain(body.iter().take(USUAL_SAMPLE).step_by(CACHE_LINE)));
    }

    /// Keeps a copy of a record. It takes a chunk, so few should be kept at once.
    pub fn copy(&mut self, kind: u32, misc: u16, body: &[u8]) -> Raw {
        let chunk = self.acquire();
        self.chunks[chunk as usize].bytes[..body.len()].copy_from_slice(body);
        Raw { kind, misc, len: body.len() as u16, chunk, start: 0 }
    }

    pub fn release(&mut self, raw: Raw) {
        self.leave(raw.chunk);
    }

    /// The bytes in use.
    pub fn held(&self) -> usize {
        (self.chunks.len() - self.free.len()) * CHUNK
    }

    fn acquire(&mut self) -> u32 {
        let index = self.free.pop().unwrap_or_else(|| {
            self.chunks.push(Chunk { bytes: empty_chunk(), users: 0 });
            self.chunks.len() as u32 - 1
        });
        self.chunks[index as usize].users = 1;
        index
    }

    fn leave(&mut self, index: u32) {
        let users = &mut self.chunks[index as usize].users;
        *users -= 1;
        if *users == 0 {
            self.free.push(index);
        }
    }
}

/// A record claims to be shorter than its header, so the next one cannot be found.
pub struct BadSize;

/// Cuts bytes that arrive in pieces of any size into records.
pub struct Splitter {
    chunk: u32,
    start: usize,
    end: usize,
    skip: u64,
    /// How many more records are guessed to have their headers in the CPU's cache.
    preloaded: usize,
}

impl Splitter {
    pub fn new(pool: &mut Pool) -> Self {
        Self { chunk: pool.acquire(), start: 0, end: 0, skip: 0, preloaded: 0 }
    }

    /// The next record, if all of it has arrived.
    pub fn next(&mut self, pool: &mut Pool, endian: Endian) -> Result<Option<Raw>, BadSize> {
        let skipped = self.skip.min((self.end - self.start) as u64);
        self.skip -= skipped;
        self.start += skipped as usize;

        let chunk = &mut pool.chunks[self.chunk as usize];
        let mut bytes = Bytes::new(&chunk.bytes[self.start..self.end], endian);
        let (Some(kind), Some(misc), Some(size)) = (bytes.u32(), bytes.u16(), bytes.u16()) else {
            return Ok(None);
        };
        let len = size.checked_sub(HEADER as u16).ok_or(BadSize)?;
        if bytes.rest.len() < len.into() {
            return Ok(None);
        }
        if self.preloaded == 0 {
            // Most records are as large as the one before.
            preload(chunk.bytes[self.start..self.end].iter().step_by(size.into()).take(LOOKAHEAD));
            self.preloaded = LOOKAHEAD;
        }
        self.preloaded -= 1;
        let start = (self.start + HEADER) as u32;
        chunk.users += 1;
        self.start += usize::from(size);
        Ok(Some(Raw { kind, misc, len, chunk: self.chunk, start }))
    }

    /// Passes over a payload that follows the last record without being part of it.
    pub fn skip(&mut self, count: u64) {
        self.skip = count;
    }

    /// Whether it waits for the rest of a record.
    pub fn is_midway(&self) -> bool {
        self.start != self.end || self.skip != 0
    }

    /// Goes on with the `count` bytes that `bytes` has after its [`HEADROOM`], once [`Self::next`]
    /// gave none. Returns an empty chunk in exchange.
    pub fn append(&mut self, pool: &mut Pool, mut bytes: Box<[u8]>, count: usize) -> Box<[u8]> {
        let partial = &pool.chunks[self.chunk as usize].bytes[self.start..self.end];
        let start = HEADROOM - partial.len();
        bytes[start..HEADROOM].copy_from_slice(partial);
        pool.leave(self.chunk);
        *self = Self { start, end: HEADROOM + count, skip: self.skip, ..Self::new(pool) };
        std::mem::replace(&mut pool.chunks[self.chunk as usize].bytes, bytes)
    }

    /// Lets `source` append bytes, after [`Self::next`] gave none. Returns their count.
    pub fn fill<E>(
        &mut self,
        pool: &mut Pool,
        source: impl FnOnce(&mut [u8]) -> Result<usize, E>,
    ) -> Result<usize, E> {
        if self.end == CHUNK {
            let partial = pool.chunks[self.chunk as usize].bytes[self.start..].to_vec();
            pool.leave(self.chunk);
            *self = Self { end: partial.len(), skip: self.skip, ..Self::new(pool) };
            pool.chunks[self.chunk as usize].bytes[..self.end].copy_from_slice(&partial);
        }
        let count = source(&mut pool.chunks[self.chunk as usize].bytes[self.end..])?;
        self.end += count;
        Ok(count)
    }
}
