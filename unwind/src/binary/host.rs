//! What this machine and its kernel can supply for a recording that was made here.

use std::ffi::c_long;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use perf_regs_perf_data::Recording;
use rustix::ioctl::{self, Updater, opcode};
use rustix::time::{ClockId, clock_gettime};

/// Whether the recording may have been made on this machine, to judge by its name.
pub fn made(recording: &Recording) -> bool {
    let own = || fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    recording.metadata.hostname.as_ref().is_none_or(|name| name == own().trim_end())
}

pub fn has_release(release: &str) -> bool {
    fs::read_to_string("/proc/sys/kernel/osrelease").is_ok_and(|own| own.trim_end() == release)
}

/// The generation of a regular file's inode, if its file system tells it.
#[expect(unsafe_code, reason = "no crate wraps this ioctl")]
pub fn generation(path: &Path) -> Option<u32> {
    const FS_IOC_GETVERSION: ioctl::Opcode = opcode::read::<c_long>(b'v', 1);
    let (file, mut answer) = (File::open(path).ok()?, [0u32; 2]);
    // SAFETY: the request's number says that it writes a `long`, and file systems write an `int` at
    // its start. `answer` has room for either, and any bytes are valid in it.
    unsafe { ioctl::ioctl(file, Updater::<FS_IOC_GETVERSION, _>::new(&mut answer)) }.ok()?;
    Some(answer[0])
}

/// The latest date at which perf's clock can have shown `time`. It counts from the start of a boot,
/// which was this one or an earlier one.
pub fn latest_date(time: u64) -> Option<SystemTime> {
    let uptime = Duration::try_from(clock_gettime(ClockId::Monotonic)).ok()?;
    // NTP changes the speed of the other clocks by up to 500 parts in a million.
    let slack = uptime.max(Duration::from_nanos(time)) / 2000 + Duration::from_secs(1);
    SystemTime::now().checked_sub(uptime)?.checked_add(Duration::from_nanos(time) + slack)
}

/// This process's vDSO.
pub fn vdso() -> Option<Vec<u8>> {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let line = maps.lines().find(|line| line.ends_with(" [vdso]"))?;
    let mut bounds = line.split(['-', ' ']).map(|hex| u64::from_str_radix(hex, 16).ok());
    let (start, end) = (bounds.next()??, bounds.next()??);
    let mut image = vec![0; usize::try_from(end - start).ok()?];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut image, start).ok()?;
    Some(image)
}
