//! The files that tasks map: which each is, noted while it runs, and its bytes for a host that
//! lacks it.

use alloc::format;
use alloc::vec::Vec;

use linux_raw_sys::general::{CLOCK_MONOTONIC, CLOCK_REALTIME};
use perf_regs_stream::{File as Sent, Message};

use crate::elf::Elf;
use crate::link::Link;
use crate::records::Mapping;
use crate::sys::{self, File, Status};

/// Each holds a descriptor. Further ones go without an identity.
const MOST: usize = 2048;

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
            let build_id = Elf::read(*file).and_then(|elf| elf.build_id()).unwrap_or_default();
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

/// The file of a mapping, even if it has been removed.
pub fn open(mapping @ &Mapping { pid, start, end, path, .. }: &Mapping) -> Option<(File, Status)> {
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
