// SPDX-License-Identifier: GPL-2.0-only

//! The parts of perf's register sampling that no architecture owns.
//!
//! All of it may run in NMI context and inside the scheduler, so nothing here locks, allocates or
//! panics. The kernel's link fails if a panic is reachable.

#![no_std]
#![forbid(unsafe_code)]

mod backend;
pub mod dump;
pub mod lbr;
pub mod skid;
pub mod stack;
pub mod vectors;

pub use backend::{Backend, BadIndex, task_abi};
