//! The `perf.data` itself.

use std::ops::Range;
use std::path::PathBuf;
use std::{io, mem};

use anyhow::{Context, Result, ensure};
use perf_regs_perf_data::{Bytes, Change, Description, NewEvent, Writer};
use perf_regs_stream::sample::{DROPPED, Decoder, Shape};
use perf_regs_stream::{Garbled, Machine, Tracepoint};
use perf_regs_uapi::sample::Layout;
use perf_regs_uapi::{Arch, Endian, RegMask};

/// What the events may take, with their ids and their formats.
const MOST_OF_EVENTS: usize = 32 << 20;
/// Without vector registers, and with them.
const ATTR_SIZES: [usize; 2] = [112, 176];
/// Where a `perf_event_attr` has these.
const SAMPLE_TYPE: u64 = 24;
const SAMPLE_REGS_USER: u64 = 80;
const RECORD_LOST: u32 = 2;
const RECORD_SAMPLE: u32 = 9;
/// From here on, records are the perf tool's own, and steer a reader.
const RECORD_OF_TOOL: u32 = 64;

pub struct Data {
    pub endian: Endian,
    pub description: Description,
    pub lost: u64,
    path: PathBuf,
    arch: &'static Arch,
    decoder: Decoder,
    shapes: Vec<Shape>,
    /// They go to the writer, which the first record makes.
    events: Vec<NewEvent>,
    event_bytes: usize,
    writer: Option<Writer>,
    error: Option<io::Error>,
}

impl Data {
    pub fn new(machine: &Machine, path: PathBuf) -> Result<Self> {
        let arch =
            str::from_utf8(machine.registers).ok().and_then(Arch::from_name).ok_or(Garbled)?;
        let endian = if machine.is_big_endian { Endian::Big } else { Endian::Little };
        let description = Description {
            hostname: machine.name.into(),
            release: machine.release.into(),
            machine: machine.cpu.into(),
            cpus: machine.cpus,
            page_size: machine.page_size,
            long_size: machine.long_size,
            dropped_word: machine.is_sieved.then_some(DROPPED),
            ..Description::default()
        };
        let decoder = Decoder::new(arch, endian, machine.is_sieved);
        let (shapes, events, event_bytes, writer, error) = Default::default();
        Ok(Self {
            endian,
            description,
            lost: 0,
            path,
            arch,
            decoder,
            shapes,
            events,
            event_bytes,
            writer,
            error,
        })
    }

    pub fn add_event(
        &mut self,
        name: &[u8],
        attr: &[u8],
        tracepoint: Option<Tracepoint>,
    ) -> Result<()> {
        let word = |offset| {
            Bytes::new(attr, self.endian).at(offset).and_then(|mut it| it.u64()).ok_or(Garbled)
        };
        let regs_user = RegMask::from_bits(word(SAMPLE_REGS_USER)?);
        let layout =
            Layout { sample_type: word(SAMPLE_TYPE)?, regs_user, ..Layout::new(self.endian) };
        let is_like_others = self.events.first().is_none_or(|it| it.attr.len() == attr.len());
        let has_size = ATTR_SIZES.contains(&attr.len()) && is_like_others;
        let shape = Shape::new(&layout, self.arch, 0).filter(|_| has_size).ok_or(Garbled)?;
        self.make_room(
            attr.len() + name.len() + tracepoint.map_or(0, |it| it.system.len() + it.format.len()),
        )?;
        tracepoint.inspect(|it| self.description.header_page = it.header_page.into());
        let tracepoint = tracepoint.map(|it| (it.system.into(), it.format.into()));
        self.events.push(NewEvent {
            name: name.into(),
            attr: attr.into(),
            ids: Vec::new(),
            tracepoint,
        });
        self.shapes.push(shape);
        Ok(())
    }

    pub fn add_ids(&mut self, ids: &[u8]) -> Result<()> {
        self.make_room(ids.len())?;
        self.events
            .last_mut()
            .filter(|_| ids.len().is_multiple_of(8))
            .ok_or(Garbled)?
            .ids
            .extend(ids);
        Ok(())
    }

    fn make_room(&mut self, bytes: usize) -> Result<()> {
        self.event_bytes += bytes;
        ensure!(self.writer.is_none() && self.event_bytes <= MOST_OF_EVENTS, Garbled);
        Ok(())
    }

    /// Makes the file, unless that has been done. No event can be added after that.
    pub fn begin(&mut self) -> Result<&mut Writer> {
        ensure!(!self.shapes.is_empty(), Garbled);
        let writer = match self.writer.take() {
            Some(writer) => writer,
            None => Writer::create(&self.path, self.endian, mem::take(&mut self.events))
                .context("cannot write the recording")?,
        };
        Ok(self.writer.insert(writer))
    }

    /// Why the file takes no more records, once.
    pub fn take_error(&mut self) -> Option<io::Error> {
        self.error.take()
    }

    pub fn add_record<'a>(&mut self, record: &'a [u8]) -> Result<Option<Change<'a>>> {
        let mut bytes = Bytes::new(record, self.endian);
        let (kind, _misc, size) =
            (bytes.u32().ok_or(Garbled)?, bytes.u16(), bytes.u16().map(usize::from));
        let is_whole = size == Some(record.len()) && record.len().is_multiple_of(8);
        ensure!(is_whole && kind != RECORD_SAMPLE && kind < RECORD_OF_TOOL, Garbled);
        if kind == RECORD_LOST {
            self.lost =
                self.lost.saturating_add(bytes.at(8).and_then(|mut it| it.u64()).ok_or(Garbled)?);
        }
        self.error = self.begin()?.add(record).err();
        Ok(Change::of_record(Bytes::new(record, self.endian)))
    }

    /// `visit` gets each sample's process, and its new addresses.
    pub fn add_samples(
        &mut self,
        mut bytes: &[u8],
        mut visit: impl FnMut(u32, &[u64]),
    ) -> Result<()> {
        self.begin()?;
        while let (Some(writer), [_, ..]) = (&mut self.writer, bytes) {
            let sample = self.decoder.decode(&mut bytes, &self.shapes)?;
            let (first, last) =
                self.description.sample_times.get_or_insert((sample.time, sample.time));
            (*first, *last) = (sample.time.min(*first), sample.time.max(*last));
            visit(sample.pid, sample.addresses);
            self.error = writer.add(sample.record).err().or(self.error.take());
        }
        Ok(())
    }

    pub fn end_round(&mut self) -> Result<()> {
        self.error = self.begin()?.end_round().err();
        Ok(())
    }

    /// Gives the number of samples.
    pub fn finish(mut self, notes: &mut Vec<String>) -> Result<u64> {
        self.begin()?;
        let mut writer = self.writer.context("it has no events")?;
        if let Err(error) = writer.flush() {
            notes.push(format!("the recording's last samples could not be written: {error}"));
        }
        let samples = writer.samples();
        writer.finish(&self.description).map(|()| samples).context("cannot write the recording")
    }

    /// A reader must meet them before any sample.
    pub fn add_modules(
        &mut self,
        modules: impl Iterator<Item = (String, Range<u64>)>,
    ) -> Result<()> {
        for (name, addresses) in modules {
            self.error = self.begin()?.add_module(&name, addresses).err().or(self.error.take());
        }
        Ok(())
    }
}
