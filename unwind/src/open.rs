//! A recording on disk, and what `perf-regs record` leaves beside it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::{Error, Options, Unwinder};

impl Unwinder {
    /// Opens the `perf.data` at `path`, as the `perf-regs` command does.
    ///
    /// After [`Options::sysroots`] it searches what `perf-regs record` left: the root that it
    /// noted, if that is a folder, and the kernel's files in `PATH.kernel/`.
    pub fn open(path: impl AsRef<Path>, options: Options) -> Result<Self, Error> {
        Self::open_with(path, options, |file| file)
    }

    /// As [`Self::open`], but reads the file through what `wrap` makes of it, to show progress.
    pub fn open_with<R: Read + Seek + 'static>(
        path: impl AsRef<Path>,
        mut options: Options,
        wrap: impl FnOnce(File) -> R,
    ) -> Result<Self, Error> {
        let mut path = path.as_ref().to_owned();
        if path.is_dir() {
            // `perf record --kcore` makes a folder.
            let data = Some(path.join("data")).filter(|data| data.is_file());
            path = data.ok_or(Error::Folder(path))?;
        }
        let file = File::open(&path).map_err(|error| Error::Open(path.clone(), error))?;
        let written = file.metadata().and_then(|metadata| metadata.modified()).ok();

        let beside = path.with_added_extension("kernel");
        for folder in noted_root(&beside).into_iter().chain([beside]) {
            if folder.is_dir() && !options.sysroots.contains(&folder) {
                options.sysroots.push(folder);
            }
        }

        let mut unwinder = Self::new(wrap(file), options)?;
        unwinder.recording.metadata.written = written;
        Ok(unwinder)
    }
}

/// The file `root-path` has a folder's path on one line.
fn noted_root(beside: &Path) -> Option<PathBuf> {
    let note = Some(beside.join("root-path")).filter(|note| note.is_file())?;
    let line = fs::read(note).ok()?;
    Some(OsStr::from_bytes(line.trim_ascii()).into())
}
