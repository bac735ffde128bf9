//! Small kernel trees, made of real kernels' files, and what is in them.

use std::fs;
use std::path::Path;

use perf_regs_kernel_build::files::{self, Files};
use perf_regs_kernel_build::{Cache, Source, Version};
use tempfile::TempDir;

use super::{run, shell};

pub const CORE: &str = "kernel/events/core.c";

pub fn kernel_build() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../kernel-build"))
}

pub fn debian(version: &Version) -> TempDir {
    tree(&Source::debian(&Cache::open().unwrap(), version).unwrap())
}

/// As much of a kernel tree as the series file and the patches name.
pub fn tree(source: &Source) -> TempDir {
    let (folder, mut ours) = (tempfile::tempdir().unwrap(), Files::default());
    for name in ["patches", "released"] {
        ours.add_folder("", &kernel_build().join(name)).unwrap();
    }
    let text: String = ours.0.values().map(|text| String::from_utf8_lossy(text)).collect();
    let paths = text.split_whitespace().map(|word| word.trim_start_matches("b/"));
    let paths = paths.filter(|path| path.contains('/') && path.starts_with(char::is_alphabetic));
    for name in paths.chain(["Makefile", "Kbuild", ".gitignore"]) {
        if let Ok(content) = fs::read(source.root.join(name)) {
            files::replace(&folder.path().join(name), &content).unwrap();
        }
    }
    folder
}

/// Every name under `tree`, with its mode, its owner and a hash of its content.
pub fn state(tree: &Path) -> Vec<String> {
    let list = "find . -name .git -prune -o -printf '%p %m %U:%G\\n' -type f -exec md5sum {} +";
    let mut lines: Vec<_> =
        run(&mut shell(tree, list)).is(0, CORE).stdout.lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

#[track_caller]
pub fn assert_state(tree: &Path, wanted: &[String], when: &str) {
    let found = state(tree);
    let only =
        |a: &[String], b: &[String]| a.iter().filter(|it| !b.contains(it)).cloned().collect();
    let (extra, missing): (Vec<_>, Vec<_>) = (only(&found, wanted), only(wanted, &found));
    assert!(found == wanted, "{when}: the tree has {extra:#?} in place of {missing:#?}");
}

pub fn edit(file: &Path, from: &str, to: &str) {
    let text = fs::read_to_string(file).unwrap();
    assert!(text.contains(from));
    fs::write(file, text.replace(from, to)).unwrap();
}
