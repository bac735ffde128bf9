//! Files, folders and pipes.

use alloc::vec;
use alloc::vec::Vec;
use core::mem::zeroed;
use core::ops::Deref;

use linux_raw_sys::general::{
    AT_FDCWD, O_APPEND, O_CLOEXEC, O_CREAT, O_LARGEFILE, O_NOCTTY, O_NONBLOCK, O_WRONLY, POLLIN,
    POLLOUT, S_IFMT, S_IFREG,
};
use linux_raw_sys::ioctl::{FIOCLEX, FIONBIO, FS_IOC_GETVERSION};

use super::call::Result;

/// A descriptor that something else owns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Fd(pub i32);

pub const STDOUT: Fd = Fd(1);
pub const STDERR: Fd = Fd(2);

/// What `stat` says of a regular file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Status {
    pub inode: u64,
    pub size: u64,
    /// In nanoseconds since 1970.
    pub modified: u64,
}

impl Fd {
    pub fn read(self, into: &mut [u8]) -> Result<usize> {
        // SAFETY: The kernel writes only within the slice.
        unsafe { syscall!(__NR_read, self.0, into.as_mut_ptr(), into.len()) }
    }

    /// Fills `into` from `offset` on, if the file has that much.
    pub fn read_at(self, offset: u64, into: &mut [u8]) -> Option<()> {
        self.seek(offset).ok()?;
        (self.read(into) == Ok(into.len())).then_some(())
    }

    /// Gives `visit` the rest of the file, piece by piece.
    pub fn for_each_piece(self, visit: &mut dyn FnMut(&[u8])) -> Result {
        let mut piece = vec![0; 16 << 10];
        while let count @ 1.. = self.read(&mut piece)? {
            visit(&piece[..count]);
        }
        Ok(())
    }

    pub fn write(self, bytes: &[u8]) -> Result<usize> {
        // SAFETY: The kernel reads only within the slice.
        unsafe { syscall!(__NR_write, self.0, bytes.as_ptr(), bytes.len()) }
    }

    pub fn write_all(self, mut bytes: &[u8]) -> Result {
        while !bytes.is_empty() {
            bytes = &bytes[self.write(bytes)?..];
        }
        Ok(())
    }

    pub fn seek(self, offset: u64) -> Result {
        #[cfg(target_pointer_width = "32")]
        let result = {
            let mut reached = 0u64;
            // SAFETY: The kernel writes one `u64`.
            unsafe { syscall!(__NR__llseek, self.0, offset >> 32, offset, &raw mut reached, 0) }
        };
        #[cfg(target_pointer_width = "64")]
        // SAFETY: It takes only numbers.
        let result = unsafe { syscall!(__NR_lseek, self.0, offset, 0) };
        result.map(drop)
    }

    /// `None` unless it is a regular file.
    #[allow(clippy::unnecessary_cast, reason = "each CPU has other types")]
    pub fn status(self) -> Option<Status> {
        #[cfg(target_pointer_width = "64")]
        use linux_raw_sys::general::{__NR_fstat as FSTAT, stat as Stat};
        #[cfg(target_pointer_width = "32")]
        use linux_raw_sys::general::{__NR_fstat64 as FSTAT, stat64 as Stat};

        // SAFETY: The struct has only numbers, and is the one that the kernel fills.
        let stat = unsafe {
            let mut stat: Stat = zeroed();
            super::call::call(FSTAT, &[self.0 as usize, &raw mut stat as usize]).ok()?;
            stat
        };
        let modified = (stat.st_mtime as u64)
            .wrapping_mul(1_000_000_000)
            .wrapping_add(stat.st_mtime_nsec as u64);
        let status = Status { inode: stat.st_ino as u64, size: stat.st_size as u64, modified };
        (stat.st_mode as u32 & S_IFMT == S_IFREG).then_some(status)
    }

    /// The generation of a regular file's inode, if its file system tells it.
    pub fn generation(self) -> Option<u32> {
        let mut room = [0u32; 2];
        // SAFETY: The kernel writes an `int`, or at most a `long`.
        unsafe { syscall!(__NR_ioctl, self.0, FS_IOC_GETVERSION, &raw mut room) }.ok()?;
        Some(room[0])
    }

    pub fn set_blocking(self, blocks: bool) -> Result {
        let on = i32::from(!blocks);
        // SAFETY: The kernel reads one `int`.
        unsafe { syscall!(__NR_ioctl, self.0, FIONBIO, &raw const on) }.map(drop)
    }

    pub fn close_on_exec(self) -> Result {
        // SAFETY: It takes only numbers.
        unsafe { syscall!(__NR_ioctl, self.0, FIOCLEX) }.map(drop)
    }

    /// Makes `other` a copy that stays open across `exec`.
    pub fn copy_to(self, other: Fd) -> Result {
        // SAFETY: It takes only numbers.
        unsafe { syscall!(__NR_dup3, self.0, other.0, 0) }.map(drop)
    }
}

/// A descriptor that is closed when it is dropped, and by `exec`.
pub struct File(Fd);

