//! Where a recording is saved: `FILE`, and the folder `FILE.kernel/` beside it.
//!
//! The two are replaced together, and the last pair stays as `FILE.old`. Only what a recorder made
//! is ever moved or removed. Nothing here knows how a recording is made.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use fs_err as fs;
use tempfile::TempDir;

use crate::KernelFolder;
use crate::header::byte_order;

/// Why a recording cannot be saved under a name.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// The name is `-`.
    #[error(
        "a recording is a file and a folder, so it cannot go to standard output: give -o a file"
    )]
    StandardOutput,
    /// It names a folder, or is in none.
    #[error("cannot write {0}: -o must name a file in a folder that exists")]
    NoFile(PathBuf),
    /// This file would be lost.
    #[error("{0} is in the way, and is not a recording: move it, or give -o another name")]
    NotRecording(PathBuf),
    /// This would be lost with a kernel folder.
    #[error("{0} is in the way of the recording's kernel folder: move it, or give -o another name")]
    NotKernelFolder(PathBuf),
    /// The folder cannot be written to.
    #[error("cannot write {0}")]
    Unwritable(PathBuf, #[source] io::Error),
}

/// The name of a recording that is about to be made.
#[derive(Clone, Debug)]
pub struct Destination {
    file: PathBuf,
}

impl Destination {
    /// Fails if a recording could not be saved as `file`, or only by removing something else.
    pub fn new(file: &Path) -> Result<Self, Refusal> {
        if file == Path::new("-") {
            return Err(Refusal::StandardOutput);
        }
        let names_a_folder = file.is_dir() || file.to_string_lossy().ends_with('/');
        let absolute = std::path::absolute(file).ok().filter(|_| !names_a_folder);
        let absolute = absolute.filter(|file| file.parent().is_some_and(Path::is_dir));
        let this = Self { file: absolute.ok_or(Refusal::NoFile(file.into()))? };
        check_pair(file, true)?;
        this.stage().map(|_| this).map_err(|error| Refusal::Unwritable(file.into(), error))
    }

    /// The recording's absolute path.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// Starts a new pair. Nothing else changes until that is saved.
    pub fn stage(&self) -> io::Result<Staged> {
        let parent = self.file.parent().unwrap_or(&self.file);
        let folder = tempfile::Builder::new().prefix(".perf-regs-").tempdir_in(parent)?;
        Ok(Staged { file: self.file.clone(), folder })
    }
}

/// A new pair, in a temporary folder beside its place. It is removed unless it is saved.
pub struct Staged {
    file: PathBuf,
    folder: TempDir,
}

impl Staged {
    /// Where to write the recording.
    pub fn data(&self) -> PathBuf {
        self.folder.path().join("new")
    }

    /// Puts a file in the kernel folder.
    pub fn add(&self, name: &Path, content: &[u8]) -> io::Result<()> {
        if !KernelFolder::may_hold(name) {
            return Err(io::Error::other(format!("{name:?} has no place in a kernel folder")));
        }
        let path = KernelFolder::beside(&self.data()).path().join(name);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        fs::write(path, content)
    }

    /// Saves it as `FILE`, and returns its path. If something has come in the way meanwhile, that
    /// is `FILE.new1`.
    pub fn save(self) -> io::Result<PathBuf> {
        self.save_as(self.file.clone(), true)
    }

    /// Saves it as `FILE.failed`, so that the last good recording stays where it is.
    pub fn save_as_failed(self) -> io::Result<PathBuf> {
        self.save_as(self.file.with_added_extension("failed"), false)
    }

    fn save_as(&self, mut file: PathBuf, keeps_old: bool) -> io::Result<PathBuf> {
        if check_pair(&file, keeps_old).is_err() {
            let is_free = |file: &PathBuf| !pair(file).iter().any(|path| is_there(path));
            let mut names = (1..u32::MAX).map(|n| file.with_added_extension(format!("new{n}")));
            file = names.find(is_free).ok_or(io::ErrorKind::AlreadyExists)?;
        }
        if let Ok(old) = fs::metadata(&file) {
            fs::set_permissions(self.data(), old.permissions())?;
        }
        // What is moved to `gone` is removed with our temporary folder.
        let gone = self.folder.path().join("gone");
        let mut places = vec![self.data(), file.clone()];
        places.extend((keeps_old && has_content(&file)).then(|| old(&file)));
        places.push(gone);

        let steps = places.windows(2).rev();
        let moves = steps.flat_map(|step| pair(&step[0]).into_iter().zip(pair(&step[1])));
        rename_all(&moves.filter(|(from, _)| is_there(from)).collect::<Vec<_>>())?;
        Ok(file)
    }
}

