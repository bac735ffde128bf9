//! Stack traces from a `perf.data`, on any host, for x86, Arm, MIPS, RISC-V, PowerPC and s390.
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
//! [`Unwinder::write`] gives any of the command's formats instead, and [`Unwinder::report`] its
//! table. A profiler that takes its own samples gives them to a [`StackWalker`].

// Each module uses only those before it in this list.
//
// binary      finding a file, and its ELF, symbols, lines and JIT lists
// rule        from an address to its frame's rule: tables, and the code reader
// abi         the architectures
// process     tasks and their mappings
// walk        applying rules to one sample, without I/O
// locations   the name and the rule of each address, found once
// schedule    when threads ran and when they waited
// operand     arguments, results and registers
// summary     why stacks stopped, and what to do
// trace       a sample with its frames
// profile     traces to answers: filters, weights, the report and the formats
// unwinder    all of that, on a recording

mod abi;
mod binary;
mod error;
mod locations;
mod operand;
mod options;
mod process;
mod profile;
mod rule;
mod schedule;
mod stack_walker;
mod stop;
mod summary;
mod text;
mod trace;
mod unwinder;
mod walk;
mod warning;
mod weight;

pub use binary::Debuginfod;
pub use error::Error;
pub use locations::FrameKind;
pub use operand::Operand;
pub use options::{Measure, Options};
pub use profile::{By, Difference, Filter, Format, Numbers, Query, Report, Times};
pub use stack_walker::StackWalker;
pub use stop::Stop;
pub use summary::Summary;
pub use trace::{Frame, Trace};
pub use unwinder::Unwinder;
pub use walk::Method;
pub use weight::Weight;

const _: () = {
    const fn is_send<T: Send>() {}
    is_send::<Unwinder>();
    is_send::<StackWalker>();
};
