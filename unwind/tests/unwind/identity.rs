//! Whether a binary is the one that ran: by its inode, its date, its hash or the user's word.

use std::fs::{self, File};
use std::io::Cursor;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, SystemTime};

use perf_regs_perf_data::{FileHash, FileHashes, KernelFolder};
use perf_regs_unwind::{Options, Stop, Unwinder};
use tempfile::TempDir;

use crate::builder::{Builder, sized_text, words};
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

fn uptime() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::Monotonic).try_into().unwrap()
}

/// The program as it would be after a change to its source: the leaf has another instruction.
fn rebuilt() -> Vec<u8> {
    let (mut file, builder) = (program(X86_64), Builder::empty());
    file[(builder.leaf.ip - builder.code[0] + builder.code[2]) as usize] ^= 1;
    file
}

impl Scene {
    /// The program is `age` seconds old.
    fn new(age: u64) -> Self {
        let mut builder = Builder::empty();
        builder.at(uptime().as_nanos() as u64);
        let scene = Self { folder: folder_with("program", &program(X86_64)), builder };
        File::open(scene.path()).unwrap().set_modified(seconds_ago(age)).unwrap();
        scene
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("program")
    }

    /// Maps the program and samples it. The record's inode number is `off_by` more than the file's.
    fn ran(self, off_by: u64, suffix: &str) -> Self {
        self.ran_as(off_by, 0, suffix)
    }

    fn ran_as(mut self, off_by: u64, generation: u64, suffix: &str) -> Self {
        let file = fs::metadata(self.path()).unwrap();
        let (major, minor) =
            (file.dev() >> 8 & 0xfff, file.dev() & 0xff | file.dev() >> 12 & !0xff);
        let inode = words(&[minor << 32 | major, file.ino() + off_by, generation]);
        let path = format!("{}{suffix}", self.path().display());
        self.builder.program_as(&path, 0, &inode).leaf();
        self
    }

    fn with_build_id(mut self) -> Self {
        let path = self.path();
        self.builder.note_build_id(path.to_str().unwrap());
        self
    }

    fn on_another_machine(mut self) -> Self {
        self.builder.feature(3, &sized_text("another-machine"));
        self
    }

    /// Puts a file into the recording's kernel folder.
    fn note(&self, (name, contents): (&str, Vec<u8>)) {
        let file = self.folder.path().join("perf.data.kernel").join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, contents).unwrap();
    }

    fn note_hash_of(&self, file: &[u8]) {
        let mut hashes = FileHashes::default();
        hashes.insert(self.path().to_str().unwrap().as_bytes(), FileHash::of(file).unwrap());
        self.note(KernelFolder::hashes_file(&hashes));
    }

    /// Without a date, as from a pipe.
    fn unwind_piped(&self) -> Unwound {
        let mut options = Options::default();
        options.build_id_cache = None;
        Unwound::from(Unwinder::new(Cursor::new(self.builder.bytes()), options).unwrap())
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
        scene.builder.at(1000).feature(21, &words(&[1, 30_000_000_000]));
        assert_eq!(scene.ran(0, "").with_build_id().unwind(None).usual(), outcome);
    }
}

#[test]
fn a_new_file_with_the_old_inode_number_is_told_by_its_generation() {
    let scene = Scene::new(100);
    let listing = Command::new("lsattr").arg("-v").arg(scene.path()).output().unwrap().stdout;
    let listing = String::from_utf8(listing).unwrap();
    let Some(Ok(generation)) = listing.split_whitespace().next().map(str::parse) else {
        return println!("skipped: the temporary folder's file system has no generations");
    };
    let scene = scene.ran_as(0, generation, "").ran_as(0, generation ^ 1, "");
    let stops: Vec<_> = scene.unwind_piped().stacks.into_iter().map(|(_, stop)| stop).collect();
    assert_eq!(stops, [None, REPLACED.1]);
}

#[test]
fn a_file_that_was_overwritten_is_told_by_the_uptime_of_its_sample() {
    assert_eq!(Scene::new(0).ran(0, "").unwind_piped().usual(), (WHOLE, None));
    let mut scene = Scene::new(0);
    scene.builder.at(1);
    assert_eq!(scene.ran(0, "").unwind_piped().usual(), REPLACED);
}

#[test]
fn another_machines_recording_uses_a_file_here_only_by_its_build_id() {
    let scene = Scene::new(100).on_another_machine().ran(0, "");
    let unwound = scene.unwind(None);
    assert_eq!(unwound.usual(), ("[program]", Some(Stop::BinaryNotFound)));
    unwound.assert_reports("/program was not used: the recording has no build id");
    assert_eq!(scene.with_build_id().unwind(None).usual(), (WHOLE, None));
}

#[test]
fn without_evidence_the_users_sysroot_is_used_and_a_noted_root_is_not() {
    let scene = Scene::new(10).on_another_machine().ran(0, "").ran(1, "");
    let root = folder_with("program", &program(X86_64));
    scene.note(KernelFolder::root_file(root.path()));
    assert_eq!(scene.unwind(None).summary.whole(), 0);

    let unwound = scene.unwind(Some(&root));
    assert_eq!(unwound.summary.whole(), 2);
    unwound.assert_reports("program is from a --sysroot and was not checked");
    unwound.assert_reports("program was replaced during the recording");
}

#[test]
fn a_noted_hash_decides_wherever_the_file_is() {
    let scene = Scene::new(10).on_another_machine().ran(0, "");
    scene.note_hash_of(&program(X86_64));
    assert_eq!(scene.unwind(None).summary.to_string(), "1 of 1 stacks whole (100.0%)\n");

    fs::write(scene.path(), rebuilt()).unwrap();
    assert_eq!(scene.unwind(None).usual(), REPLACED);
    assert_eq!(scene.unwind(Some(&folder_with("program", &rebuilt()))).usual(), REPLACED);

    let root = folder_with("program", &program(X86_64));
    scene.note(KernelFolder::root_file(root.path()));
    assert_eq!(scene.unwind(None).usual(), (WHOLE, None));

    drop(root);
    let hash = FileHash::of(&program(X86_64)[..]).unwrap();
    scene.note((&KernelFolder::binary_name(hash), program(X86_64)));
    assert_eq!(scene.unwind(None).usual(), (WHOLE, None));
}

#[test]
fn a_sysroots_copy_lends_its_names_only_if_it_has_the_code_that_ran() {
    let scene = Scene::new(10).on_another_machine().ran(0, "");
    // As `sstrip` leaves it: e_shoff and e_shnum are 0.
    let mut stripped = program(X86_64);
    stripped[0x28..0x30].fill(0);
    stripped[0x3c..0x40].fill(0);
    fs::write(scene.path(), &stripped).unwrap();
    scene.note_hash_of(&stripped);
    let names =
        |copy: &[u8]| scene.unwind(Some(&folder_with("program", copy))).usual().0.to_owned();
    assert_eq!(names(&program(X86_64)), WHOLE);
    // The file that ran has a build id, which another build does not share.
    let mut other = rebuilt();
    let at = crate::find(&other, &crate::build_id());
    other[at] ^= 1;
    assert!(!names(&other).contains("leaf"));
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
