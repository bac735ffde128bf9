//! Libraries that Android maps straight from an APK, a zip file that stores them uncompressed.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use memchr::memmem;
use perf_regs_perf_data::Bytes;
use perf_regs_uapi::Endian;

use crate::binary::elf::Elf;

/// The record that ends a zip file, with the longest comment.
const MAX_END: u64 = 22 + 0xffff;
const MAX_DIRECTORY: u32 = 64 << 20;

/// Which library of an APK was mapped.
#[derive(Clone, Copy)]
pub enum Member<'a> {
    /// The kernel gives the APK's path, and offsets in the APK.
    At(u64),
    /// simpleperf gives `APK!/NAME`, and offsets in the library.
    Named(&'a [u8]),
}

impl Member<'_> {
    pub fn open(self, apk: PathBuf) -> Option<Elf> {
        let (_, part) = self.find(&apk)?;
        Elf::open_part(apk, part, matches!(self, Self::At(_)))
    }

    /// Its name, and where it is stored.
    pub fn find(self, apk: &Path) -> Option<(Vec<u8>, Range<u64>)> {
        let size = apk.metadata().ok().filter(|it| it.is_file())?.len();
        let file = File::open(apk).ok()?;
        let read = |offset, size: u64| {
            let mut bytes = vec![0; size as usize];
            file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
        };
        let tail = read(size.saturating_sub(MAX_END), size.min(MAX_END))?;
        let mut end = numbers(&tail[memmem::rfind(&tail, b"PK\x05\x06")?..]).at(12)?;
        let (size, offset) = (end.u32().filter(|&size| size <= MAX_DIRECTORY)?, end.u32()?);
        let directory = read(offset.into(), size.into())?;

        let mut rest = numbers(&directory);
        let stored = std::iter::from_fn(|| Entry::read(&mut rest)).filter(|entry| entry.is_stored);
        let entry = match self {
            Self::At(offset) => stored.filter(|it| it.header < offset).max_by_key(|it| it.header),
            Self::Named(name) => stored.filter(|entry| entry.name == name).last(),
        }?;
        // The padding that aligns it is only in its own header.
        let header = read(entry.header, 30)?;
        let mut lengths = numbers(&header).at(26)?;
        let start = entry.header + 30 + u64::from(lengths.u16()?) + u64::from(lengths.u16()?);
        let part = start..start + entry.size;
        let is_outside = matches!(self, Self::At(offset) if !part.contains(&offset));
        (!is_outside).then(|| (entry.name.into(), part))
    }
}

fn numbers(bytes: &[u8]) -> Bytes<'_> {
    Bytes::new(bytes, Endian::Little)
}

/// An entry of the central directory.
struct Entry<'a> {
    name: &'a [u8],
    is_stored: bool,
    size: u64,
    /// The offset of its own header.
    header: u64,
}

impl<'a> Entry<'a> {
    fn read(rest: &mut Bytes<'a>) -> Option<Self> {
        let fixed = numbers(rest.take(46).filter(|it| it.starts_with(b"PK\x01\x02"))?);
        let length = |at| fixed.at(at)?.u16().map(usize::from);
        let name = rest.take(length(28)?)?;
        rest.take(length(30)? + length(32)?)?;
        let (size, header) = (fixed.at(20)?.u32()?.into(), fixed.at(42)?.u32()?.into());
        Some(Self { name, is_stored: length(10)? == 0, size, header })
    }
}
