//! From the rings to the link.

use alloc::vec::Vec;

use perf_regs_events::{Record, bytes_of, flag, kind};
use perf_regs_stream::Message;
use perf_regs_stream::sample::{Encoder, Shape};
use perf_regs_uapi::sample::misc;

use crate::binaries::Binaries;
use crate::events::{Events, Visit};
use crate::kernel::{Sampled, Vdsos};
use crate::link::Link;
use crate::records::{self, Change, Format};
use crate::sys;
use crate::tasks::{self, Processes};

pub struct Collector<'a> {
    pub link: &'a mut Link,
    pub binaries: Binaries,
    pub sampled: Sampled,
    /// It waits for the link, and gives up no sample.
    pub is_patient: bool,
    format: Format,
    shapes: Vec<Shape>,
    ids: Vec<(u64, u32)>,
    /// The event that samples context switches.
    switches: Option<u32>,
    own_pid: u32,
    encoder: Encoder,
    processes: Processes,
    vdsos: Vdsos,
    /// The samples that the link had no room for, and the time of the last.
    lost: (u64, u64),
    has_news: bool,
    quiet_rounds: u32,
}

impl<'a> Collector<'a> {
    pub fn new(events: &mut Events, is_sieved: bool, link: &'a mut Link) -> Self {
        let mut vdsos = Vdsos::default();
        vdsos.send_own(link);
        Self {
            link,
            binaries: Binaries::default(),
            sampled: Sampled::new(),
            is_patient: false,
            format: Format { has_id: events.all.len() > 1 },
            shapes: events.all.iter().map(|event| event.shape).collect(),
            ids: core::mem::take(&mut events.ids),
            switches: events
                .all
                .iter()
                .position(|it| it.attr.has(flag::CONTEXT_SWITCH))
                .map(|it| it as u32),
            own_pid: sys::own_pid(),
            encoder: Encoder::new(sys::ABI, is_sieved),
            processes: Processes::default(),
            vdsos,
            lost: (0, 0),
            has_news: false,
            quiet_rounds: 0,
        }
    }

    /// Takes in a process that ran before the recording began.
    pub fn describe(&mut self, pid: u32) {
        tasks::describe(pid, self.format, &mut |kind, words| {
            self.other(kind, records::misc_of(words), words, 0);
            self.link.wait_for_room();
        });
    }

    /// Every ring has been read. `is_whole` means that no record was left.
    pub fn end_round(&mut self, is_whole: bool) {
        if let (count @ 1.., time) = self.lost
            && (self.is_patient || !self.link.is_full())
        {
            let record = self.format.record(kind::LOST, &[0, count], None, time);
            self.link.send(&Message::Record { binary: None, record: bytes_of(&record) });
            self.lost.0 = 0;
        }
        self.quiet_rounds += 1;
        // The host takes a long silence for a link that has dropped.
        if is_whole && (self.has_news || self.quiet_rounds > 20) && !self.link.is_overfull() {
            (self.has_news, self.quiet_rounds) = (false, 0);
            self.link.send(&Message::Round);
            self.processes.sweep();
        }
    }

    #[inline]
    fn sample(&mut self, record: &Record) -> Option<()> {
        let (pid, id) = self.format.owner(record.words)?;
        let event = match id {
            Some(id) => self.ids[self.ids.binary_search_by_key(&id, |known| known.0).ok()?].1,
            None => 0,
        };
        // Where the recorder and idle wait tells nobody anything.
        if Some(event) == self.switches && (pid == 0 || pid == self.own_pid) {
            return Some(());
        }
        let shape = self.shapes.get(event as usize)?;
        if record.misc & misc::CPUMODE_MASK != misc::USER {
            let ip = &record.words[1 + usize::from(id.is_some())];
            let chain = shape.call_chain(record.words).unwrap_or_default();
            chain.iter().chain([ip]).for_each(|&address| self.sampled.add(address));
        }
        self.encoder.encode(
            record.words,
            (event, shape),
            self.processes.get(pid),
            self.link.samples(),
        )
    }

    #[inline(never)]
    fn other(&mut self, kind: u32, misc: u16, words: &[u64], time: u64) {
        let change = Change::of(kind, misc, words);
        change.iter().for_each(|change| self.processes.apply(change));
        let mut binary = None;
        if let Some(Change::Map(mapping)) = &change {
            binary = self.binaries.note(mapping, time, self.link);
            // Only a 32-bit task on a 64-bit kernel has another vDSO than ours.
            if mapping.path == Vdsos::NAME
                && cfg!(target_pointer_width = "64")
                && mapping.end <= 1 << 32
            {
                self.vdsos.send(mapping.pid, mapping.start, mapping.end, self.link);
            }
        }
        let with_id = binary
            .filter(|(_, id)| !id.is_empty())
            .map(|(_, id)| records::with_build_id(words, id));
        let record = bytes_of(with_id.as_deref().unwrap_or(words));
        self.link.send(&Message::Record { binary: binary.map(|(number, _)| number), record });
    }

    /// Tries to make room. If that fails, gives whether the record is given up.
    #[cold]
    fn without_room(&mut self, record: &Record, is_urgent: bool) -> Option<bool> {
        if self.is_patient {
            self.link.wait_for_room();
        // One try for each round is enough while samples are being given up.
        } else if self.lost.0 == 0 || record.kind != kind::SAMPLE {
            self.link.push();
        }
        match record.kind {
            // The kernel would lose any kind of record, and one lost mapping spoils a whole
            // process.
            kind::SAMPLE if self.link.is_full() && is_urgent => {
                self.lost = (self.lost.0 + 1, self.format.time(record));
                Some(true)
            }
            kind::SAMPLE => self.link.is_full().then_some(false),
            _ => self.link.is_overfull().then_some(false),
        }
    }
}

impl Visit for Collector<'_> {
    #[inline]
    fn time(&self, record: &Record) -> u64 {
        self.format.time(record)
    }

    #[inline]
    fn take(&mut self, record: &Record, is_urgent: bool) -> bool {
        if records::is_needless(record) {
            return true;
        } else if self.link.is_full()
            && let Some(is_given_up) = self.without_room(record, is_urgent)
        {
            return is_given_up;
        }
        self.has_news = true;
        if record.kind != kind::SAMPLE {
            self.other(record.kind, record.misc, record.words, self.format.time(record));
        } else if self.sample(record).is_none() {
            self.lost = (self.lost.0 + 1, self.format.time(record));
        }
        true
    }
}
