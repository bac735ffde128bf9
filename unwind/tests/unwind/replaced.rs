//! Binaries that are no longer what ran, or that never had a path.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use perf_regs_unwind::{Options, Stop, Unwinder};
use tempfile::TempDir;

use crate::builder::{Builder, PID, sized_text, words};
use crate::{Unwound, WHOLE, X86_64, build_id, folder_with, id_path, options, program};

const REPLACED: (&str, Option<Stop>) = ("[program]", Some(Stop::BinaryReplaced));

/// The program at a path of this machine's, and a recording of it that was written a minute ago.
struct Scene {
    folder: TempDir,
    builder: Builder,
}

fn seconds_ago(seconds: u64) -> SystemTime {
    SystemTime::now() - Duration::from_secs(seconds)
}

impl Scene {
    /// The program is `age` seconds old.
    fn new(age: u64) -> Self {
        let scene =
            Self { folder: folder_with("program", &program(X86_64)), builder: Builder::empty() };
        File::open(scene.path()).unwrap().set_modified(seconds_ago(age)).unwrap();
        scene
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("program")
    }

    /// Maps the program and samples it. The record's inode number is `off_by` more than the file's.
    fn ran(mut self, off_by: u64, suffix: &str) -> Self {
        let file = fs::metadata(self.path()).unwrap();
        let (major, minor) =
            (file.dev() >> 8 & 0xfff, file.dev() & 0xff | file.dev() >> 12 & !0xff);
        let inode = words(&[minor << 32 | major, file.ino() + off_by, 1 + off_by]);
        let path = format!("{}{suffix}", self.path().display());
        self.builder.program_as(&path, 0, &inode).leaf();
        self
    }

    /// Notes the file's build id, as perf does when a recording ends.
    fn with_build_id(mut self) -> Self {
        let mut body = [&PID.to_le_bytes()[..], &build_id(), &[0; 4]].concat();
        body.extend(self.path().to_str().unwrap().bytes().chain([0]));
        body.resize(body.len().next_multiple_of(8), 0);
        self.builder.head.extend(crate::builder::record(67, 2, &body));
        self
    }

    fn unwind(&self, sysroot: Option<&TempDir>) -> Unwound {
        let data = self.folder.path().join("perf.data");
        fs::write(&data, self.builder.bytes()).unwrap();
        File::open(&data).unwrap().set_modified(seconds_ago(60)).unwrap();
        let mut options = Options::default();
        options.build_id_cache = None;
        options.sysroots.extend(sysroot.map(|root| root.path().into()));
        Unwound::from(Unwinder::open(data, options).unwrap())
    }
}

#[test]
fn the_file_that_ran_is_used() {
    assert_eq!(Scene::new(100).ran(0, "").unwind(None).usual(), (WHOLE, None));
}

#[test]
fn another_inode_at_the_path_lends_no_names_even_with_its_build_id_noted() {
    for scene in [Scene::new(100).ran(1, ""), Scene::new(100).ran(1, "").with_build_id()] {
        let unwound = scene.unwind(None);
        assert_eq!(unwound.usual(), REPLACED);
        unwound.assert_reports("binary replaced or deleted; remedy: pass --sysroot");
        unwound.assert_reports("/program\n");
    }
}

#[test]
fn a_file_that_is_newer_than_the_recording_needs_its_build_id() {
    assert_eq!(Scene::new(10).ran(0, "").unwind(None).usual(), REPLACED);
    assert_eq!(Scene::new(10).ran(1, "").with_build_id().unwind(None).usual(), (WHOLE, None));
}

#[test]
fn a_file_that_was_rewritten_between_a_sample_and_the_end_is_not_used() {
    // The sample was taken 30 s before the last, so at least 90 s ago.
    for (age, outcome) in [(80, REPLACED), (100, (WHOLE, None))] {
        let mut scene = Scene::new(age);
        scene.builder.feature(21, &words(&[1, 30_000_000_000]));
        assert_eq!(scene.ran(0, "").with_build_id().unwind(None).usual(), outcome);
    }
}

#[test]
fn another_machines_inodes_and_dates_prove_nothing() {
    let mut scene = Scene::new(10);
    scene.builder.feature(3, &sized_text("another-machine"));
    let unwound = scene.ran(0, "").ran(1, "").unwind(None);
    assert_eq!(unwound.summary.whole(), 2);
    unwound.assert_reports("program was replaced during the recording");
}

#[test]
fn a_deleted_file_comes_only_from_a_sysroot() {
    let scene = Scene::new(100).ran(0, " (deleted)");
    assert_eq!(scene.unwind(None).usual(), ("[program (deleted)]", REPLACED.1));
    let unwound = scene.unwind(Some(&folder_with("program", &program(X86_64))));
    assert_eq!(unwound.usual(), (WHOLE, None));
    unwound.assert_reports("the file in the sysroot is taken on trust");
}

#[test]
fn a_binary_in_a_memfd_is_found_by_its_build_id_or_its_name() {
    let mut builder = Builder::empty();
    let id = [&[20, 0, 0, 0], &build_id()[..]].concat();
    builder.program_as("/memfd:plugin (deleted)", 1 << 14, &id).leaf();
    let cache = folder_with(&format!("{}/elf", id_path()), &program(X86_64));
    let mut with_cache = options(cache.path());
    with_cache.build_id_cache = Some(cache.path().into());
    assert_eq!(Unwound::with(&builder.bytes(), with_cache).usual(), (WHOLE, None));

    let mut builder = Builder::empty();
    builder.program_as("/memfd:libplugin.so (deleted)", 0, &[0; 24]).leaf();
    let root = folder_with("libplugin.so", &program(X86_64));
    assert_eq!(Unwound::with(&builder.bytes(), options(root.path())).usual(), (WHOLE, None));
}
