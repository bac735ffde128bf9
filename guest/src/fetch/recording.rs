//! Takes a recording and its kernel folder from the guest, and saves them only if both are whole.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use fs_err as fs;
use perf_regs_perf_data::{
    Change, Destination, FileHash, FileHashes, KernelFolder, Reader, Record, is_finished,
};

use super::{Entry, Type};
use crate::Report;

/// The pair's names in the guest's folder for it.
pub(crate) const DATA: &str = "perf.data";
pub(crate) const KERNEL: &str = "kernel";

/// The exit statuses by which shells and loaders say that a program could not be started.
const NOT_STARTED: [u8; 2] = [126, 127];

/// What a job knows of a recording beforehand.
#[derive(Clone)]
pub(crate) struct Recording {
    pub destination: Destination,
    /// The step that records.
    pub step: usize,
    pub root: Option<PathBuf>,
}

pub(super) struct Pair {
    recording: Recording,
    data: Vec<u8>,
    /// The kernel folder's files.
    kernel: Vec<(PathBuf, Vec<u8>)>,
    /// Of every program and library that the guest starts with.
    given: FileHashes,
    is_spoilt: bool,
}

impl Pair {
    pub fn new(recording: &Recording) -> Self {
        let (data, kernel, given) = Default::default();
        Self { recording: recording.clone(), data, kernel, given, is_spoilt: false }
    }

    /// Notes that the guest starts with `bytes` at `path`.
    pub fn given(&mut self, path: &Path, bytes: &[u8]) {
        if bytes.starts_with(b"\x7fELF")
            && let Ok(hash) = FileHash::of(bytes)
        {
            self.given.insert(path.as_os_str().as_bytes(), hash);
        }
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
            let file = self.recording.destination.file();
            let kept = if file.exists() { "; the old recording is kept" } else { "" };
            report.outcome.unfetched.push(format!("{}: {error:#}{kept}", file.display()));
        }
    }

    fn save(&self, report: &mut Report) -> Result<()> {
        let Recording { destination, step, root } = &self.recording;
        ensure!(is_finished(&self.data), "perf did not finish a recording");
        ensure!(!self.is_spoilt, "a part of it did not come back");

        let staged = destination.stage()?;
        fs::write(staged.data(), &self.data)?;
        self.kernel.iter().try_for_each(|(name, content)| staged.add(name, content))?;
        let (has_samples, hashes) = self.survey(&staged.data());
        let root = root.as_deref().map(KernelFolder::root_file);
        for (name, content) in root.into_iter().chain([KernelFolder::hashes_file(&hashes)]) {
            staged.add(Path::new(name), &content)?;
        }
        let failed =
            report.outcome.steps.get(*step).is_some_and(|it| NOT_STARTED.contains(&it.status));
        let file = if failed && destination.file().exists() {
            let note = "a program could not be started, so the old recording is kept";
            report.notes.push(note.to_owned());
            staged.save_as_failed()?
        } else {
            staged.save()?
        };
        report.notes.push(format!("wrote {}", file.display()));
        if !has_samples {
            let note = "the recording has no samples: the program ended too soon, or the event never \
                        came. Run it for longer, raise --frequency, or try -e cpu-clock";
            report.notes.push(note.to_owned());
        }
        Ok(())
    }

    /// Whether the recording in `file` has samples, and the hashes of the files that it maps.
    fn survey(&self, file: &Path) -> (bool, FileHashes) {
        let (mut has_samples, mut hashes) = Default::default();
        let reader = std::fs::File::open(file).ok().and_then(|file| Reader::new(file).ok());
        let Some(mut reader) = reader else { return (has_samples, hashes) };
        while reader.advance().unwrap_or(false) {
            match reader.current() {
                Record::Sample { .. } => has_samples = true,
                Record::Change(Change::Mmap(mmap)) => {
                    if let Some(hash) = self.given.get(mmap.path) {
                        FileHashes::insert(&mut hashes, mmap.path, hash);
                    }
                }
                _ => {}
            }
        }
        (has_samples, hashes)
    }
}

#[cfg(test)]
mod tests {
    use perf_regs_kernel_build::files;
    use tempfile::TempDir;

    use super::*;
    use crate::Finished;

    const WHOLE: &[u8] = include_bytes!("../../../unwind/tests/fixtures/mips-o32.data");
    const PROGRAM: &str = "/tmp/perf-regs-fixtures/mips-o32";
    const OLD: &[u8] = b"PERFILE2, the old one";

    /// Delivers a pair for `a` over an old one.
    fn deliver(data: &[u8], status: u8) -> (TempDir, Report) {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("a");
        files::replace(&file, OLD).unwrap();
        files::replace(&folder.path().join("a.kernel/vdso-old.so"), b"").unwrap();

        let destination = Destination::new(&file).unwrap();
        let mut pair = Pair::new(&Recording { destination, step: 0, root: None });
        [PROGRAM, "/unused"].iter().for_each(|path| pair.given(Path::new(path), b"\x7fELF"));
        for (name, content) in [("kernel/vdso-new.so", Vec::new()), (DATA, data.to_vec())] {
            pair.take(Entry { name: name.into(), kind: Type::File, permissions: 0o600, content });
        }
        let mut report = Report::default();
        report.outcome.steps.push(Finished { status, ..Finished::default() });
        pair.finish(&mut report);
        (folder, report)
    }

    #[track_caller]
    fn assert_pair(folder: &TempDir, name: &str, data: &[u8], vdso: &str) {
        assert!(fs::read(folder.path().join(name)).unwrap() == data);
        assert!(folder.path().join(format!("{name}.kernel/vdso-{vdso}.so")).exists());
    }

    #[test]
    fn a_whole_pair_is_saved_with_the_hashes_of_what_ran() {
        let (folder, report) = deliver(WHOLE, 3);
        assert_pair(&folder, "a", WHOLE, "new");
        assert_pair(&folder, "a.old", OLD, "old");
        assert_eq!(report.notes.len(), 1, "{:?}", report.notes);
        let mut hashes = FileHashes::default();
        hashes.insert(PROGRAM.as_bytes(), FileHash::of(&b"\x7fELF"[..]).unwrap());
        assert_eq!(KernelFolder::beside(&folder.path().join("a")).hashes(), hashes);
    }

    #[test]
    fn an_unfinished_recording_replaces_neither_part() {
        for data in [&WHOLE[..1000], &[]] {
            let (folder, report) = deliver(data, 0);
            assert_pair(&folder, "a", OLD, "old");
            assert!(report.outcome.unfetched[0].ends_with("the old recording is kept"));
        }
    }

    #[test]
    fn a_program_that_did_not_start_leaves_the_old_pair() {
        let folder = deliver(WHOLE, 127).0;
        assert_pair(&folder, "a", OLD, "old");
        assert_pair(&folder, "a.failed", WHOLE, "new");
    }
}
