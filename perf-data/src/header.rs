//! The front of a `perf.data`, and the sections that it points to.

use std::io::{self, Read, Seek, SeekFrom};

use perf_regs_uapi::Endian;

use crate::Error;
use crate::bytes::Bytes;
use crate::metadata::{Metadata, feature};

const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
/// A pipe's header is the magic number and its own size.
const PIPE_HEADER: u64 = 16;
const FILE_HEADER: u64 = 104;
/// Where the header has the section of the records.
const DATA_SECTION: u64 = 40;
/// An offset and a size.
const SECTION: u64 = 16;
const MAX_SECTION: u64 = 64 << 20;

/// A recording, read up to its first record.
pub struct Header {
    pub endian: Endian,
    pub metadata: Metadata,
    pub data: Box<dyn Read + Send>,
    /// Unknown for a pipe, and for a file whose recorder did not live to write it.
    pub data_size: Option<u64>,
    /// The file lacks its closing sections, or they are damaged.
    pub is_unfinished: bool,
}

impl Header {
    pub fn read(mut input: impl Read + Seek + Send + 'static) -> Result<Self, Error> {
        let front = read_up_to(&mut input, PIPE_HEADER)?;
        let endian = byte_order(&front).ok_or(Error::NotPerfData)?;
        match Bytes::new(&front[8..], endian).u64() {
            Some(PIPE_HEADER) => {
                let (metadata, data) = (Metadata::default(), Box::new(input));
                Ok(Self { endian, metadata, data, data_size: None, is_unfinished: false })
            }
            Some(FILE_HEADER..) if input.stream_position().is_ok() => {
                File { input, endian }.header()
            }
            // The file form, through a pipe. Its build ids come last and are needed first.
            Some(FILE_HEADER..) => {
                let mut copy = tempfile::tempfile().map_err(Error::Temporary)?;
                let blame = |error: io::Error| match error.kind() {
                    io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                        Error::Temporary(error)
                    }
                    _ => Error::Read(error),
                };
                io::copy(&mut front.chain(input), &mut copy).map_err(blame)?;
                File { input: copy, endian }.header()
            }
            _ => Err(Error::Damaged("header")),
        }
    }
}

/// Whether the recorder finished this file. The last thing that it does is to fill in the size of
/// the data.
pub fn is_finished(file: &[u8]) -> bool {
    let section = byte_order(file).and_then(|endian| Bytes::new(file, endian).at(DATA_SECTION));
    let section = section.and_then(|mut words| words.u64().zip(words.u64()));
    section
        .is_some_and(|(offset, size)| size > 0 && offset.saturating_add(size) <= file.len() as u64)
}

pub(crate) fn byte_order(front: &[u8]) -> Option<Endian> {
    let is_magic = |&endian: &Endian| Bytes::new(front, endian).u64() == Some(MAGIC);
    [Endian::Little, Endian::Big].into_iter().find(is_magic)
}

struct File<R> {
    input: R,
    endian: Endian,
}

impl<R: Read + Seek + Send + 'static> File<R> {
    fn header(mut self) -> Result<Header, Error> {
        let endian = self.endian;
        let header = self.read(0, FILE_HEADER).ok_or(Error::Damaged("header"))?;
        let words: Vec<u64> = header.as_chunks().0.iter().map(|&word| endian.u64(word)).collect();
        let &[_, _, attr_size, attrs, attrs_size, data, data_size, _, _, ref bitmap @ ..] =
            &words[..]
        else {
            return Err(Error::Damaged("header"));
        };
        let features = features_in(bitmap, endian);
        if features.contains(&feature::DIR_FORMAT) {
            return Err(Error::Split);
        }

        let mut metadata = Metadata::default();
        let events = self.events(attrs, attrs_size, attr_size, &mut metadata);
        events.ok_or(Error::Damaged("list of events"))?;
        let table = data.saturating_add(data_size);
        let is_unfinished =
            data_size == 0 || self.features(table, &features, &mut metadata).is_none();
        self.input.seek(SeekFrom::Start(data)).map_err(|_| Error::Damaged("header"))?;
        let data_size = (data_size != 0).then_some(data_size);
        Ok(Header { endian, metadata, data: Box::new(self.input), data_size, is_unfinished })
    }

    /// Each entry of `each` bytes is a `perf_event_attr`, then the section with its ids.
    fn events(&mut self, offset: u64, size: u64, each: u64, into: &mut Metadata) -> Option<()> {
        let attr_size = usize::try_from(each.checked_sub(SECTION)?).ok()?;
        let entries = self.read(offset, size)?;
        let mut entries = Bytes::new(&entries, self.endian);
        while !entries.rest.is_empty() {
            let attr = Bytes::new(entries.take(attr_size)?, self.endian);
            let ids = self.read(entries.u64()?, entries.u64()?)?;
            into.events.add(attr, Bytes::new(&ids, self.endian))?;
        }
        Some(())
    }

    /// The table has a section for each feature that is `present`, lowest first.
    fn features(&mut self, table: u64, present: &[u64], into: &mut Metadata) -> Option<()> {
        for (index, &feature) in (0..).zip(present).filter(|(_, it)| feature::USED.contains(it)) {
            let entry = self.read(table.checked_add(index * SECTION)?, SECTION)?;
            let mut entry = Bytes::new(&entry, self.endian);
            let data = self.read(entry.u64()?, entry.u64()?)?;
            into.add_feature(feature, Bytes::new(&data, self.endian))?;
        }
        Some(())
    }

    fn read(&mut self, offset: u64, size: u64) -> Option<Vec<u8>> {
        self.input.seek(SeekFrom::Start(offset)).ok()?;
        let bytes = read_up_to(&mut self.input, size.min(MAX_SECTION)).ok()?;
        (bytes.len() as u64 == size).then_some(bytes)
    }
}

/// The features are a bitmap of `long`s, which a 32-bit big-endian perf lays out in another order
/// than a 64-bit one. The host name, which every file of perf's has, tells the two apart.
fn features_in(bitmap: &[u64], endian: Endian) -> Vec<u64> {
    let is_set = |bit: u64| bitmap[bit as usize / 64] >> (bit % 64) & 1 != 0;
    let swap = if endian == Endian::Big && !is_set(feature::HOSTNAME) { 32 } else { 0 };
    (0..64 * bitmap.len() as u64).filter(|bit| is_set(bit ^ swap)).collect()
}

fn read_up_to(input: &mut impl Read, size: u64) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    input.take(size).read_to_end(&mut bytes).map_err(Error::Read)?;
    Ok(bytes)
}
