use std::io;
use std::path::PathBuf;

use perf_regs_perf_data as perf_data;

/// The command line that makes a recording worth unwinding.
const RECORD: &str = "perf record --call-graph dwarf -- PROGRAM";

/// Why a recording cannot be unwound at all. Trouble with a part of it is in the
/// [`Summary`](crate::Summary) instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input does not start as a `perf.data` does.
    #[error("not a perf.data file; make one with `{RECORD}`")]
    NotPerfData,
    /// This part of the file's header cannot be read.
    #[error("the file's {0} is damaged or cut short; copy it again, or record with `{RECORD}`")]
    Damaged(&'static str),
    /// No event asked for user registers and stacks, for call chains or for LBR call stacks.
    #[error(
        "recorded without user registers or stacks; record with `{RECORD}`, or use `perf-regs report`, which needs none"
    )]
    NoStacks,
    /// Events asked for user registers, but none for a stack, and the registers are not wanted.
    #[error(
        "recorded with user registers, but without stacks; `perf-regs unwind --regs` prints the registers, and `{RECORD}` records both"
    )]
    OnlyRegisters,
    /// `perf record --threads` spread the samples over several files.
    #[error("a part of what `perf record --threads` wrote; record without --threads")]
    Split,
    /// The recording is from this machine type, which has no unwinder.
    #[error("recorded on `{0}`; `perf-regs targets` lists the architectures that can be unwound")]
    Architecture(String),
    /// [`Options::event`](crate::Options::event) names none of the recording's events.
    #[error("no event is named `{wanted}`; the recording has: {known}")]
    UnknownEvent {
        /// The name that was asked for.
        wanted: String,
        /// The names that the recording has.
        known: String,
    },
    /// A flame graph was asked of a recording without samples.
    #[error("no samples to draw; record for longer, or more often with `perf record -F 4000`")]
    NoSamples,
    /// The [`Filter`](crate::Filter) lets no sample through. The text lists what the recording has.
    #[error("no sample matches the filter; {0}")]
    NoMatch(String),
    /// The text is not a value for this part of a [`Filter`](crate::Filter).
    #[error("`{text}` is not {expected}")]
    BadFilter {
        /// What was given.
        text: String,
        /// What it should look like.
        expected: &'static str,
    },
    /// A time was given in percent, and the recording does not say beforehand how long it is.
    #[error("this recording does not say how long it is; give times in seconds, as FROM,TO")]
    NoLength,
    /// [`Query::callers`](crate::Query::callers) names a function that is in no stack.
    #[error("no stack has a function named `{wanted}`; {advice}")]
    UnknownFunction {
        /// The name that was asked for.
        wanted: String,
        /// Names that may have been meant.
        advice: String,
    },
    /// Time off the CPU was asked of a recording without context switches.
    #[error(
        "recorded without context switches; record with `perf-regs record --off-cpu`, or with `perf record --switch-events -e cpu-clock -e context-switches/period=1/ --call-graph dwarf`"
    )]
    NoSwitches,
    /// No sample has the value that [`Query::values`](crate::Query::values) asks for.
    #[error("no sample has `{operand}`; record with {advice}")]
    NoValues {
        /// What was asked for.
        operand: String,
        /// How to record it.
        advice: &'static str,
    },
    /// The function of [`Query::source`](crate::Query::source) has no debugging information.
    #[error("`{0}` has no line numbers; compile it with -g, or pass --sysroot with its debug file")]
    NoLines(String),
    /// Two recordings that count different things cannot be compared.
    #[error("the old recording counts {0} and the new one {1}; choose one of both with --event")]
    OtherEvents(String, String),
    /// The file that was given to [`StackWalker::map`](crate::StackWalker::map) under this name
    /// cannot be used.
    #[error("{0} is not an ELF file for a known ABI, or not for that of the files before it")]
    ForeignBinary(String),
    /// The recording could not be opened.
    #[error("cannot open {}", .0.display())]
    Open(PathBuf, #[source] io::Error),
    /// The path is a folder without a recording in it.
    #[error("{} is a folder: name a file, recorded without `perf record --threads`", .0.display())]
    Folder(PathBuf),
    /// The recording could not be read.
    #[error("cannot read the recording")]
    Read(#[source] io::Error),
    /// Records had to wait in a temporary file, and could not.
    #[error("cannot use a temporary file in {}; set TMPDIR to a folder that has room", std::env::temp_dir().display())]
    Temporary(#[source] io::Error),
    /// The output could not be written.
    #[error("cannot write the output")]
    Write(#[source] io::Error),
}

impl From<perf_data::Error> for Error {
    fn from(error: perf_data::Error) -> Self {
        match error {
            perf_data::Error::NotPerfData => Self::NotPerfData,
            perf_data::Error::Damaged(part) => Self::Damaged(part),
            perf_data::Error::Split => Self::Split,
            perf_data::Error::Read(error) => Self::Read(error),
            perf_data::Error::Temporary(error) => Self::Temporary(error),
        }
    }
}
