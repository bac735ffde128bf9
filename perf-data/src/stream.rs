//! The data section as records in file order, with compressed ones unpacked.

use std::io::{self, Read};

use perf_regs_uapi::Endian;
use zstd_safe::{DCtx, InBuffer, OutBuffer};

use crate::buffer::{BadSize, Pool, Raw, Splitter};
use crate::read_ahead::ReadAhead;
use crate::record::kind;
use crate::{Bytes, Damage};

/// Why the records end early.
pub enum Break {
    Damage(Damage),
    Io(io::Error),
}

impl From<BadSize> for Break {
    fn from(_: BadSize) -> Self {
        Self::Damage(Damage::BadSize)
    }
}

pub struct Stream {
    input: ReadAhead,
    /// The bytes that the header promises and that have not been read yet.
    promised: u64,
    endian: Endian,
    records: Splitter,
    unpacker: Option<Unpacker>,
}

impl Stream {
    /// Reads `size` bytes of records, or without a size all that come.
    pub fn new(
        input: Box<dyn Read + Send>,
        size: Option<u64>,
        endian: Endian,
        pool: &mut Pool,
    ) -> io::Result<Self> {
        Ok(Self {
            input: ReadAhead::new(input.take(size.unwrap_or(u64::MAX)))?,
            promised: size.unwrap_or(0),
            endian,
            records: Splitter::new(pool),
            unpacker: None,
        })
    }

    pub fn next(&mut self, pool: &mut Pool) -> Result<Option<Raw>, Break> {
        loop {
            if let Some(unpacker) = &mut self.unpacker
                && let Some(raw) = unpacker.next(pool, self.endian)?
            {
                return Ok(Some(raw));
            }
            let Some(raw) = self.next_stored(pool)? else { return Ok(None) };
            let mut body = Bytes::new(pool.body(raw), self.endian);
            let packed = match raw.kind {
                kind::COMPRESSED => Some(body.rest),
                kind::COMPRESSED2 => body.u64().and_then(|size| body.take(size.try_into().ok()?)),
                kind::TRACING_DATA => {
                    self.records.skip(body.u32().unwrap_or(0).into());
                    return Ok(Some(raw));
                }
                kind::AUXTRACE => {
                    self.records.skip(body.u64().unwrap_or(0));
                    return Ok(Some(raw));
                }
                _ => return Ok(Some(raw)),
            };
            let packed = packed.ok_or(Break::Damage(Damage::BadCompression))?.to_vec();
            pool.release(raw);
            let unpacker = self.unpacker.get_or_insert_with(|| Unpacker::new(pool));
            (unpacker.packed, unpacker.position) = (packed, 0);
        }
    }

    fn next_stored(&mut self, pool: &mut Pool) -> Result<Option<Raw>, Break> {
        loop {
            if let Some(raw) = self.records.next(pool, self.endian)? {
                return Ok(Some(raw));
            }
            let Some((bytes, count)) = self.input.next().map_err(Break::Io)? else {
                let is_cut = self.promised > 0 || self.is_midway();
                return if is_cut { Err(Break::Damage(Damage::CutShort)) } else { Ok(None) };
            };
            self.promised = self.promised.saturating_sub(count as u64);
            self.input.give(self.records.append(pool, bytes, count));
        }
    }

    fn is_midway(&self) -> bool {
        self.records.is_midway() || self.unpacker.as_ref().is_some_and(|u| u.records.is_midway())
    }
}

/// The payloads of all compressed records make one zstd stream, which perf never finishes, and a
/// record inside it may straddle two of them.
struct Unpacker {
    context: DCtx<'static>,
    packed: Vec<u8>,
    position: usize,
    records: Splitter,
}

impl Unpacker {
    fn new(pool: &mut Pool) -> Self {
        Self { context: DCtx::create(), packed: vec![], position: 0, records: Splitter::new(pool) }
    }

    fn next(&mut self, pool: &mut Pool, endian: Endian) -> Result<Option<Raw>, Break> {
        loop {
            if let Some(raw) = self.records.next(pool, endian)? {
                return Ok(Some(raw));
            }
            let mut input = InBuffer::around(&self.packed[self.position..]);
            let unpacked = self.records.fill(pool, |room| {
                let mut output = OutBuffer::around(room);
                self.context.decompress_stream(&mut output, &mut input).map(|_| output.pos())
            });
            self.position += input.pos();
            if unpacked.map_err(|_| Break::Damage(Damage::BadCompression))? == 0 && input.pos() == 0
            {
                return Ok(None);
            }
        }
    }
}
