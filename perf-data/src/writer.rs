//! Writes a `perf.data` in the recorded machine's byte order, as perf 6.1 and later read it.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use perf_regs_uapi::Endian;
use perf_regs_uapi::sample::{field, misc};

use crate::bytes::Bytes;
use crate::description::{Description, NewEvent, Out};
use crate::metadata::KERNEL;
use crate::record::kind;

const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
const HEADER: u64 = 104;
/// Records are written in blocks of at least this size.
const BLOCK: usize = 64 << 10;
/// On a full disk this many blocks are given up, to make room for the end of the file.
const SPARE_BLOCKS: usize = 2;
/// Where a `perf_event_attr` has `sample_type`.
const SAMPLE_TYPE: u64 = 24;

/// A `perf.data` that is being written.
pub struct Writer {
    file: File,
    endian: Endian,
    events: Vec<NewEvent>,
    attrs: Range<u64>,
    /// The end of what has been written.
    end: u64,
    /// Where the last few blocks start, each with the samples before it.
    blocks: VecDeque<(u64, u64)>,
    block: Out,
    /// The samples that have been written, and those in `block`.
    samples: (u64, u64),
    is_full: bool,
}

impl Writer {
    /// Starts the file. The attributes of all `events` have one size.
    pub fn create(path: &Path, endian: Endian, events: Vec<NewEvent>) -> io::Result<Self> {
        // Stacks hold secrets, so only the owner may read it, as with perf.
        let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
        let (mut ids, mut attrs) = (Out::new(endian), Out::new(endian));
        for event in &events {
            attrs.raw(&event.attr).u64(HEADER + ids.size()).u64(event.ids.len() as u64);
            ids.raw(&event.ids);
        }
        let (start, end) = (HEADER + ids.size(), HEADER + ids.size() + attrs.size());
        file.write_all_at(&ids.raw(&attrs.bytes).bytes, HEADER)?;
        let (blocks, block) = (VecDeque::new(), Out::new(endian));
        let mut this = Self {
            file,
            endian,
            events,
            attrs: start..end,
            end,
            blocks,
            block,
            samples: (0, 0),
            is_full: false,
        };
        // `finish` writes over it, when the kernel's place is known.
        this.block.raw(&this.kernel_itself("_text", 0..0));
        this.flush().map(|()| this.blocks.clear())?;
        Ok(this)
    }

    /// Adds a record. After an error the file takes no more, but can still be finished.
    pub fn add(&mut self, record: &[u8]) -> io::Result<()> {
        if self.is_full {
            return Ok(());
        }
        self.samples.1 += u64::from(Bytes::new(record, self.endian).u32() == Some(kind::SAMPLE));
        if self.block.raw(record).bytes.len() < BLOCK { Ok(()) } else { self.flush() }
    }

    /// Marks that every ring has been read once more.
    pub fn end_round(&mut self) -> io::Result<()> {
        self.add(&Out::new(self.endian).record(kind::FINISHED_ROUND, 0))
    }

    /// Adds the mapping of a kernel module.
    pub fn add_module(&mut self, name: &str, addresses: Range<u64>) -> io::Result<()> {
        self.add(&self.kernel_mapping(format!("[{name}]").as_bytes(), addresses, 0))
    }

    /// How many samples it has.
    pub fn samples(&self) -> u64 {
        self.samples.0 + self.samples.1
    }

    /// Writes what has been added. After an error the file can still be finished.
    pub fn flush(&mut self) -> io::Result<()> {
        let block = std::mem::take(&mut self.block.bytes);
        self.blocks.push_back((self.end, self.samples.0));
        self.blocks.drain(..self.blocks.len().saturating_sub(SPARE_BLOCKS + 1));
        let written = self.file.write_all_at(&block, self.end);
        (self.end, self.samples) = (self.end + block.len() as u64, (self.samples(), 0));
        if written.is_err() {
            ((self.end, self.samples.0), self.is_full) = (self.blocks[0], true);
            self.file.set_len(self.end)?;
        }
        written
    }

    /// Writes the end of the file and its header. Records since the last [`Self::flush`] are left
    /// out.
    pub fn finish(self, description: &Description) -> io::Result<()> {
        let data = self.attrs.end;
        if let Some((symbol, addresses)) = &description.kernel {
            self.file.write_all_at(&self.kernel_itself(symbol, addresses.clone()), data)?;
        }
        let features = description.features(self.endian, &self.events);
        let (mut table, mut sections, mut present) = (Out::new(self.endian), Vec::new(), [0u64; 4]);
        for (feature, section) in &features {
            present[*feature as usize / 64] |= 1 << (feature % 64);
            table.u64(self.end + (16 * features.len() + sections.len()) as u64).u64(section.size());
            sections.extend(&section.bytes);
        }
        self.file.write_all_at(&table.raw(&sections).bytes, self.end)?;

        let each = (data - self.attrs.start) / self.events.len().max(1) as u64;
        let places = [self.attrs.start, data - self.attrs.start, data, self.end - data, 0, 0];
        let mut header = Out::new(self.endian);
        [MAGIC, HEADER, each]
            .into_iter()
            .chain(places)
            .chain(present)
            .for_each(|word| _ = header.u64(word));
        self.file.write_all_at(&header.bytes, 0)
    }

    /// perf names it for a `symbol` at its start. `_text` and `_stext` make records of one size.
    fn kernel_itself(&self, symbol: &str, addresses: Range<u64>) -> Vec<u8> {
        self.kernel_mapping(
            &[KERNEL, symbol.as_bytes()].concat(),
            addresses.clone(),
            addresses.start,
        )
    }

    fn kernel_mapping(&self, name: &[u8], addresses: Range<u64>, offset: u64) -> Vec<u8> {
        const AT_END: u64 = field::TID
            | field::TIME
            | field::ID
            | field::STREAM_ID
            | field::CPU
            | field::IDENTIFIER;
        let fields = self
            .events
            .first()
            .and_then(|it| Bytes::new(&it.attr, self.endian).at(SAMPLE_TYPE)?.u64());
        let mut body = Out::new(self.endian);
        body.u32(u32::MAX)
            .u32(0)
            .u64(addresses.start)
            .u64(addresses.end.saturating_sub(addresses.start));
        body.u64(offset).padded(name, 8);
        (0..(fields.unwrap_or(0) & AT_END).count_ones()).for_each(|_| _ = body.u64(0));
        body.record(kind::MMAP, misc::KERNEL)
    }
}
