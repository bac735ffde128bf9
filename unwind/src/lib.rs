//! Stack traces from a `perf.data`, for x86, Arm and MIPS recordings on any host.
//!
//! [`Unwinder::open`] goes from a path to traces, with the defaults of the `perf-regs` command:
//!
//! ```
//! use perf_regs_unwind::{Options, Unwinder};
//!
//! let mut options = Options::default();
//! options.sysroots.push("tests/fixtures".into());
//! let mut unwinder = Unwinder::open("tests/fixtures/mips-o32.data", options)?;
//! while let Some(trace) = unwinder.next_trace()? {
//!     let names: Vec<&str> = trace.frames().map(|frame| frame.name).collect();
//!     println!("{}: {}", trace.comm(), names.join(" < "));
//! }
//! eprint!("{}", unwinder.summary());
//! # assert!(unwinder.summary().whole() > 0);
//! # Ok::<(), perf_regs_unwind::Error>(())
//! ```
//!
//! [`Unwinder::write`] gives any of the command's formats instead, and [`Unwinder::report`] its table.

// `recording` gives the records in time order, `tasks` follows them, and `select` picks the samples.
// For a sample, `walk` asks `sites` about each address in turn; `sites` finds the `binary`, and has
// `code` make a `rule` once; `machine` applies the rule to the registers. Only `abi` knows an architecture.
// `profile` adds samples up, for `output` and `report`.

#![forbid(unsafe_code)]

mod abi;
mod advice;
mod binary;
mod bytes;
mod code;
mod dump_walk;
mod elf;
mod error;
mod filter;
mod jit;
mod kinds;
mod machine;
mod modules;
mod names;
mod open;
mod options;
mod output;
mod profile;
mod recording;
mod report;
mod rule;
mod select;
mod shortcut;
mod sites;
mod stop;
mod summary;
mod tasks;
mod text;
mod trace;
mod unwinder;
mod walk;
mod warning;

pub use error::Error;
pub use filter::{Filter, Numbers, Times};
pub use kinds::{FrameKind, Method};
pub use options::{Options, Weight};
pub use output::Format;
pub use report::{By, Query, Report};
pub use stop::Stop;
pub use summary::Summary;
pub use trace::{Frame, Trace};
pub use unwinder::Unwinder;
