//! The host's side of recording.
//!
//! A [`Build`] makes the recorder for a kind of CPU. A [`Link`] leads to a recorder that runs with
//! some [`Settings`]: on this machine, on a [`Device`], or wherever its caller has started one.
//! [`follow`] then feeds a [`Receiver`], which makes the `perf.data` and its folder.
//!
//! This is the inside of the `perf-regs` command, not a stable interface.

#![forbid(unsafe_code)]

mod build;
mod device;
mod follow;
mod link;
mod receiver;
mod settings;

pub use build::Build;
pub use device::Device;
pub use follow::{Followed, Stop, follow};
pub use link::{Interrupted, Link};
pub use receiver::{Files, Receiver, Refused, Saved, convert, is_stream};
pub use settings::{Rate, Settings};
