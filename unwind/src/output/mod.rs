//! The output formats.

mod firefox;
mod folded;
mod json;
mod pprof;
mod script;
pub mod stacks;
mod svg;

use std::io;

use crate::{Error, Stop, Unwinder};

/// How [`Unwinder::write`](crate::Unwinder::write) puts the stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A paragraph for each sample, as `perf script` prints it.
    Script {
        /// Adds the user registers.
        registers: bool,
    },
    /// A JSON object for each sample, on a line of its own.
    Json {
        /// Adds the user registers.
        registers: bool,
    },
    /// A line for each distinct stack: `comm;outer;inner WEIGHT`.
    Folded,
    /// A flame graph.
    Svg,
    /// JSON for the Firefox Profiler, with inlined functions and lines.
    Firefox,
    /// pprof's compressed protocol buffer, with inlined functions and lines.
    Pprof,
}

impl Unwinder {
    /// Writes every remaining sample to `out`, which should be buffered.
    pub fn write(&mut self, format: Format, mut out: impl io::Write) -> Result<(), Error> {
        format.write(self, &mut out)?;
        out.flush().map_err(Error::Write)
    }
}

impl Format {
    fn write(self, from: &mut Unwinder, out: &mut impl io::Write) -> Result<(), Error> {
        match self {
            Self::Script { registers } => from.each(|trace| script::script(trace, registers, out)),
            Self::Json { registers } => from.each(|trace| json::json(trace, registers, out)),
            Self::Folded => folded::write(from, out),
            Self::Svg => svg::write(from, out),
            Self::Firefox => firefox::write(from, out),
            Self::Pprof => pprof::write(from, out),
        }
    }
}

/// The name of the frame that an export puts under a stack that stopped early.
fn stop_frame(stop: Stop) -> String {
    format!("[stopped: {stop}]")
}
