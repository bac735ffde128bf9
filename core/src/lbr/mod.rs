// SPDX-License-Identifier: GPL-2.0-only

//! Branch stacks that survive a context switch.
//!
//! A CPU keeps a small ring of recent branches or, in call-stack mode, of open calls. Its entries
//! name no task, so the kernel must carry each task's across a switch, or flush them.
//!
//! [`Care`] says which of the two an event gets, [`Cpu`] decides when to do what, and a
//! [`Hardware`] does it. A ring that turns under a top-of-stack leaves the copying to [`Stack`].

mod care;
mod stack;
mod switch;

pub use care::{Care, Event, Scope, branch};
pub use stack::{Entry, MAX_DEPTH, Ring, Stack};
pub use switch::{Cpu, Demand, Hardware, Task, Turn};
