//! Boots guests, runs programs in them and reads the results.
//!
//! A [`Lab`] builds what is needed, a [`Job`] says what to run, and a [`Guest`] runs it. This is the
//! inside of the `perf-regs` command, not a stable interface.

#![forbid(unsafe_code)]

pub mod bench;
mod elf;
mod fetch;
mod gdb;
mod guest;
mod image;
mod initramfs;
mod job;
mod lab;
mod memory;
mod programs;
mod record;
mod root;
mod session;
pub mod suite;
mod test_kernel;
mod tree;

pub use guest::Guest;
pub use job::Job;
pub use lab::{Choice, Lab};
pub use record::Recorder;
pub use session::{Finished, GuestError, Outcome, Report, Stop, Stream};
pub use test_kernel::Extras;
