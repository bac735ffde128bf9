//! The `perf.data` container: its records in time order, in bounded memory.
//!
//! The `linux-perf-data` crate reads it too, but its sample reader drops the ABI word and misnumbers
//! MIPS's `$28` to `$31`, and it copies every record. Here a stack dump stays where `read` put it.

mod buffer;
mod deferred;
mod event;
pub mod event_name;
mod group;
mod header;
mod metadata;
mod order;
mod record;
mod simpleperf;
mod stream;

use std::io::{Read, Seek};

use perf_regs_uapi::Endian;
use perf_regs_uapi::sample::{Layout, Sample, field, misc};

use self::buffer::{Pool, Raw};
use self::deferred::{Deferred, Held};
pub use self::event::Event;
use self::group::Counters;
pub use self::group::Share;
use self::header::Header;
pub use self::metadata::{KERNEL, KernelModule, Metadata};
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

/// In a `LOST_SAMPLES` record: the user's own BPF filter dropped them.
const MISC_DROPPED_BY_FILTER: u16 = 1 << 15;

enum Current {
    Pooled(Raw),
    /// A sample that waited for its call chain.
    Held(Held),
}

pub struct Recording {
    pub metadata: Metadata,
    pub endian: Endian,
    /// `None` after the last record.
    stream: Option<Stream>,
    pool: Pool,
    order: Order,
    counters: Counters,
    deferred: Deferred,
    current: Option<Current>,
    shares: Option<Vec<Share>>,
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
        Ok(Self {
            metadata,
            endian,
            stream,
            pool,
            order: Order::default(),
            counters: Counters::default(),
            deferred: Deferred::default(),
            current: None,
            shares: None,
            now: 0,
        })
    }

    /// Moves on to the next record in time, if there is one.
    pub fn advance(&mut self, summary: &mut Summary) -> Result<bool, Error> {
        if let Some(Current::Pooled(raw)) = self.current.take() {
            self.pool.release(raw);
        }
        loop {
            if let Some(mut held) = self.deferred.pop() {
                (self.now, self.shares) = (held.time, held.shares.take());
                self.current = Some(Current::Held(held));
                return Ok(true);
            }
            if let Some((time, raw)) = self.order.pop() {
                (self.now, self.shares) = (time, None);
                let is_linked = self.metadata.events.has_linked_records;
                if (is_linked && self.link(raw).is_some()) || raw.kind == kind::CALLCHAIN_DEFERRED {
                    self.pool.release(raw);
                    continue;
                }
                self.current = Some(Current::Pooled(raw));
                return Ok(true);
            }
            let Some(stream) = &mut self.stream else {
                if self.deferred.give_up() {
                    continue;
                }
                return Ok(false);
            };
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
        let record = match &self.current {
            Some(Current::Pooled(raw)) => self.decode(raw.kind, raw.misc, self.pool.body(*raw)),
            Some(Current::Held(held)) => self.decode(kind::SAMPLE, held.misc, &held.body),
            None => None,
        };
        record.unwrap_or(Record::Damaged)
    }

    /// The events that the current sample stands for, if it has their counter values.
    pub fn shares(&self) -> Option<&[Share]> {
        self.shares.as_deref()
    }

    /// The user part of the current sample's call chain, if that was deferred and did come.
    pub fn deferred_chain(&self) -> Option<&[u64]> {
        match &self.current {
            Some(Current::Held(held)) => held.chain.as_deref(),
            _ => None,
        }
    }

    /// The timestamp of the current record, or of the newest one before it that had any.
    pub fn now(&self) -> u64 {
        self.now
    }

    fn decode<'a>(&self, kind: u32, misc: u16, body: &'a [u8]) -> Option<Record<'a>> {
        let body = Bytes::new(body, self.endian);
        if kind != kind::SAMPLE {
            return Change::parse(kind, misc, body).map(Record::Change);
        }
        let events = &self.metadata.events;
        let event = events.index_of(kind, body)?;
        let sample = Sample::parse(body.rest, &events.all[event].layout).ok()?;
        if let Some(raw) = sample.raw
            && events.all[event].name == event_name::OFF_CPU
        {
            let sample = off_cpu_sample(raw, &sample, self.endian)?;
            return Some(Record::Sample { event, mode: misc::USER, sample });
        }
        Some(Record::Sample { event, mode: misc & misc::CPUMODE_MASK, sample })
    }

    /// Follows the records that depend on others: counter values, and deferred call chains. Gives
    /// `Some` if the record is a sample that has to wait for its chain.
    fn link(&mut self, raw: Raw) -> Option<()> {
        let body = Bytes::new(self.pool.body(raw), self.endian);
        let events = &self.metadata.events;
        let event = &events.all[events.index_of(raw.kind, body)?];
        let tid = event.tid(raw.kind, body);
        match raw.kind {
            kind::SAMPLE => {
                let sample = Sample::parse(body.rest, &event.layout).ok()?;
                self.shares = self.counters.split(&sample, event, events);
                let cookie = deferred::cookie(&sample).filter(|_| event.defers_chains)?;
                let (time, shares) = (self.now, self.shares.take());
                let body = body.rest.into();
                let held = Held { time, misc: raw.misc, body, shares, cookie, chain: None };
                self.deferred.hold(tid, held);
                return Some(());
            }
            kind::CALLCHAIN_DEFERRED => self.deferred.complete(tid, body)?,
            kind::EXIT => self.deferred.forget(tid),
            _ => {}
        }
        None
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
        } else if matches!(raw.kind, kind::SAMPLE | kind::CALLCHAIN_DEFERRED)
            || Change::KINDS.contains(&raw.kind)
        {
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
            kind::LOST_SAMPLES if raw.misc & MISC_DROPPED_BY_FILTER == 0 => {
                summary.lose_samples({ body }.u64().unwrap_or(0));
            }
            _ if self.metadata.add_record(raw.kind, raw.misc, body).is_none() => summary.skip(),
            _ => {}
        }
        self.pool.release(raw);
    }
}

/// `perf record --off-cpu` puts the task that slept, for how long and where, into the raw data of
/// a sample that a BPF program emits.
fn off_cpu_sample<'a>(raw: &'a [u8], outer: &Sample, endian: Endian) -> Option<Sample<'a>> {
    let sample_type = field::TID | field::PERIOD | field::CALLCHAIN;
    let mut sample = Sample::parse(raw, &Layout { sample_type, ..Layout::new(endian) }).ok()?;
    (sample.ip, sample.time, sample.cpu) = (sample.callchain?.get(1), outer.time, outer.cpu);
    Some(sample)
}
