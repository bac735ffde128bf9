//! Mappings.

use core::ptr;

use linux_raw_sys::general::{MAP_ANONYMOUS, MAP_PRIVATE, MAP_SHARED, PROT_READ, PROT_WRITE};

use super::call::Result;
use super::file::Fd;

/// Maps the start of `file`, or else zeros, for reading and writing.
pub fn map(file: Option<Fd>, size: usize) -> Result<*mut u8> {
    let (kind, fd) = file.map_or((MAP_PRIVATE | MAP_ANONYMOUS, -1), |file| (MAP_SHARED, file.0));
    #[cfg(target_pointer_width = "32")]
    // SAFETY: The kernel picks the address, so no existing memory is replaced.
    let start = unsafe { syscall!(__NR_mmap2, 0, size, PROT_READ | PROT_WRITE, kind, fd, 0) };
    #[cfg(target_pointer_width = "64")]
    // SAFETY: As above.
    let start = unsafe { syscall!(__NR_mmap, 0, size, PROT_READ | PROT_WRITE, kind, fd, 0) };
    start.map(ptr::with_exposed_provenance_mut)
}

/// # Safety
///
/// It is a whole mapping from [`map`], which is not used again.
pub unsafe fn unmap(start: *mut u8, size: usize) {
    // SAFETY: The caller answers for it.
    unsafe { syscall!(__NR_munmap, start, size) }.ok();
}
