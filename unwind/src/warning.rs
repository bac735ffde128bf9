//! Trouble that concerns a file rather than one sample.

use std::fmt;
use std::path::PathBuf;

use crate::text::OneLine;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Warning {
    NoKernelSymbols,
    KernelAddressUnknown,
    /// The recorded path of a file that was replaced, for which a sysroot's was used.
    ReplacedOnTrust(String),
    /// A recorded path for which a sysroot's file was used, with no evidence that it ran.
    Unchecked(String),
    /// A file that was not used, since nothing shows that it ran.
    Unproven(PathBuf),
    /// A recorded path that two files had in turn.
    TwoFiles(String),
    /// A list of generated code that may not be the recorded process's.
    OtherProcess(PathBuf),
    /// A list of generated code that has several functions at an address, and no usable times.
    ReusedAddresses(PathBuf),
    /// A file, and the recorded path for which it was tried.
    OtherBuild(PathBuf, String),
    /// The recorded path of a binary that refers to a `.dwo` file that is nowhere.
    NoSplitDwarf(PathBuf),
    /// debuginfod servers, and why they were given up.
    ServerFailed(String, String),
    NoDebuginfodClient,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoKernelSymbols => f.write_str(
                "kernel frames have no names: pass --sysroot with the kernel's vmlinux or System.map, \
                 or with a copy of the recorded machine's /proc/kallsyms, made as root",
            ),
            Self::KernelAddressUnknown => f.write_str(
                "the recording does not say where the kernel was loaded, so kernel frames are named \
                 only from a --sysroot's proc/kallsyms, which must be of the same boot; record as \
                 root to avoid that",
            ),
            Self::ReplacedOnTrust(recorded) => write!(
                f,
                "{} was replaced or deleted; the file in the sysroot is taken on trust",
                OneLine(recorded),
            ),
            Self::Unchecked(recorded) => write!(
                f,
                "{} is from a --sysroot and was not checked: the recording has no build id for it",
                OneLine(recorded),
            ),
            Self::Unproven(file) => write!(
                f,
                "{} was not used: the recording has no build id to show that it ran; if it did, \
                 pass --sysroot with its folder",
                OneLine(&file.to_string_lossy()),
            ),
            Self::TwoFiles(recorded) => write!(
                f,
                "{} was replaced during the recording, so some of its frames may be wrong; record \
                 with --buildid-mmap",
                OneLine(recorded),
            ),
            Self::OtherProcess(file) => write!(
                f,
                "{} was not used: it is newer than the recording, or of another machine; if it is \
                 the right one, pass --sysroot with its folder",
                OneLine(&file.to_string_lossy()),
            ),
            Self::ReusedAddresses(file) => write!(
                f,
                "{} has several functions at one address, and the last is shown; to tell them \
                 apart, have the runtime write a jitdump file and record with -k 1",
                OneLine(&file.to_string_lossy()),
            ),
            Self::NoSplitDwarf(recorded) => write!(
                f,
                "{} has split DWARF, and lacks inlined functions without it: pass --sysroot with \
                 the folder of its .dwo or .dwp files",
                OneLine(&recorded.to_string_lossy()),
            ),
            Self::ServerFailed(urls, reason) => write!(
                f,
                "debuginfod at {} failed ({}) and was not asked again: check DEBUGINFOD_URLS, or \
                 raise DEBUGINFOD_TIMEOUT",
                OneLine(urls),
                OneLine(reason),
            ),
            Self::NoDebuginfodClient => f.write_str(
                "DEBUGINFOD_URLS is set, but its client debuginfod-find is missing: install \
                 Debian's package debuginfod",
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
