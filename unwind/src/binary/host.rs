//! What this machine and its kernel can supply for a recording that was made here.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use perf_regs_perf_data::Recording;

/// Whether the recording may have been made on this machine, to judge by its name.
pub fn made(recording: &Recording) -> bool {
    let own = || fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    recording.metadata.hostname.as_ref().is_none_or(|name| name == own().trim_end())
}

pub fn has_release(release: &str) -> bool {
    fs::read_to_string("/proc/sys/kernel/osrelease").is_ok_and(|own| own.trim_end() == release)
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
