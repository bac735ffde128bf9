//! The files that tasks map: which each is, noted while it runs, and its bytes for a host that lacks it.

use alloc::format;
use alloc::vec;
use alloc::vec::Vec;

use linux_raw_sys::general::{CLOCK_MONOTONIC, CLOCK_REALTIME};
use perf_regs_stream::{File as Sent, Message};

use crate::link::Link;
use crate::records::Mapping;
use crate::sys::{self, Fd, File, Status};

/// Each holds a descriptor. Further ones go without an identity.
const MOST: usize = 2048;
/// What a record has room for.
const MOST_OF_ID: usize = 20;

struct Binary {
    path: Vec<u8>,
    /// It is kept open, so that it can be read after it has been replaced or removed.
    file: File,
    status: Status,
    build_id: Vec<u8>,
}

impl Binary {
    /// Gives `visit` its bytes. False if it has been written to since it ran.
    fn read(&self, visit: &mut dyn FnMut(&[u8])) -> bool {
        let is_same = || self.file.status() == Some(self.status);
        is_same()
            && self.file.seek(0).and_then(|()| self.file.for_each_piece(visit)).is_ok()
            && is_same()
    }
}

#[derive(Default)]
pub struct Binaries(Vec<Binary>);

impl Binaries {
    /// The number and the build id of the file that was mapped at `time`, if it can be told.
    pub fn note(&mut self, mapping: &Mapping, time: u64, link: &mut Link) -> Option<(u32, &[u8])> {
        let is_it = |binary: &Binary| {
            has_inode(binary.status, mapping)
                && binary.path == mapping.path
                && binary.file.status() == Some(binary.status)
        };
        let number = self.0.iter().rposition(is_it).or_else(|| {
            let (file, status) = open(mapping).filter(|_| self.0.len() < MOST)?;
            let build_id = build_id(*file).unwrap_or_default();
            link.send(&Message::Binary { path: mapping.path, build_id: &build_id });
            self.0.push(Binary { path: mapping.path.into(), file, status, build_id });
            Some(self.0.len() - 1)
        })?;
        // It may have been written to between the mapping and now. A later date is a wrong clock's.
        let (binary, now) = (&self.0[number], sys::time(CLOCK_REALTIME));
        let mapped = now.saturating_sub(sys::time(CLOCK_MONOTONIC).saturating_sub(time));
        let is_newer = time != 0 && (mapped + 1..=now).contains(&binary.status.modified);
        (!is_newer).then_some((number as u32, &binary.build_id))
    }

    /// Sends the hash of each that has no build id.
    pub fn send_hashes(&self, link: &mut Link) {
        for (number, binary) in (0..).zip(&self.0).filter(|(_, binary)| binary.build_id.is_empty())
        {
            let mut hash = hmac_sha256::Hash::new();
            let mut pieces = 0u8;
            let mut add = |piece: &[u8]| {
                hash.update(piece);
                // A large file takes a slow CPU so long that the host would take the link for dead.
                pieces = pieces.wrapping_add(1);
                if pieces == 0 {
                    link.send(&Message::Round);
                    link.push();
                }
            };
            if binary.read(&mut add) {
                link.send_and_wait(&Message::Hash { binary: number, sha256: &hash.finalize() });
            }
        }
    }

    pub fn send(&self, number: u32, link: &mut Link) {
        let mut send = |bytes: &[u8]| {
            link.send_and_wait(&Message::Piece { file: Sent::Binary { number }, bytes })
        };
        if self.0.get(number as usize).is_some_and(|binary| binary.read(&mut send)) {
            send(&[]);
        }
    }
}

/// An overlay may put a number of its own in the upper half.
fn has_inode(status: Status, mapping: &Mapping) -> bool {
    status.inode as u32 == mapping.inode as u32
}

fn open(mapping @ &Mapping { pid, start, end, path, .. }: &Mapping) -> Option<(File, Status)> {
    // Even to open a device may do something.
    if mapping.inode == 0 || (path.starts_with(b"/dev/") && !path.starts_with(b"/dev/shm/")) {
        return None;
    }
    // The first takes root, the second is for a task in a container, and both need the task alive.
    let mapped = format!("/proc/{pid}/map_files/{start:x}-{end:x}");
    let in_root = [format!("/proc/{pid}/root").as_bytes(), path].concat();
    let program = format!("/proc/{pid}/exe");
    [mapped.as_bytes(), &in_root, path, program.as_bytes()].into_iter().find_map(|path| {
        let file = File::open(path).ok()?;
        let status = file.status().filter(|&status| has_inode(status, mapping))?;
        let is_other =
            |generation: u32| mapping.generation != 0 && mapping.generation != generation.into();
        (!file.generation().is_some_and(is_other)).then_some((file, status))
    })
}

/// The GNU build id in the notes of an ELF file with our byte order.
fn build_id(file: Fd) -> Option<Vec<u8>> {
    const PT_NOTE: u64 = 4;
    let read = |offset: u64, size: u64| {
        let mut bytes = vec![0; size.min(16 << 10) as usize];
        file.read_at(offset, &mut bytes).map(|()| bytes)
    };
    let header = read(0, 64).filter(|header| header.starts_with(b"\x7fELF"))?;
    // The size of an address; e_phoff, and e_phentsize before e_phnum; p_offset and p_filesz.
    let (long, table, sizes, offset, size) =
        if header[4] == 2 { (8, 32, 54, 8, 32) } else { (4, 28, 42, 4, 16) };
    let (each, count) = (field(&header, sizes, 2)?, field(&header, sizes + 2, 2)?);
    let segments = read(field(&header, table, long)?, each * count)?;
    let mut notes =
        segments.chunks(each.max(1) as usize).filter(|it| field(it, 0, 4) == Some(PT_NOTE));
    notes.find_map(|it| id_among(&read(field(it, offset, long)?, field(it, size, long)?)?))
}

fn id_among(mut notes: &[u8]) -> Option<Vec<u8>> {
    const GNU_BUILD_ID: u64 = 3;
    loop {
        let (name_size, size) = (field(notes, 0, 4)? as u16, field(notes, 4, 4)? as u16);
        let (name, rest) =
            notes.get(12..)?.split_at_checked(usize::from(name_size).next_multiple_of(4))?;
        if name == b"GNU\0" && field(notes, 8, 4)? == GNU_BUILD_ID {
            return Some(rest.get(..MOST_OF_ID.min(size.into()))?.into());
        }
        notes = rest.get(usize::from(size).next_multiple_of(4)..)?;
    }
}

fn field(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    let mut all = [0; 8];
    let first = if cfg!(target_endian = "big") { 8 - size } else { 0 };
    all[first..first + size].copy_from_slice(bytes.get(offset..offset + size)?);
    Some(u64::from_ne_bytes(all))
}
