//! A system call, and its errors.

use core::fmt;

use linux_raw_sys::errno;

/// An error number. MIPS has its own numbering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub u32);

pub type Result<T = ()> = core::result::Result<T, Errno>;

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            errno::EPERM | errno::EACCES => "permission denied",
            errno::ENOENT | errno::ENOTDIR => "no such file or folder",
            errno::EISDIR => "it is a folder",
            errno::ENOEXEC => "it is not a program for this machine",
            errno::ENOMEM => "out of memory",
            errno::EBUSY => "it is busy",
            errno::EINVAL => "invalid argument",
            errno::EMFILE => "too many open files",
            errno::ENOSPC | errno::EDQUOT => "no space left",
            errno::EFBIG => "the file is too large",
            errno::EROFS => "the file system is read-only",
            errno::ENOSYS => "the kernel lacks the system call",
            errno::EOPNOTSUPP => "not supported",
            other => return write!(f, "error {other}"),
        })
    }
}

/// # Safety
///
/// As the system call needs it.
pub unsafe fn call(number: u32, given: &[usize]) -> Result<usize> {
    let arguments = core::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    loop {
        // SAFETY: The caller answers for it.
        match unsafe { super::arch::syscall(number, arguments) } {
            error if error == -(errno::EINTR as isize) => {}
            error @ -4095..0 => return Err(Errno(-error as u32)),
            result => return Ok(result.cast_unsigned()),
        }
    }
}
