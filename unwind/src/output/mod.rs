//! The output formats.

mod firefox;
mod folded;
mod json;
mod pprof;
mod script;
pub mod stacks;
mod svg;

use std::fmt::{self, Write};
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

impl Format {
    pub(crate) fn write(self, from: &mut Unwinder, out: &mut impl io::Write) -> Result<(), Error> {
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

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Prints a name from the recording with its control characters escaped, so that it cannot break a
/// line, command a terminal or make XML invalid.
pub struct OneLine<'a>(pub &'a str);

impl fmt::Display for OneLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return f.write_str(self.0);
        }
        self.0.chars().try_for_each(|c| match c {
            '\0'..' ' | '\x7f'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}' => {
                write!(f, "{}", c.escape_default())
            }
            _ => f.write_char(c),
        })
    }
}
