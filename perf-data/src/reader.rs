//! The records in time order, each decoded when it is asked for.

use std::io::{Read, Seek};

use perf_regs_uapi::Endian;
use perf_regs_uapi::sample::{Layout, Sample, field, misc};

use crate::buffer::{Pool, Raw};
use crate::deferred::{self, Deferred, Held};
use crate::group::Counters;
use crate::header::Header;
use crate::order::Order;
use crate::record::kind;
use crate::stream::{Break, Stream};
use crate::{Bytes, Change, Error, Losses, Metadata, Record, Share, Switch, event_name};

/// When this much waits for the end of a round, it goes to a temporary file.
const MAX_WAITING_BYTES: usize = 96 << 20;
const MAX_WAITING_RECORDS: usize = 1 << 20;

/// In a `LOST_SAMPLES` record: the user's own BPF filter dropped them.
const MISC_DROPPED_BY_FILTER: u16 = 1 << 15;

enum Current {
    Pooled(Raw),
    /// A sample that waited for its call chain.
    Held(Held),
}

/// What is known of a recording when one of its records is current.
pub struct Recording {
    /// What its header, and the records so far, say about it.
    pub metadata: Metadata,
    /// The byte order of the recorded machine.
    pub endian: Endian,
    /// The timestamp of the current record, or of the newest one before it that had any.
    pub now: u64,
}

/// Reads a `perf.data` of either byte order, in the file or the pipe form.
pub struct Reader {
    /// What it knows so far.
    pub recording: Recording,
    /// What it has found to be missing so far.
    pub losses: Losses,
    /// `None` after the last record.
    stream: Option<Stream>,
    pool: Pool,
    order: Order,
    counters: Counters,
    deferred: Deferred,
    current: Option<Current>,
    shares: Option<Vec<Share>>,
}

impl Reader {
    /// Reads the header. `input` may be a file that is really a pipe, and needs no buffering.
    /// The rest of it is read on another thread.
    pub fn new(input: impl Read + Seek + Send + 'static) -> Result<Self, Error> {
        let Header { endian, metadata, data, data_size, is_unfinished } = Header::read(input)?;
        let mut pool = Pool::default();
        let stream = Some(Stream::new(data, data_size, endian, &mut pool).map_err(Error::Read)?);
        Ok(Self {
            recording: Recording { metadata, endian, now: 0 },
            losses: Losses { is_unfinished, ..Losses::default() },
            stream,
            pool,
            order: Order::default(),
            counters: Counters::default(),
            deferred: Deferred::default(),
            current: None,
            shares: None,
        })
    }

