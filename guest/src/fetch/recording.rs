//! Replaces a recording and its kernel folder together, and only with a pair that is whole.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use fs_err as fs;
use perf_regs_kernel_build::files;

use super::{Entry, Type};
use crate::Report;

/// The pair's names in the guest's folder for it.
pub(crate) const DATA: &str = "perf.data";
pub(crate) const KERNEL: &str = "kernel";
/// In a kernel folder, the file that holds the path of the root that the guest had.
pub(crate) const ROOT_NOTE: &str = "root-path";

/// The exit statuses by which shells and loaders say that a program could not be started.
const NOT_STARTED: [u8; 2] = [126, 127];

/// What a job knows of a recording beforehand.
#[derive(Clone, Default)]
pub(crate) struct Recording {
    /// The step that records, unless only the kernel folder is wanted.
    pub step: Option<usize>,
    pub root: Option<PathBuf>,
}

pub(super) struct Pair {
    file: PathBuf,
    recording: Recording,
    data: Vec<u8>,
    /// The kernel folder's files.
    kernel: Vec<(PathBuf, Vec<u8>)>,
    is_spoilt: bool,
}

impl Pair {
    pub fn new(file: &Path, recording: &Recording) -> Self {
        let (data, kernel) = Default::default();
        Self { file: file.to_owned(), recording: recording.clone(), data, kernel, is_spoilt: false }
    }

    pub fn take(&mut self, entry: Entry) {
        match entry.name.strip_prefix(KERNEL) {
            _ if entry.kind != Type::File => {}
            Ok(name) => self.kernel.push((name.to_owned(), entry.content)),
            Err(_) if entry.name == Path::new(DATA) => self.data = entry.content,
            Err(_) => {}
        }
    }

    /// A part could not be fetched.
    pub fn spoil(&mut self) {
        self.is_spoilt = true;
    }

    pub fn finish(self, report: &mut Report) {
        if let Err(error) = self.save(report) {
            let kept = if self.file.exists() { "; the old recording is kept" } else { "" };
            report.outcome.unfetched.push(format!("{}: {error:#}{kept}", self.file.display()));
        }
    }

    fn save(&self, report: &mut Report) -> Result<()> {
        let has_data = self.recording.step.is_some();
        ensure!(!has_data || is_whole(&self.data), "perf did not finish a recording");
        ensure!(!self.is_spoilt, "a part of it did not come back");
        let step = self.recording.step.and_then(|step| report.outcome.steps.get(step));
        let mut file = self.file.clone();
        if step.is_some_and(|step| NOT_STARTED.contains(&step.status)) && file.exists() {
            file.add_extension("failed");
            report
                .notes
                .push("a program could not be started, so the old recording is kept".to_owned());
        }

        // Everything is written before anything is renamed. What is left in `stage` goes with it.
        let parent = file.parent().context("it has no parent folder")?;
        let stage = tempfile::tempdir_in(parent)?;
        let (new, old) = (stage.path().join("new"), stage.path().join("old"));
        let data = has_data.then(|| files::stage(&file, &self.data)).transpose()?;
        for (name, content) in &self.kernel {
            files::replace(&new.join(name), content)?;
        }
        if let Some(root) = &self.recording.root {
            files::replace(&new.join(ROOT_NOTE), &[root.as_os_str().as_bytes(), b"\n"].concat())?;
        }

        let folder = kernel_folder(&file);
        let mut moves = Vec::new();
        if new.exists() {
            moves.extend(fs::symlink_metadata(&folder).is_ok().then_some((&*folder, &*old)));
            moves.push((&new, &folder));
        }
        moves.extend(data.as_ref().map(|data| (data.path(), &*file)));
        rename_all(&moves)?;
        report.notes.push(format!("wrote {}", if has_data { &file } else { &folder }.display()));
        Ok(())
    }
}

/// Makes all of the moves, or takes back those that it has made.
fn rename_all(moves: &[(&Path, &Path)]) -> Result<()> {
    for (made, (from, to)) in moves.iter().enumerate() {
        if let Err(error) = fs::rename(from, to) {
            moves[..made].iter().rev().try_for_each(|(from, to)| fs::rename(to, from))?;
            bail!(error);
        }
    }
    Ok(())
}

/// Whether perf finished this file. The last thing that it does is to fill in the size of the data.
fn is_whole(file: &[u8]) -> bool {
    /// Where `struct perf_file_header` has the data's offset and size, in 64-bit words.
    const DATA_SECTION: std::ops::Range<usize> = 5..7;
    let (words, _) = file.as_chunks::<8>();
    let read = match words.first() {
        Some(b"PERFILE2") => u64::from_le_bytes,
        Some(b"2ELIFREP") => u64::from_be_bytes,
        _ => return false,
    };
    let Some(&[offset, size]) = words.get(DATA_SECTION) else { return false };
    read(size) > 0 && read(offset).saturating_add(read(size)) <= file.len() as u64
}

/// The folder beside a recording that holds the guest kernel's vDSOs and symbols.
pub(crate) fn kernel_folder(file: &Path) -> PathBuf {
    file.with_added_extension("kernel")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Finished;

    fn data(size: u64) -> Vec<u8> {
        let words = [u64::from_le_bytes(*b"PERFILE2"), 0, 0, 0, 0, 56, size, 0];
        words.iter().flat_map(|word| word.to_be_bytes()).collect()
    }

    /// Delivers a pair for `file` over an old one, and returns the folder's files with their sizes.
    fn deliver(data: Vec<u8>, status: u8, prepare: fn(&Path)) -> (Vec<String>, Report) {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("a");
        files::replace(&file, b"old").unwrap();
        files::replace(&folder.path().join("a.kernel/old"), b"").unwrap();
        prepare(&file);

        let mut pair = Pair::new(&file, &Recording { step: Some(0), root: None });
        for (name, content) in [("kernel/new", Vec::new()), (DATA, data)] {
            pair.take(Entry { name: name.into(), kind: Type::File, permissions: 0o600, content });
        }
        let mut report = Report::default();
        report.outcome.steps.push(Finished { status, ..Finished::default() });
        pair.finish(&mut report);

        let entries = walkdir::WalkDir::new(&folder).sort_by_file_name().into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file()).map(|entry| {
            let name = entry.path().strip_prefix(&folder).unwrap().display();
            format!("{name} {}", entry.metadata().unwrap().len())
        });
        (files.collect(), report)
    }

    #[test]
    fn a_whole_pair_replaces_both_parts() {
        assert_eq!(deliver(data(8), 3, |_| {}).0, ["a 64", "a.kernel/new 0"]);
    }

    #[test]
    fn an_unfinished_recording_replaces_neither() {
        for data in [data(0), data(9), Vec::new()] {
            let (files, report) = deliver(data, 0, |_| {});
            assert_eq!(files, ["a 3", "a.kernel/old 0"]);
            assert!(report.outcome.unfetched[0].ends_with("the old recording is kept"));
        }
    }

    #[test]
    fn a_program_that_did_not_start_leaves_the_old_pair() {
        let files = ["a 3", "a.failed 64", "a.failed.kernel/new 0", "a.kernel/old 0"];
        assert_eq!(deliver(data(8), 127, |_| {}).0, files);
    }

    #[test]
    fn the_old_folder_comes_back_if_the_file_cannot_be_replaced() {
        let block =
            |file: &Path| fs::remove_file(file).and_then(|()| fs::create_dir(file)).unwrap();
        let (files, report) = deliver(data(8), 0, block);
        assert_eq!(
            (&files[..], report.outcome.unfetched.len()),
            (&["a.kernel/old 0".to_owned()][..], 1)
        );
    }
}
