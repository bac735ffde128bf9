//! Whether the file at a recorded path is still the one that ran.
//!
//! The build ids in a recording's header do not settle that: perf reads them from the files when
//! the recording ends, so a file that was replaced meanwhile is noted with the new one's id.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::host;
use perf_regs_perf_data::{Inode, Recording};

/// What is known of the file that a task had mapped.
pub struct Mapped<'a> {
    pub path: &'a Path,
    /// The kernel marked its path as `(deleted)`.
    pub is_deleted: bool,
    pub inode: Option<Inode>,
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

impl<'a> BuildId<'a> {
    pub fn bytes(self) -> Option<&'a [u8]> {
        match self {
            Self::Unknown => None,
            Self::OfMapping(id) | Self::OfPath(id) => Some(id),
        }
    }
}

impl Mapped<'_> {
    /// Whether neither the path nor the build id leads to the file of the current sample.
    pub fn is_replaced(&self, recording: &Recording) -> bool {
        match self.build_id {
            BuildId::OfMapping(_) => false,
            // These are written after their samples were taken.
            _ if is_injected(&self.path.to_string_lossy()) => false,
            BuildId::Unknown if self.is_deleted => true,
            _ if self.is_deleted || !host::made(recording) => false,
            _ => fs::metadata(self.path).is_ok_and(|file| self.differs_from(&file, recording)),
        }
    }

    fn differs_from(&self, file: &fs::Metadata, recording: &Recording) -> bool {
        // A file from the future has a wrong date, which proves nothing.
        let modified = file.modified().ok().filter(|&time| time <= SystemTime::now());
        let is_newer_than = |time: Option<SystemTime>| time.is_some() && modified > time;
        if self.build_id.bytes().is_some() && is_newer_than(recording.metadata.written) {
            // perf read the id before this file was made, so the id can be trusted to judge it.
            return false;
        }
        // Overlays and btrfs give the kernel another device than they give `stat`.
        let on_same_device = self.inode.filter(|inode| device(inode) == file.dev());
        on_same_device.is_some_and(|inode| inode.number != file.ino())
            || is_newer_than(latest_date_of_sample(recording))
    }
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
