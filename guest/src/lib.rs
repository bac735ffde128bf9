//! Boots a guest, runs or records a program in it, and brings back the results.
//!
//! A [`Lab`] builds what is needed, a [`Job`] says what to run, and a [`Guest`] runs it. This is
//! the inside of the `perf-regs` command, not a stable interface.

#![forbid(unsafe_code)]

mod elf;
mod fetch;
mod gdb;
mod guest;
mod image;
mod initramfs;
mod job;
mod lab;
mod memory;
mod outcome;
mod programs;
mod record;
mod root;
mod session;
mod tree;

pub use guest::Guest;
pub use job::Job;
pub use lab::{Choice, Lab};
pub use outcome::{Finished, GuestError, Outcome, Report, Stop, Stream};
pub use programs::Program;
pub use record::{print_other_vdsos, run_recorder};