fn pair(file: &Path) -> [PathBuf; 2] {
    [KernelFolder::beside(file).path().to_owned(), file.to_owned()]
}

fn old(file: &Path) -> PathBuf {
    file.with_added_extension("old")
}

fn is_there(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn has_content(file: &Path) -> bool {
    file.metadata().is_ok_and(|file| file.len() > 0)
}

/// Fails unless the pair at `file` is ours to replace, and with `keeps_old`, the one before it too.
fn check_pair(file: &Path, keeps_old: bool) -> Result<(), Refusal> {
    let is_recording = || {
        let mut start = Vec::new();
        File::open(file).and_then(|file| file.take(8).read_to_end(&mut start)).is_ok()
            && (start.is_empty() || byte_order(&start).is_some())
    };
    if is_there(file) && !(file.is_file() && is_recording()) {
        return Err(Refusal::NotRecording(file.into()));
    }
    if let Some(stranger) = KernelFolder::beside(file).stranger() {
        return Err(Refusal::NotKernelFolder(stranger));
    }
    if keeps_old && has_content(file) { check_pair(&old(file), false) } else { Ok(()) }
}

/// Makes all of the moves, or takes back those that it has made.
fn rename_all(moves: &[(PathBuf, PathBuf)]) -> io::Result<()> {
    for (made, (from, to)) in moves.iter().enumerate() {
        if let Err(error) = fs::rename(from, to) {
            moves[..made].iter().rev().try_for_each(|(from, to)| fs::rename(to, from))?;
            return Err(error);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The files in `folder`, each with the last byte that it holds.
    fn listing(folder: &Path) -> Vec<String> {
        let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file()).map(|entry| {
            let last = fs::read(entry.path()).unwrap().pop().map_or(' ', char::from);
            format!("{} {last}", entry.path().strip_prefix(folder).unwrap().display())
        });
        files.collect()
    }

    fn staged(file: &Path, mark: &str) -> Staged {
        let staged = Destination::new(file).unwrap().stage().unwrap();
        fs::write(staged.data(), format!("PERFILE2{mark}")).unwrap();
        staged.add(Path::new("root-path"), mark.as_bytes()).unwrap();
        staged
    }

    #[test]
    fn the_last_pair_is_kept_as_old() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("a");
        fs::write(&file, "").unwrap();
        staged(&file, "1").save().unwrap();
        assert_eq!(listing(folder.path()), ["a 1", "a.kernel/root-path 1"]);
        staged(&file, "2").save().unwrap();
        staged(&file, "3").save().unwrap();
        drop(staged(&file, "4"));
        let both = ["a 3", "a.kernel/root-path 3", "a.old 2", "a.old.kernel/root-path 2"];
        assert_eq!(listing(folder.path()), both);

        // A recording without a folder does not get an older one's.
        fs::remove_dir_all(folder.path().join("a.kernel")).unwrap();
        staged(&file, "5").save().unwrap();
        assert_eq!(listing(folder.path()), ["a 5", "a.kernel/root-path 5", "a.old 3"]);
    }

    #[test]
    fn what_is_not_ours_is_refused_at_first_and_avoided_at_last() {
        for name in ["a", "a.kernel/src/driver.c", "a.old", "a.old.kernel", "a.old.kernel/proc/x"] {
            let folder = tempfile::tempdir().unwrap();
            let (file, mine) = (folder.path().join("a"), folder.path().join(name));
            staged(&file, "1").save().unwrap();
            let under_way = staged(&file, "2");
            fs::create_dir_all(mine.parent().unwrap()).unwrap();
            fs::write(&mine, "mine").unwrap();

            let error = Destination::new(&file).unwrap_err().to_string();
            assert!(error.contains("is in the way"), "{name}: {error}");
            assert_eq!(under_way.save().unwrap(), folder.path().join("a.new1"));
            assert_eq!(fs::read(mine).unwrap(), b"mine");
        }
        for name in ["-", "/dev/null", "/tmp", "absent/", "/absent/a"] {
            assert!(Destination::new(Path::new(name)).is_err(), "{name}");
        }
    }

    #[test]
    fn the_old_pairs_come_back_if_a_move_fails() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        fs::write(path("a"), "1").unwrap();
        assert!(rename_all(&[(path("a"), path("b")), (path("absent"), path("a"))]).is_err());
        assert_eq!(listing(folder.path()), ["a 1"]);
    }
}