impl File {
    pub(super) fn new(number: usize) -> Self {
        Self(Fd(number as i32))
    }

    /// Opens it for reading. A pipe or a terminal in its place holds nothing up.
    pub fn open(path: &[u8]) -> Result<Self> {
        Self::open_with(path, O_NONBLOCK | O_NOCTTY)
    }

    /// Opens it for writing. If it is new, only its owner can read it.
    pub fn create(path: &[u8]) -> Result<Self> {
        Self::open_with(path, O_WRONLY | O_CREAT | O_NOCTTY)
    }

    /// Opens one that exists, to write at its end.
    pub fn append(path: &[u8]) -> Result<Self> {
        Self::open_with(path, O_WRONLY | O_APPEND)
    }

    fn open_with(path: &[u8], flags: u32) -> Result<Self> {
        let (path, flags) = (terminated(path), flags | O_CLOEXEC | O_LARGEFILE);
        // SAFETY: The path ends with a NUL, and the descriptor is new.
        unsafe { syscall!(__NR_openat, AT_FDCWD, path.as_ptr(), flags, 0o600) }.map(Self::new)
    }
}

impl Deref for File {
    type Target = Fd;

    fn deref(&self) -> &Fd {
        &self.0
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: It takes only a number.
        unsafe { syscall!(__NR_close, self.0.0) }.ok();
    }
}

pub(super) fn terminated(path: &[u8]) -> Vec<u8> {
    [path, b"\0"].concat()
}

pub fn read_file(path: &[u8]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.for_each_piece(&mut |piece| bytes.extend_from_slice(piece)).map(|()| bytes)
}

/// Gives `visit` each line of a file that may be large, without its end.
pub fn for_each_line(path: &str, visit: &mut dyn FnMut(&[u8])) -> Result {
    let mut line = Vec::new();
    File::open(path.as_bytes())?.for_each_piece(&mut |piece| {
        for part in piece.split_inclusive(|&byte| byte == b'\n') {
            line.extend_from_slice(part);
            if let Some(whole) = line.strip_suffix(b"\n") {
                visit(whole);
                line.clear();
            }
        }
    })
}

/// Gives `visit` each name in a folder, but for those that start with a dot.
pub fn list(folder: &str, visit: &mut dyn FnMut(&str)) -> Result {
    /// Where a `linux_dirent64` has its size, and then its type and its name.
    const SIZE: usize = 16;
    let (folder, mut room) = (File::open(folder.as_bytes())?, [0u64; 512]);
    while let count @ 1.. =
        // SAFETY: The kernel writes only within the array.
        unsafe {
            syscall!(__NR_getdents64, folder.0.0, &raw mut room, size_of_val(&room))
        }?
    {
        let mut entries: &[u8] = &bytemuck::cast_slice(&room)[..count];
        while let Some([first, second, _, name @ ..]) = entries.get(SIZE..) {
            let name = name.split(|&byte| byte == 0).next().and_then(|it| str::from_utf8(it).ok());
            name.into_iter().filter(|name| !name.starts_with('.')).for_each(&mut *visit);
            entries = &entries[u16::from_ne_bytes([*first, *second]).into()..];
        }
    }
    Ok(())
}

pub fn rename(from: &[u8], to: &[u8]) -> Result {
    let (from, to) = (terminated(from), terminated(to));
    // SAFETY: Both paths end with a NUL.
    unsafe { syscall!(__NR_renameat2, AT_FDCWD, from.as_ptr(), AT_FDCWD, to.as_ptr(), 0) }.map(drop)
}

/// The end to read, and the end to write.
pub fn pipe() -> Result<[File; 2]> {
    let mut ends = [0i32; 2];
    // SAFETY: The kernel writes two new descriptors.
    unsafe { syscall!(__NR_pipe2, &raw mut ends, O_CLOEXEC) }.map(|_| ends.map(|end| File(Fd(end))))
}

/// A `pollfd`.
#[repr(C)]
pub struct Poll {
    fd: i32,
    wanted: u16,
    found: u16,
}

impl Poll {
    /// With `None` it is never ready.
    pub fn readable(fd: Option<Fd>) -> Self {
        Self { fd: fd.map_or(-1, |fd| fd.0), wanted: POLLIN as u16, found: 0 }
    }

    pub fn writable(fd: Option<Fd>) -> Self {
        Self { wanted: POLLOUT as u16, ..Self::readable(fd) }
    }

    pub fn hung_up(fd: Fd) -> Self {
        Self { wanted: 0, ..Self::readable(Some(fd)) }
    }

    pub fn is_ready(&self) -> bool {
        self.found != 0
    }
}

/// Waits until one is ready, for at most `milliseconds`. Gives whether any is.
pub fn poll(all: &mut [Poll], milliseconds: u32) -> bool {
    let mut time = [milliseconds / 1000, milliseconds % 1000 * 1_000_000].map(|part| part as usize);
    // SAFETY: The kernel stays within the slice and the `timespec`.
    unsafe { syscall!(__NR_ppoll, all.as_mut_ptr(), all.len(), &raw mut time) }
        .is_ok_and(|count| count > 0)
}
