use std::io;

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
    /// No event asked for user registers and stacks, or for LBR call stacks.
    #[error("recorded without user registers or stacks; record with `{RECORD}`")]
    NoStacks,
    /// `perf record --threads` spread the samples over several files.
    #[error("a part of what `perf record --threads` wrote; record without --threads")]
    Split,
    /// The recording is from this machine type, which has no unwinder.
    #[error("recorded on `{0}`; only x86, Arm and MIPS recordings can be unwound")]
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
    /// The recording could not be read.
    #[error("cannot read the recording")]
    Read(#[source] io::Error),
    /// The output could not be written.
    #[error("cannot write the output")]
    Write(#[source] io::Error),
}
