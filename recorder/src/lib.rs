//! The recorder: one static program that opens perf events, reads their rings, and writes a
//! [stream](perf_regs_stream). It has no C library, no threads and no floating point.
//!
//! | Module | Job |
//! |---|---|
//! | `options`, `spelling` | The command line, and perf's names for events |
//! | `events` | Opening them, their rings, and why a kernel refuses |
//! | `program` | The program that it starts |
//! | `probes` | The functions of `--at` |
//! | `elf` | What it reads of a binary |
//! | `tasks`, `binaries`, `kernel` | What the samples' addresses refer to |
//! | `collector` | From the rings to the link |
//! | `session` | The recording, from start to end |
//! | `link` | The way to the host, or to a file |
//! | `sys` | System calls, and what a C library would do before `main` |

#![no_std]
#![cfg_attr(any(target_arch = "mips", target_arch = "mips64"), feature(asm_experimental_arch))]

extern crate alloc;

#[macro_use]
mod failure;

mod binaries;
mod collector;
mod elf;
mod events;
mod kernel;
mod link;
mod options;
mod probes;
mod program;
mod records;
#[cfg(freestanding)]
mod runtime;
mod session;
pub mod spelling;
mod sys;
mod tasks;
mod text;

use core::ffi::CStr;

pub use failure::Failure;

use crate::link::Link;
use crate::options::{Options, USAGE};

/// Does what `arguments` say, and gives the exit status. A program gets these `variables`.
pub fn run(arguments: &[&'static CStr], variables: &[&'static CStr]) -> u8 {
    // On a device we run from a descriptor, which the program must not inherit.
    let own = arguments.first().and_then(|name| name.to_str().ok()?.strip_prefix("/proc/self/fd/"));
    own.and_then(text::number).map(|number| sys::Fd(number).close_on_exec());
    let mut link = Link::default();
    let result = Options::parse(arguments).and_then(|options| match options {
        Some(options) => session::record(&options, variables, &mut link),
        None => Ok(sys::STDOUT.write_all(USAGE.as_bytes()).map_or(1, |()| 0)),
    });
    result.unwrap_or_else(|failure| link.fail(&failure))
}
