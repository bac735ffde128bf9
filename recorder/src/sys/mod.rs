//! System calls, each as Linux 4.9 has it.

#![expect(unsafe_code, reason = "there is no C library to make them")]

/// Makes a system call. Each argument is a number or a raw pointer.
macro_rules! syscall {
    ($name:ident $(, $argument:expr)*) => {
        $crate::sys::call::call(linux_raw_sys::general::$name, &[$($argument as usize),*])
    };
}

mod arch;
mod call;
mod file;
mod memory;
mod perf;
mod process;

pub use arch::{ABI, MASKS};
pub use call::{Errno, Result};
pub use file::{
    Fd, File, Poll, STDERR, STDOUT, Status, for_each_line, list, pipe, poll, read_file, rename,
};
#[cfg(freestanding)]
pub use memory::{map, unmap};
pub use perf::{Control, RingMemory, control, event_id, open_event};
pub use process::*;
