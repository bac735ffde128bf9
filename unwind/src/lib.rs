//! Stack traces from a `perf.data`, for x86, Arm and MIPS recordings on any host.
//!
//! ```no_run
//! use perf_regs_unwind::{Options, Unwinder};
//!
//! let mut options = Options::default();
//! options.sysroots.push("/usr/aarch64-linux-gnu".into());
//! let mut unwinder = Unwinder::new(std::fs::File::open("perf.data")?, options)?;
//! while let Some(trace) = unwinder.next_trace()? {
//!     let names: Vec<&str> = trace.frames().map(|frame| frame.name).collect();
//!     println!("{}: {}", trace.comm(), names.join(" < "));
//! }
//! eprint!("{}", unwinder.summary());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// `recording` gives the records in time order, and `tasks` follows them. For a sample, `walk` asks
// `sites` about each address in turn; `sites` finds the `binary` and makes a `rule` once; `machine`
// applies the rule to the registers. Only `abi` knows an architecture.

#![forbid(unsafe_code)]

mod abi;
mod binary;
mod bytes;
mod dump_walk;
mod error;
mod machine;
mod modules;
mod names;
mod output;
mod recording;
mod rule;
mod sites;
mod stop;
mod summary;
mod tasks;
mod trace;
mod unwinder;
mod walk;
mod warning;

pub use error::Error;
pub use output::Format;
pub use stop::Stop;
pub use summary::Summary;
pub use trace::{Frame, FrameKind, Trace};
pub use unwinder::{Options, Unwinder};
