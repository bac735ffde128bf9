//! Trouble that concerns a file rather than one sample.

use std::fmt;
use std::path::PathBuf;

use crate::output::OneLine;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Warning {
    Unfinished,
    CutShort,
    BadRecordSize,
    BadCompression,
    NoKernelSymbols,
    /// A file, and the recorded path for which it was tried.
    OtherBuild(PathBuf, String),
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unfinished => f.write_str(
                "the file is cut short, or its recorder was killed: build ids and event names may \
                 be missing, so binaries are taken on trust",
            ),
            Self::CutShort => f.write_str("the records are cut short; every complete one was used"),
            Self::BadRecordSize => {
                f.write_str("a record has a damaged size; only those before it were used")
            }
            Self::BadCompression => {
                f.write_str("compressed data is damaged; only the records before it were used")
            }
            Self::NoKernelSymbols => f.write_str(
                "kernel frames have no names: copy the recorded machine's /proc/kallsyms, as root, \
                 to proc/kallsyms in a --sysroot",
            ),
            Self::OtherBuild(file, recorded) => write!(
                f,
                "{} was not used: its build id is not that of the recorded {}",
                OneLine(&file.to_string_lossy()),
                OneLine(recorded),
            ),
        }
    }
}
