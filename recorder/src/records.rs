//! The records that are not samples: reading the kernel's, and making up more.
//!
//! Each ends with its task, its time, its CPU and, among several events, an id.

use alloc::vec::Vec;

use bytemuck::{cast, cast_slice};
use perf_regs_events::{Record, kind};
use perf_regs_uapi::sample::misc;

const MISC_EXEC: u16 = 1 << 13;
const MISC_DATA: u16 = 1 << 13;
const MISC_BUILD_ID: u16 = 1 << 14;
/// Where an `MMAP2` record has the device, the inode and its generation, or else the build id.
const IDENTITY: core::ops::Range<usize> = 5..8;

/// A mapping of code.
pub struct Mapping<'a> {
    pub pid: u32,
    pub start: u64,
    pub end: u64,
    pub inode: u64,
    pub generation: u64,
    pub path: &'a [u8],
}

/// What a record means for a process's code.
pub enum Change<'a> {
    Map(Mapping<'a>),
    Fork { parent: u32, child: u32 },
    Exec { pid: u32 },
}

impl<'a> Change<'a> {
    pub fn of(kind: u32, misc: u16, words: &'a [u64]) -> Option<Self> {
        let [pid, other]: [u32; 2] = cast(*words.get(1)?);
        match (kind, words) {
            (kind::MMAP2, &[_, _, start, size, _, _, inode, generation, _, ref path @ ..])
                if misc & MISC_DATA == 0 =>
            {
                let path = cast_slice(path).split(|&byte: &u8| byte == 0).next()?;
                Some(Self::Map(Mapping {
                    pid,
                    start,
                    end: start.saturating_add(size),
                    inode,
                    generation,
                    path,
                }))
            }
            (kind::FORK, _) if pid != other => Some(Self::Fork { parent: other, child: pid }),
            (kind::COMM, _) if misc & MISC_EXEC != 0 => Some(Self::Exec { pid }),
            _ => None,
        }
    }
}

/// Whether a record is of a mapping that no reader needs. Of data, perf needs the read-only parts
/// of files, since it finds the unwind tables through those.
pub fn is_needless(record: &Record) -> bool {
    const WRITE: u32 = 2;
    let is_read_only_file =
        |&[inode, _, access]: &[u64; 3]| inode != 0 && cast::<_, [u32; 2]>(access)[0] & WRITE == 0;
    record.kind == kind::MMAP2
        && record.misc & MISC_DATA != 0
        && !record.words.get(6..).and_then(<[u64]>::first_chunk).is_some_and(is_read_only_file)
}

/// The flags in a record's header.
pub fn misc_of(words: &[u64]) -> u16 {
    cast::<_, [u16; 4]>(words[0])[2]
}

/// Marks a made-up record of a mapping as one of data.
pub fn mark_as_data(words: &mut [u64]) {
    bytemuck::cast_slice_mut::<_, u16>(words)[2] |= MISC_DATA;
}

/// A mapping's record with the build id in place of the inode, as Linux 5.12 can write it.
pub fn with_build_id(words: &[u64], id: &[u8]) -> Vec<u64> {
    let mut words = words.to_vec();
    let mut header: [u16; 4] = cast(words[0]);
    header[2] |= MISC_BUILD_ID;
    words[0] = cast(header);
    let identity: &mut [u8] = bytemuck::cast_slice_mut(&mut words[IDENTITY]);
    identity.fill(0);
    identity[0] = id.len() as u8;
    identity[4..][..id.len()].copy_from_slice(id);
    words
}

/// Where the events' records have their time and their id.
#[derive(Clone, Copy)]
pub struct Format {
    pub has_id: bool,
}

impl Format {
    #[inline]
    pub fn time(self, record: &Record) -> u64 {
        let id = usize::from(self.has_id);
        let place = if record.kind == kind::SAMPLE {
            3 + id
        } else {
            record.words.len().wrapping_sub(2 + id)
        };
        record.words.get(place).copied().unwrap_or(0)
    }

    /// A sample's process, and its id if it has one.
    #[inline]
    pub fn owner(self, words: &[u64]) -> Option<(u32, Option<u64>)> {
        let [pid, _]: [u32; 2] = cast(*words.get(2 + usize::from(self.has_id))?);
        Some((pid, self.has_id.then(|| words[1])))
    }

    /// A record of `fields`, and then of `text` if there is one. An id of 0 stands for the first
    /// event.
    pub fn record(self, kind: u32, fields: &[u64], text: Option<&[u8]>, time: u64) -> Vec<u64> {
        let mut words = [&[0], fields].concat();
        if let Some(text) = text {
            words.resize(words.len() + text.len() / 8 + 1, 0);
            bytemuck::cast_slice_mut(&mut words[1 + fields.len()..])[..text.len()]
                .copy_from_slice(text);
        }
        words.extend_from_slice(&[0, time, 0, 0][..3 + usize::from(self.has_id)]);
        words[0] = cast([kind, cast([misc::USER, size_of_val(&words[..]) as u16])]);
        words
    }
}
