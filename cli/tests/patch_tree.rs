//! `patch`, on the files of each supported kernel that it touches.

mod support;

use std::fs;
use std::path::Path;

use perf_regs_kernel_build::files::{self, Files};
use perf_regs_kernel_build::{Cache, Overlay, Source, Version};
use support::perf_regs;
use tempfile::TempDir;

const CORE: &str = "kernel/events/core.c";

/// As much of a kernel tree as the patches name.
fn tree(version: &Version) -> TempDir {
    let (cache, folder) = (Cache::open().unwrap(), tempfile::tempdir().unwrap());
    let source = Source::debian(&cache, version).unwrap();
    let patches = Overlay::backend(&cache, version).unwrap().patches;
    let text =
        String::from_utf8(patches.0.into_values().flat_map(|patch| patch.into_owned()).collect())
            .unwrap();
    for name in
        text.lines().filter_map(|line| line.strip_prefix("+++ b/")).chain(["Makefile", "Kbuild"])
    {
        files::replace(&folder.path().join(name), &fs::read(source.root.join(name)).unwrap())
            .unwrap();
    }
    folder
}

fn content(tree: &Path) -> String {
    let mut files = Files::default();
    files.add_folder("", tree).unwrap();
    files.key().finish()
}

fn edit(file: &Path, from: &str, to: &str) {
    let text = fs::read_to_string(file).unwrap();
    assert!(text.contains(from));
    fs::write(file, text.replace(from, to)).unwrap();
}

#[test]
#[ignore = "needs the kernels' source: make test runs it"]
fn patching_is_repeatable_and_reverts_exactly() {
    for version in Version::ALL {
        let tree = tree(version);
        let (tree, before) = (tree.path(), content(tree.path()));
        perf_regs(tree, ["patch", ".", "--dry-run"]).is(0, &format!("modify {CORE}"));
        assert_eq!(content(tree), before);

        perf_regs(tree, ["patch", "."]).is(0, "Patched");
        let after = content(tree);
        assert_ne!(after, before);
        assert_eq!(perf_regs(tree, ["patch", "."]).is(0, "already patched").stdout, "");
        assert_eq!(content(tree), after);

        perf_regs(tree, ["patch", ".", "--revert"]).is(0, "Reverted");
        assert_eq!(content(tree), before);
        assert!(!tree.join(Overlay::HOME).exists());
        perf_regs(tree, ["patch", ".", "--revert"]).is(0, "not patched");
    }
}

#[test]
#[ignore = "needs the kernel's source: make test runs it"]
fn a_conflict_changes_nothing() {
    let tree = tree(&Version::ALL[0]);
    edit(&tree.path().join(CORE), "has_extended_regs(event)) {", "mine(event)) {");
    let before = content(tree.path());
    perf_regs(tree.path(), ["patch", "."])
        .is(2, "serve-vg-on-software-events.patch conflicts")
        .is(2, CORE);
    assert_eq!(content(tree.path()), before);
}

#[test]
#[ignore = "needs the kernel's source: make test runs it"]
fn the_users_own_edits_survive() {
    let tree = tree(&Version::ALL[0]);
    let (tree, core, ours) =
        (tree.path(), tree.path().join(CORE), tree.path().join(Overlay::HOME).join("arch/mips.rs"));
    let original = fs::read_to_string(&core).unwrap();
    perf_regs(tree, ["patch", "."]).is(0, "Patched");
    edit(&core, "Performance events core code", "Mine");
    edit(&ours, "EXCEPTION_SYSCALL", "MINE");

    let before = content(tree);
    for arguments in [&["patch", "."][..], &["patch", ".", "--revert"]] {
        perf_regs(tree, arguments).is(2, "mips.rs has been edited");
        assert_eq!(content(tree), before);
    }
    fs::remove_file(ours).unwrap();
    perf_regs(tree, ["patch", ".", "--revert"]).is(0, "Reverted");
    assert!(
        fs::read_to_string(core).unwrap()
            == original.replace("Performance events core code", "Mine")
    );
}
