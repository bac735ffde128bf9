use std::io;

/// Why a recording cannot be read at all. Trouble with a part of it is in
/// [`Losses`](crate::Losses).
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The input does not start as a `perf.data` does.
    #[error("not a perf.data file")]
    NotPerfData,
    /// This part of the file's header cannot be read.
    #[error("the file's {0} is damaged or cut short")]
    Damaged(&'static str),
    /// `perf record --threads` spread the samples over several files.
    #[error("a part of what `perf record --threads` wrote")]
    Split,
    /// The input could not be read.
    #[error("cannot read the recording")]
    Read(#[source] io::Error),
    /// A temporary file could not be made, written or read.
    #[error("cannot use a temporary file")]
    Temporary(#[source] io::Error),
}
