//! Runs the command as a user would.

#![allow(dead_code, reason = "each test program uses its own part")]

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use perf_regs_kernel_build::target::UserAbi;
use perf_regs_kernel_build::{Cache, Source, Version};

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
    let output = command.output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ran {
        status: output.status.code().unwrap(),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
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

/// Puts the default kernel's source in `folder`, as `linux`.
pub fn copy_of_linux(folder: &Path) -> PathBuf {
    let source = Source::debian(&Cache::open().unwrap(), &Version::ALL[0]).unwrap();
    let tree = folder.join("linux");
    run(Command::new("cp").arg("-a").arg(&source.root).arg(&tree)).is(0, "");
    tree
}

/// Compiles `programs/guest.c` as `guest` in `folder`.
pub fn compile(folder: &Path, abi: &UserAbi, flags: &[&str]) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs/guest.c");
    let mut gcc = abi.gcc();
    gcc.args(["-Wall", "-Wextra", "-Werror", "-o", "guest"]).arg(source).args(flags);
    run(gcc.current_dir(folder)).is(0, "");
}
