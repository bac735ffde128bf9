//! What the tests of the recorder share.

use std::path::Path;

use perf_regs_kernel_build::target::UserAbi;
use serde_json::Value;
use tempfile::TempDir;

use super::{Ran, perf_regs, run, shell};

/// An event of which a program takes the same samples on every run.
pub const FAULTS: &str = "-e page-faults:u -c 1";

/// A folder with `programs/recorded.c` as `recorded`, and as `library.so`.
pub struct Folder(TempDir);

impl Folder {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With only these files of `programs/`.
    pub fn with_sources(names: &[&str]) -> Self {
        let folder = Self::empty();
        let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs");
        for name in names {
            std::fs::copy(programs.join(name), folder.path().join(name)).unwrap();
        }
        folder
    }

    pub fn for_abi(abi: &UserAbi, flags: &str) -> Self {
        let folder = Self::with_sources(&["recorded.c"]);
        for own in ["-o recorded", "-DLIBRARY -shared -fPIC -o library.so"] {
            folder.compile(abi, &format!("recorded.c {flags} {own}"));
        }
        folder
    }

    #[track_caller]
    pub fn compile(&self, abi: &UserAbi, arguments: &str) {
        let arguments =
            format!("-O2 -g -Wall -Wextra -Werror -fasynchronous-unwind-tables {arguments}");
        run(abi.gcc().args(arguments.split_whitespace()).current_dir(self.path())).is(0, "");
    }

    pub fn for_host() -> Self {
        Self::for_abi(
            perf_regs_kernel_build::Target::named(std::env::consts::ARCH).unwrap().native(),
            "",
        )
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Runs a script that has `perf-regs` on its path.
    #[track_caller]
    pub fn run(&self, script: &str) -> Ran {
        let ours = Path::new(env!("CARGO_BIN_EXE_perf-regs")).parent().unwrap();
        let path = format!("{}:{}:/usr/sbin", ours.display(), std::env::var("PATH").unwrap());
        run(shell(self.path(), script).env("PATH", path))
    }

    /// What `unwind` makes of each sample.
    #[track_caller]
    pub fn samples(&self, arguments: &str) -> Vec<Value> {
        let ran =
            perf_regs(self.path(), format!("unwind --format json {arguments}").split_whitespace());
        ran.is(0, "").stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// How many samples of `perf.data` have a whole stack from `touch` through `caller`.
    #[track_caller]
    pub fn faults_under(&self, caller: &str) -> usize {
        let is_it = |sample: &&Value| sample["whole"] == true && is_fault_under(sample, caller);
        self.samples("").iter().filter(is_it).count()
    }
}

pub fn is_fault_under(sample: &Value, caller: &str) -> bool {
    let frames = sample["frames"].as_array().unwrap();
    frames[0]["symbol"] == "touch" && frames.iter().any(|frame| frame["symbol"] == caller)
}
