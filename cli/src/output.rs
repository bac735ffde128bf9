//! Where a result goes: standard output, or a file that is replaced only by a whole new one.

use std::env;
use std::fmt::Display;
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, IsTerminal, Write, stdout};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressDrawTarget};
use serde::Serialize;
use tempfile::TempPath;

pub struct Output {
    out: BufWriter<File>,
    /// Where `out` is for now, and where it is to go.
    pending: Option<(TempPath, PathBuf)>,
    /// A bar on the same terminal, which has to go before anything is written.
    progress: Option<ProgressBar>,
}

impl Output {
    /// No `path`, or `-`, is standard output. `inputs` are never written to.
    pub fn open(path: Option<&Path>, inputs: &[&Path], progress: &ProgressBar) -> Result<Self> {
        let (file, pending) = match path.filter(|&path| path != Path::new("-")) {
            None => (stdout().as_fd().try_clone_to_owned()?.into(), None),
            Some(path) => {
                let name = path.display();
                let identity = |path: &Path| {
                    let path = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
                    fs::metadata(path).ok().filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()))
                };
                ensure!(
                    identity(path).is_none()
                        || inputs.iter().all(|input| identity(path) != identity(input)),
                    "{name} is the recording itself: give -o another name"
                );
                open_file(path).with_context(|| {
                    format!("cannot write {name}: give -o a file in a folder that you can write to")
                })?
            }
        };
        let progress = file.is_terminal().then(|| progress.clone());
        Ok(Self { out: BufWriter::with_capacity(1 << 16, file), pending, progress })
    }

    /// The file at `path`, for a command that shows no progress.
    pub fn create(path: &Path) -> io::Result<Self> {
        let (file, pending) = open_file(path)?;
        Ok(Self { out: BufWriter::new(file), pending, progress: None })
    }

    pub fn is_terminal(&self) -> bool {
        self.out.get_ref().is_terminal()
    }

    /// Writes `answer` as text, or as JSON.
    pub fn print(&mut self, answer: &(impl Display + Serialize), as_json: bool) -> Result<()> {
        match as_json {
            true => writeln!(self, "{}", serde_json::to_string_pretty(answer)?)?,
            false => write!(self, "{answer}")?,
        }
        Ok(())
    }

    /// The characters that fit a line, if it is a terminal or `COLUMNS` says so.
    pub fn width(&self) -> Option<usize> {
        let columns = env::var("COLUMNS").ok().and_then(|text| text.trim().parse().ok());
        let own = || Some(rustix::termios::tcgetwinsize(self.out.get_ref()).ok()?.ws_col.into());
        columns.or_else(own).filter(|&width| width > 0)
    }

    /// Without this, the old file stays.
    pub fn finish(mut self) -> Result<()> {
        self.out.flush().context("cannot write the output")?;
        if let Some((new, path)) = self.pending {
            self.out.get_ref().sync_data().context("cannot write the output")?;
            new.persist(&path).with_context(|| format!("cannot replace {}", path.display()))?;
        }
        Ok(())
    }
}

fn open_file(path: &Path) -> io::Result<(File, Option<(TempPath, PathBuf)>)> {
    let old = fs::metadata(path).ok();
    // A device or a pipe is written to, not replaced.
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Ok((File::options().write(true).open(path)?, None));
    }
    // A symbolic link keeps pointing at the file.
    let path = if old.is_some() { path.canonicalize()? } else { std::path::absolute(path)? };
    let folder = path.parent().ok_or(io::ErrorKind::NotFound)?;
    let mut builder = tempfile::Builder::new();
    builder.prefix(".perf-regs-").permissions(Permissions::from_mode(0o666));
    let remove_when_ended = crate::signals::remove_when_ended()?;
    let (file, new) = builder.tempfile_in(folder)?.into_parts();
    remove_when_ended(new.to_path_buf());
    if let Some(old) = old {
        file.set_permissions(old.permissions())?;
    }
    Ok((file, Some((new, path))))
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(progress) = self.progress.take() {
            progress.finish_and_clear();
            progress.set_draw_target(ProgressDrawTarget::hidden());
        }
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