    /// Moves on to the next record in time, if there is one.
    pub fn advance(&mut self) -> Result<bool, Error> {
        if let Some(Current::Pooled(raw)) = self.current.take() {
            self.pool.release(raw);
        }
        loop {
            if let Some(mut held) = self.deferred.pop() {
                (self.recording.now, self.shares) = (held.time, held.shares.take());
                self.current = Some(Current::Held(held));
                return Ok(true);
            }
            if let Some((time, raw)) = self.order.pop(&mut self.pool).map_err(Error::Temporary)? {
                (self.recording.now, self.shares) = (time, None);
                self.pool.preload(raw);
                let is_linked = self.recording.metadata.events.has_linked_records;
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
                    self.accept(raw);
                    if self.pool.held() > MAX_WAITING_BYTES
                        || self.order.len() > MAX_WAITING_RECORDS
                    {
                        self.order.make_room(&mut self.pool).map_err(Error::Temporary)?;
                    }
                    continue;
                }
                Ok(None) => {}
                Err(Break::Damage(damage)) => self.losses.damage = Some(damage),
                Err(Break::Io(error)) => return Err(Error::Read(error)),
            }
            self.stream = None;
            self.order.finish();
        }
    }

    /// Whether [`Self::current`] is a sample, unless it is damaged. This decodes nothing.
    pub fn is_at_sample(&self) -> bool {
        self.current.as_ref().is_some_and(|current| match current {
            Current::Pooled(raw) => raw.kind == kind::SAMPLE,
            Current::Held(_) => true,
        })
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

    /// The current sample, with the fields that follow its stack dump too.
    ///
    /// `None` if the task has user registers and its dump is empty: a stock kernel then writes a
    /// word too many, which shifts those fields, and nothing in the record says whether it has.
    pub fn whole_sample(&self) -> Option<Sample<'_>> {
        let body = match self.current.as_ref()? {
            Current::Pooled(raw) => self.pool.body(*raw),
            Current::Held(held) => &held.body,
        };
        let Record::Sample { event, .. } = self.current() else { return None };
        let event = &self.recording.metadata.events.all[event];
        let sample =
            Sample::parse(body, &Layout { sample_type: event.fields, ..event.layout }).ok()?;
        let is_kernel_thread = sample.regs_user.is_some_and(|dump| dump.abi().is_none());
        Some(sample)
            .filter(|_| is_kernel_thread || sample.stack_user.is_none_or(|it| it.reserved != 0))
    }

    fn decode<'a>(&self, kind: u32, misc: u16, body: &'a [u8]) -> Option<Record<'a>> {
        let body = Bytes::new(body, self.recording.endian);
        if Change::KINDS.contains(&kind) {
            return Change::parse(kind, misc, body).map(Record::Change);
        }
        let events = &self.recording.metadata.events;
        let event = events.index_of(kind, body)?;
        if kind != kind::SAMPLE {
            let (event, switch) = (&events.all[event], Switch::of(misc));
            let (task, cpu) = (event.task(kind, body)?, event.cpu_of_switch(body));
            return Some(Record::Switch { task, cpu, switch });
        }
        let sample = Sample::parse(body.rest, &events.all[event].layout).ok()?;
        if let Some(raw) = sample.raw
            && events.all[event].name == event_name::OFF_CPU
        {
            let sample = off_cpu_sample(raw, &sample, self.recording.endian)?;
            return Some(Record::Sample { event, mode: misc::USER, sample });
        }
        Some(Record::Sample { event, mode: misc & misc::CPUMODE_MASK, sample })
    }

    /// Follows the records that depend on others: counter values, and deferred call chains. Gives
    /// `Some` if the record is a sample that has to wait for its chain.
    fn link(&mut self, raw: Raw) -> Option<()> {
        let body = Bytes::new(self.pool.body(raw), self.recording.endian);
        let events = &self.recording.metadata.events;
        let event = &events.all[events.index_of(raw.kind, body)?];
        let tid = event.task(raw.kind, body).map(|task| task.tid);
        match raw.kind {
            kind::SAMPLE => {
                let sample = Sample::parse(body.rest, &event.layout).ok()?;
                self.shares = self.counters.split(&sample, event, events);
                let cookie = deferred::cookie(&sample).filter(|_| event.defers_chains)?;
                let (time, shares) = (self.recording.now, self.shares.take());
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
    fn accept(&mut self, raw: Raw) {
        let body = Bytes::new(self.pool.body(raw), self.recording.endian);
        let is_mmap = matches!(raw.kind, kind::MMAP | kind::MMAP2);
        if is_mmap && matches!(raw.misc & misc::CPUMODE_MASK, misc::KERNEL | misc::GUEST_KERNEL) {
            if raw.misc & misc::CPUMODE_MASK == misc::KERNEL
                && let Some(Change::Mmap(mmap)) = Change::parse(raw.kind, raw.misc, body)
            {
                self.recording.metadata.add_kernel(&mmap);
            }
        } else if matches!(raw.kind, kind::SAMPLE | kind::CALLCHAIN_DEFERRED)
            || Change::KINDS.contains(&raw.kind)
            || Switch::KINDS.contains(&raw.kind)
        {
            let events = &self.recording.metadata.events;
            let event = events.index_of(raw.kind, body).map(|index| &events.all[index]);
            self.order.push(event.and_then(|event| event.time(raw.kind, body)), raw);
            return;
        }
        match raw.kind {
            kind::FINISHED_ROUND => self.order.end_round(),
            kind::THROTTLE => self.losses.throttles += 1,
            kind::LOST => {
                let count = body.at(8).and_then(|mut count| count.u64()).unwrap_or(0);
                self.losses.records = self.losses.records.saturating_add(count);
            }
            kind::LOST_SAMPLES if raw.misc & MISC_DROPPED_BY_FILTER == 0 => {
                self.losses.samples =
                    self.losses.samples.saturating_add({ body }.u64().unwrap_or(0));
            }
            _ if self.recording.metadata.add_record(raw.kind, raw.misc, body).is_none() => {
                self.losses.skipped += 1
            }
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
