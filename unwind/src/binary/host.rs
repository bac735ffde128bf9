//! What the running kernel can supply for a recording that was made on it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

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
