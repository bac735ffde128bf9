//! Whether a file is the one that ran.
//!
//! A build id settles that, unless perf read it from a file that had been replaced during the
//! recording. Without one, the evidence is a hash that `record` noted, or for a recording of this
//! machine the inode and the file's date.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::elf::Elf;
use super::host;
use perf_regs_perf_data::{FileHash, Inode, Recording};

/// What is known of the file that a task had mapped.
pub struct Mapped<'a> {
    /// As its record spells it.
    pub name: &'a [u8],
    pub path: &'a Path,
    /// The kernel marked its name as `(deleted)`.
    pub is_deleted: bool,
    pub inode: Option<Inode>,
    /// Where the mapping starts, if the file is an APK, which holds several libraries.
    pub offset_in_apk: Option<u64>,
    pub build_id: BuildId<'a>,
}

#[derive(Clone, Copy)]
pub enum BuildId<'a> {
    Unknown,
    /// The kernel read it from the mapping (`perf record --buildid-mmap`).
    OfMapping(&'a [u8]),
    /// perf read it from the file at the path, after the last sample.
    OfPath(&'a [u8]),
}

/// What the evidence says of a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Ran,
    /// Another file ran.
    Replaced,
    Unknown,
}

impl<'a> Mapped<'a> {
    /// The build id of the file that ran. `is_own` says whether the file at its path has an id.
    pub fn build_id(
        &self,
        recording: &Recording,
        is_own: impl Fn(&[u8]) -> bool,
    ) -> Option<&'a [u8]> {
        match self.build_id {
            BuildId::Unknown => None,
            BuildId::OfMapping(id) => Some(id),
            BuildId::OfPath(id) => {
                // If perf read the id before the file at the path was made, it read another file.
                let was_there = |file: &fs::Metadata| !is_newer(file, recording.metadata.written);
                let is_impostor = self.file_here(recording).filter(was_there).is_some_and(|file| {
                    self.judge(&file, latest_date_of_sample(recording)) == Verdict::Replaced
                });
                (!(is_impostor && is_own(id))).then_some(id)
            }
        }
    }

    /// Judges the file that this machine has at the path, without a build id.
    pub fn judge_file_here(&self, recording: &Recording) -> Verdict {
        if self.is_deleted {
            return Verdict::Replaced;
        }
        // A copy of a recording has a later date, and a pipe has none.
        let has_perfs_clock = recording.metadata.clock.is_none() && recording.now != 0;
        let by_uptime = has_perfs_clock.then(|| host::latest_date(recording.now)).flatten();
        let sampled = latest_date_of_sample(recording).into_iter().chain(by_uptime).min();
        self.file_here(recording).map_or(Verdict::Unknown, |file| self.judge(&file, sampled))
    }

    fn file_here(&self, recording: &Recording) -> Option<fs::Metadata> {
        let file = fs::metadata(self.path).ok().filter(fs::Metadata::is_file);
        file.filter(|_| !self.is_deleted && host::made(recording))
    }

    /// The sample was taken no later than `sampled`.
    fn judge(&self, file: &fs::Metadata, sampled: Option<SystemTime>) -> Verdict {
        // These are written after their samples were taken, and their records are made up.
        let is_injected = is_injected(&self.path.to_string_lossy());
        // A file that is overwritten keeps its inode.
        if !is_injected && is_newer(file, sampled) {
            return Verdict::Replaced;
        }
        let Some(inode) = self.inode else { return Verdict::Unknown };
        // Overlays and btrfs give the kernel another device than they give `stat`, and an overlay
        // may number its layers in the upper half of an inode's number.
        let is_same_device = device(&inode) == file.dev();
        let mask = if is_same_device { u64::MAX } else { u32::MAX.into() };
        if (inode.number ^ file.ino()) & mask != 0 {
            return if is_same_device && !is_injected {
                Verdict::Replaced
            } else {
                Verdict::Unknown
            };
        }
        // A linker deletes its old output, and often gets the same number for the new one.
        let has_generation = inode.generation != 0 && !is_injected;
        match has_generation.then(|| host::generation(self.path)).flatten() {
            Some(own) if u64::from(own) != inode.generation => Verdict::Replaced,
            _ => Verdict::Ran,
        }
    }
}

fn is_newer(file: &fs::Metadata, than: Option<SystemTime>) -> bool {
    // A file from the future has a wrong date, which proves nothing.
    than.is_some() && file.modified().ok().filter(|&time| time <= SystemTime::now()) > than
}

pub fn has_hash(elf: &Elf, hash: FileHash) -> bool {
    elf.path()
        .is_some_and(|path| File::open(path).and_then(FileHash::of).is_ok_and(|own| own == hash))
}

/// Whether all the code of `copy` is in `ran` too, as it is if stripping made one of the other.
pub fn has_same_code(copy: &Elf, ran: &Elf) -> bool {
    let mut sections = copy.sections.iter().filter(|section| section.is_code).peekable();
    sections.peek().is_some()
        && sections.all(|section| {
            let (start, end) = (section.addresses.start, section.addresses.end);
            let code = |elf: &Elf| elf.read(elf.offset_of(start)?, end - start);
            start == end || code(copy).is_some_and(|own| Some(own) == code(ran))
        })
}

/// The device number as `stat` gives it.
fn device(inode: &Inode) -> u64 {
    let (major, minor) = (u64::from(inode.major), u64::from(inode.minor));
    (minor & !0xff) << 12 | major << 8 | minor & 0xff
}

/// The current sample was taken at this date or earlier.
fn latest_date_of_sample(recording: &Recording) -> Option<SystemTime> {
    let (metadata, now) = (&recording.metadata, recording.now);
    if let Some(clock) = metadata.clock.filter(|_| now != 0) {
        return Some(clock.date(now));
    }
    let times = metadata.sample_times.filter(|&(first, _)| first <= now);
    let to_come = times.map_or(0, |(_, last)| last.saturating_sub(now));
    // The two clocks may differ in speed by a thousandth.
    metadata.written?.checked_sub(Duration::from_nanos(to_come - to_come / 1000))
}

/// Whether this is one of the files into which `perf inject --jit` puts a generated function.
pub fn is_injected(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    name.starts_with("jitted-") && name.ends_with(".so")
}
