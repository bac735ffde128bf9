//! A perf event's attributes and its ring buffer, as the recorder and the probe share them.
//!
//! Nothing here makes a system call, so a program may have a C library or none.

#![no_std]

extern crate alloc;

mod attr;
mod record;
mod ring;

pub use attr::{Attr, flag, pmu};
pub use record::{Record, bytes_of, kind};
pub use ring::{Malformed, Mapping, Ring};
