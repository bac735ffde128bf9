//! Runs the command as a user would.

#![allow(dead_code, reason = "each test program uses its own part")]

pub mod recorded;
pub mod tree;

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use perf_regs_kernel_build::target::UserAbi;
use perf_regs_kernel_build::{Cache, Release, Source, Target, Version, archive};
use tempfile::TempDir;

/// The series whose source is installed. The others are downloads, for `make test-all`.
pub const INSTALLED: &[Version] = Version::ALL.split_at(2).0;

/// How a run ended.
#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn command(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_perf-regs"));
    command.current_dir(folder);
    command
}

pub fn shell(folder: &Path, script: &str) -> Command {
    let mut command = Command::new("bash");
    command.args(["-euc", script]).current_dir(folder).env_remove("MAKEFLAGS");
    command
}

pub fn run(command: &mut Command) -> Ran {
    command.output().unwrap().into()
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code().unwrap(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

pub fn perf_regs(folder: &Path, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Ran {
    run(command(folder).args(arguments))
}

impl Ran {
    /// Asserts the exit status, and that `text` is in the output.
    #[track_caller]
    pub fn is(&self, status: i32, text: &str) -> &Self {
        let said = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(
            self.status == status && said,
            "wanted status {status} and {text:?}, got {}\n{}\n{}",
            self.status,
            self.stdout,
            self.stderr
        );
        self
    }
}

/// Reports something that could not be tested.
pub fn skip(reason: impl std::fmt::Display) {
    // The test runner hides `println!`. `tools/check.sh` adds this to its totals.
    let lines = format!("\nskipped: {reason}\n0 passed, 0 failed, 1 skipped\n");
    std::io::stderr().write_all(lines.as_bytes()).unwrap();
}

/// Puts the default kernel's source in `folder`, as `linux`.
pub fn copy_of_linux(folder: &Path) -> PathBuf {
    let source = Source::debian(&Cache::open().unwrap(), &Version::ALL[0]).unwrap();
    let tree = folder.join("linux");
    run(Command::new("cp").arg("-a").arg(&source.root).arg(&tree)).is(0, "");
    tree
}

/// The default series' oldest and newest sublevel on the mirror, and every series that is not
/// installed. One that the mirror no longer has is reported as skipped.
pub fn downloads() -> Vec<(Release, Source)> {
    fn unless_gone<T>(result: anyhow::Result<T>) -> Option<T> {
        match result {
            Err(gone) if gone.is::<archive::NotInArchive>() => {
                skip(gone);
                None
            }
            result => Some(result.unwrap()),
        }
    }
    let cache = Cache::open().unwrap();
    let sublevels = unless_gone(archive::oldest_and_newest(&cache, &Version::ALL[0]));
    let series = Version::ALL[INSTALLED.len()..].iter().map(Release::from);
    let fetch = |release| Some((release, unless_gone(Source::release(&cache, release))?));
    sublevels.into_iter().flatten().chain(series).filter_map(fetch).collect()
}

/// Compiles `programs/guest.c` as `guest` in `folder`.
pub fn compile(folder: &Path, abi: &UserAbi, flags: &[&str]) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs/guest.c");
    let mut gcc = abi.gcc();
    gcc.args(["-Wall", "-Wextra", "-Werror", "-o", "guest"]).arg(source).args(flags);
    run(gcc.current_dir(folder)).is(0, "");
}

/// A folder with `guest` in it.
pub fn with_guest(target: &str, flags: &[&str]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    compile(folder.path(), Target::named(target).unwrap().native(), flags);
    folder
}

/// Starts the command in a process group of its own, as a shell would, and waits until the guest's
/// program has printed `greeting`.
pub fn started(folder: &Path, line: &str, greeting: &str) -> Child {
    // The test runner may itself have been started with signals ignored.
    let mut command = Command::new("env");
    command.args(["--default-signal", env!("CARGO_BIN_EXE_perf-regs")]).current_dir(folder);
    command.args(line.split(' ')).process_group(0);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let first = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().map(Result::unwrap);
    assert_eq!(first.as_deref(), Some(greeting), "{:?}", child.wait_with_output());
    child
}
