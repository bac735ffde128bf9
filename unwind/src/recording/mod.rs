//! The `perf.data` container: its records in time order, in bounded memory.

mod buffer;
mod event;
mod header;
mod metadata;
mod order;
mod record;
mod stream;

use std::io::{Read, Seek};

use perf_regs_uapi::Endian;
use perf_regs_uapi::sample::{Sample, misc};

use self::buffer::{Pool, Raw};
pub use self::event::Event;
use self::header::Header;
pub use self::metadata::{KERNEL, Metadata};
use self::order::Order;
use self::record::kind;
pub use self::record::{Change, Inode, Mmap, Record, Task};
use self::stream::{Break, Stream};
use crate::Error;
use crate::bytes::Bytes;
use crate::summary::Summary;
use crate::warning::Warning;

/// When this much waits for the end of a round, the older half goes without it.
const MAX_WAITING_BYTES: usize = 96 << 20;
const MAX_WAITING_RECORDS: usize = 1 << 20;

pub struct Recording {
    pub metadata: Metadata,
    pub endian: Endian,
    /// `None` after the last record.
    stream: Option<Stream>,
    pool: Pool,
    order: Order,
    current: Option<Raw>,
    now: u64,
}

impl Recording {
    pub fn open(input: impl Read + Seek + 'static, summary: &mut Summary) -> Result<Self, Error> {
        let Header { endian, metadata, data, data_size, is_unfinished } = Header::read(input)?;
        if is_unfinished {
            summary.warn(Warning::Unfinished);
        }
        let mut pool = Pool::default();
        let stream = Some(Stream::new(data, data_size, endian, &mut pool));
        Ok(Self { metadata, endian, stream, pool, order: Order::default(), current: None, now: 0 })
    }

    /// Moves on to the next record in time, if there is one.
    pub fn advance(&mut self, summary: &mut Summary) -> Result<bool, Error> {
        if let Some(raw) = self.current.take() {
            self.pool.release(raw);
        }
        loop {
            if let Some((time, raw)) = self.order.pop() {
                (self.now, self.current) = (time, Some(raw));
                return Ok(true);
            }
            let Some(stream) = &mut self.stream else { return Ok(false) };
            match stream.next(&mut self.pool) {
                Ok(Some(raw)) => {
                    self.accept(raw, summary);
                    continue;
                }
                Ok(None) => {}
                Err(Break::CutShort) => summary.warn(Warning::CutShort),
                Err(Break::BadSize) => summary.warn(Warning::BadRecordSize),
                Err(Break::BadCompression) => summary.warn(Warning::BadCompression),
                Err(Break::Io(error)) => return Err(Error::Read(error)),
            }
            self.stream = None;
            self.order.release(self.order.len());
        }
    }

    /// The record that [`Self::advance`] moved to.
    pub fn current(&self) -> Record<'_> {
        self.current.and_then(|raw| self.decode(raw)).unwrap_or(Record::Damaged)
    }

    /// The timestamp of the current record, or of the newest one before it that had any.
    #[allow(dead_code)]
    pub fn now(&self) -> u64 {
        self.now
    }

    fn decode(&self, raw: Raw) -> Option<Record<'_>> {
        let body = Bytes::new(self.pool.body(raw), self.endian);
        if raw.kind != kind::SAMPLE {
            return Change::parse(raw.kind, raw.misc, body).map(Record::Change);
        }
        let event = self.metadata.events.index_of(raw.kind, body)?;
        let sample = Sample::parse(body.rest, &self.metadata.events.all[event].layout).ok()?;
        Some(Record::Sample { event, mode: raw.misc & misc::CPUMODE_MASK, sample })
    }

    /// Queues a record that must wait for its turn, and acts at once on any other.
    fn accept(&mut self, raw: Raw, summary: &mut Summary) {
        let body = Bytes::new(self.pool.body(raw), self.endian);
        let is_mmap = matches!(raw.kind, kind::MMAP | kind::MMAP2);
        if is_mmap && matches!(raw.misc & misc::CPUMODE_MASK, misc::KERNEL | misc::GUEST_KERNEL) {
            if raw.misc & misc::CPUMODE_MASK == misc::KERNEL
                && let Some(Change::Mmap(mmap)) = Change::parse(raw.kind, raw.misc, body)
            {
                self.metadata.add_kernel(&mmap);
            }
        } else if raw.kind == kind::SAMPLE || Change::KINDS.contains(&raw.kind) {
            let events = &self.metadata.events;
            let event = events.index_of(raw.kind, body).map(|index| &events.all[index]);
            self.order.push(event.and_then(|event| event.time(raw.kind, body)), raw);
            if self.pool.held() > MAX_WAITING_BYTES || self.order.len() > MAX_WAITING_RECORDS {
                self.order.release(self.order.len().div_ceil(2));
            }
            return;
        }
        match raw.kind {
            kind::FINISHED_ROUND => self.order.end_round(),
            kind::LOST => summary.lose(body.at(8).and_then(|mut count| count.u64()).unwrap_or(0)),
            _ if self.metadata.add_record(raw.kind, raw.misc, body).is_none() => summary.skip(),
            _ => {}
        }
        self.pool.release(raw);
    }
}
