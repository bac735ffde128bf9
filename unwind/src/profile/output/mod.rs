//! The output formats.

mod firefox;
mod folded;
mod json;
mod pprof;
mod script;
mod svg;

use std::io;

pub use self::svg::draw_difference;
use super::traces::{Needs, Traces};
use crate::locations::Detail;
use crate::{Error, Stop, Trace, Weight};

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
    /// A flame graph, with a colour for each kind of code.
    Svg,
    /// JSON for the Firefox Profiler, with inlined functions and lines.
    Firefox,
    /// pprof's compressed protocol buffer, with inlined functions and lines.
    Pprof,
}

/// The choices that the formats share.
#[derive(Clone, Copy)]
pub struct Style {
    pub weight: Option<Weight>,
    /// Folded stacks start at their innermost function.
    pub reverse: bool,
    /// They do not have their thread's name.
    pub merge_threads: bool,
}

impl Format {
    pub(crate) fn needs(self) -> Needs {
        Needs {
            one_event: !matches!(self, Self::Script { .. } | Self::Json { .. }),
            stacks: true,
            registers: matches!(
                self,
                Self::Script { registers: true } | Self::Json { registers: true }
            ),
            detail: match self {
                Self::Firefox => Detail { declarations: false, ..Detail::ALL },
                Self::Pprof => Detail::ALL,
                _ => Detail::NONE,
            },
            names_at_end: matches!(self, Self::Folded | Self::Svg),
            ..Needs::TRACES
        }
    }

    pub(crate) fn write(
        self,
        traces: &mut impl Traces,
        style: Style,
        out: &mut impl io::Write,
    ) -> Result<(), Error> {
        match self {
            Self::Script { registers } => {
                each(traces, |trace| script::script(trace, registers, out))
            }
            Self::Json { registers } => each(traces, |trace| json::json(trace, registers, out)),
            Self::Folded => folded::write(traces, style, out),
            Self::Svg => svg::write(traces, style, out),
            Self::Firefox => firefox::write(traces, style, out),
            Self::Pprof => pprof::write(traces, style, out),
        }
    }
}

fn each(
    traces: &mut impl Traces,
    mut write: impl FnMut(&Trace) -> io::Result<()>,
) -> Result<(), Error> {
    while let Some(trace) = traces.next(&mut |_| {})? {
        write(&trace).map_err(Error::Write)?;
    }
    Ok(())
}

/// The name of the frame that an export puts under a stack that stopped early.
fn stop_frame(stop: Stop) -> String {
    format!("[stopped: {stop}]")
}
