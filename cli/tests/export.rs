//! `patch --export`, judged by git, by the kernel's checkpatch and by the build systems' way of
//! applying patches.

mod support;

use std::fs;
use std::path::Path;

use perf_regs_guest::Choice;
use perf_regs_harness::{Extras, Lab};
use perf_regs_kernel_build::{Backend, Cache, Source, Target, Version};
use support::tree::{assert_state, debian, state, tree};
use support::{INSTALLED, Ran, copy_of_linux, downloads, perf_regs, run, shell};
use tempfile::TempDir;

const AUTHOR: &str = "Test <test@localhost>";

/// Makes the current folder a repository with one commit, and git deaf to the user's settings.
const REPOSITORY: &str = "
    export GIT_CONFIG_GLOBAL=/dev/null GIT_COMMITTER_NAME=a GIT_COMMITTER_EMAIL=a@b
    git init -q; git add -f .; git commit -qm stock --author 'a <a@b>'";

/// Applies the mails with `patch`.
const BY_PATCH: &str = r#"for mail in "$mails"/*.patch; do patch -sp1 --fuzz=0 -i "$mail"; done"#;

/// The mails for `tree`, signed off.
fn export(tree: &Path, options: &[&str]) -> TempDir {
    let mails = tempfile::tempdir().unwrap();
    let folder = mails.path().to_str().unwrap();
    let arguments = ["patch", ".", "--export", folder, "--author", AUTHOR, "--signoff"];
    perf_regs(tree, arguments.iter().chain(options)).is(0, "patches and a cover letter");
    mails
}

/// Runs `script` in `tree`, with the folder of the mails in `$mails`.
fn with_mails(tree: &Path, mails: &TempDir, script: &str) -> Ran {
    run(shell(tree, script).env("mails", mails.path()))
}

/// The state of a tree's source. Only `patch` keeps a record.
fn source_of(tree: &Path) -> Vec<String> {
    let mut lines = state(tree);
    let record = ["kernel/events/perf_regs/files", "kernel/events/perf_regs/patches"];
    lines.retain(|line| !record.iter().any(|path| line.contains(path)));
    lines
}

fn check_series(source: &Source) {
    let patched = tree(source);
    let stock = state(patched.path());
    let mails = export(patched.path(), &[]);
    assert_state(patched.path(), &stock, "an export");
    perf_regs(patched.path(), ["patch", "."]).is(0, "Patched");

    // Buildroot and OpenWrt run patch, and Yocto quilt or git.
    let by_git = format!("{REPOSITORY}; git am -q --whitespace=error-all \"$mails\"/*.patch");
    for script in [&by_git, BY_PATCH] {
        let mailed = tree(source);
        with_mails(mailed.path(), &mails, script).is(0, "");
        assert_eq!(source_of(mailed.path()), source_of(patched.path()), "{script}");
    }

    let diffs = r#"cat "$mails"/*.patch | grep -v '^Date: '"#;
    let again = export(patched.path(), &[]);
    let [before, after] = [&mails, &again].map(|it| with_mails(patched.path(), it, diffs).stdout);
    assert!(before == after, "a patched tree has another series");
}

fn installed() -> impl Iterator<Item = Source> {
    INSTALLED.iter().map(|version| Source::debian(&Cache::open().unwrap(), version).unwrap())
}

#[test]
#[ignore = "needs the kernels' source: make test runs it"]
fn the_mails_give_the_same_source_as_patch() {
    installed().for_each(|source| check_series(&source));
}

#[test]
#[ignore = "downloads kernels: make test-all runs it"]
fn extended_the_mails_give_the_same_source_in_the_downloaded_kernels() {
    downloads().iter().for_each(|(_, source)| check_series(source));
}

#[test]
#[ignore = "needs the kernels' source: make test runs it"]
fn each_fix_applies_alone_and_has_no_rust() {
    for source in installed() {
        let tree = tree(&source);
        let mails = export(tree.path(), &["--fixes"]);
        let script = r#"for mail in "$mails"/*.patch; do git apply --check "$mail"; done
            ! grep -iw 'rust\|PERF_REGS_RUST' "$mails"/*.patch && ls "$mails""#;
        let ran = with_mails(tree.path(), &mails, script);
        for fault in ["empty-user-stack", "k0-and-k1", "static-registers", "vg", "s390", "orig_r3"]
        {
            ran.is(0, fault);
        }
    }
}

#[test]
#[ignore = "needs the kernel's source: make test runs it"]
fn checkpatch_passes_the_mails() {
    let source = Source::debian(&Cache::open().unwrap(), &Version::ALL[0]).unwrap();
    let mails = export(tree(&source).path(), &[]);
    // docs/your-kernel.md says why each of these is left.
    let script = r#"rm "$mails"/*static_assertions*
        ls "$mails"/*.patch | xargs -P2 -n8 perl scripts/checkpatch.pl --strict --terse --no-summary \
            --show-types --ignore FILE_PATH_CHANGES,INCLUDE_LINUX | grep -v 'MACRO_ARG_REUSE.*.name. \|(event->overflow_handler)' || :"#;
    assert_eq!(with_mails(&source.root, &mails, script).is(0, "").stdout, "");
}

#[test]
#[ignore = "needs the kernel's source: make test runs it"]
fn the_author_is_the_users_to_give_and_no_file_is_overwritten() {
    let (tree, folder) = (debian(&Version::ALL[0]), tempfile::tempdir().unwrap());
    let export = |options: &[&str]| {
        let mut command = support::command(folder.path());
        command.arg("patch").arg(tree.path()).args(["--fixes", "--export", "out"]).args(options);
        run(command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1"))
    };
    export(&["--signoff"]).is(2, "give --author");
    export(&["--author", "nobody"]).is(2, "'Name <address>'");
    export(&[]).is(0, "They have no author");
    run(&mut shell(folder.path(), "! grep -r Signed-off-by out")).is(0, "");

    let letter = folder.path().join("out/0000-cover-letter.txt");
    fs::write(&letter, "mine").unwrap();
    export(&[]).is(2, "out is not empty");
    assert_eq!(fs::read_to_string(letter).unwrap(), "mine");
}

#[test]
#[ignore = "compiles some thirty times: make test-all runs it"]
fn extended_the_tree_builds_after_each_mail() {
    let folder = tempfile::tempdir().unwrap();
    let linux = copy_of_linux(folder.path());
    let script = r#"
        kmake() { make -s -j"$(nproc)" ARCH=x86_64 "$@"; }
        kmake tinyconfig
        for mail in "$mails"/*.patch; do
            patch -sp1 -i "$mail"
            scripts/config -e 64BIT -e WERROR -e PERF_REGS_RUST -e PERF_REGS_RUST_LBR
            kmake olddefconfig
            kmake kernel/events/ kernel/fork.o kernel/signal.o fs/exec.o arch/x86/events/ \
                arch/x86/kernel/process.o || { echo "after $mail"; exit 1; }
        done
        kmake vmlinux
        ar t vmlinux.a"#;
    with_mails(&linux, &export(&linux, &[]), script).is(0, "perf_regs/rust.o");
}

/// For each target, filters of which stock fails some case, and stock with the fixes in C none.
const MENDED: &[(&str, &[&str])] = &[
    ("mips", &["stack_sp_zero", "record_full_stack", "record_shared_fault", "k0_k1", "syscall_*"]),
    ("mips", &["stack_sp_*", "record_*"]),
    ("arm64", &["stack_sp_*", "record_*", "vg_software*", "vg_*"]),
    ("riscv64", &["rv32_abi_word"]),
    ("s390x", &["fprs_*"]),
    ("ppc64le", &["orig_r3_*"]),
];

#[test]
#[ignore = "builds ten kernels: make test-all runs it"]
fn extended_the_fixes_alone_mend_a_stock_kernel() {
    let mails = export(debian(&Version::ALL[0]).path(), &["--fixes"]);
    let lab = Lab::open(Choice::default()).unwrap();
    for (target, filters) in MENDED {
        // In the stock kernel's own build folder, only what the mails change is compiled.
        let fixed = lab.test_kernel(Target::named(target).unwrap(), Backend::Stock, Extras::All);
        let mut fixed = fixed.unwrap();
        fixed.tests.as_mut().unwrap().overlay.patches.add_folder("", mails.path()).unwrap();
        let image = fixed.build(&lab.cache).unwrap().path;
        for filter in *filters {
            let test = |kernel: [&str; 2]| {
                perf_regs(mails.path(), ["test", target, "--filter", filter].iter().chain(&kernel))
            };
            test(["--image", image.to_str().unwrap()]).is(0, " 0 failed");
            test(["--backend", "stock"]).is(1, "FAIL");
        }
    }
}

#[test]
#[ignore = "compiles in a kernel tree: make test-all runs it"]
fn extended_a_tree_that_has_the_fixes_builds_with_either_backend() {
    let folder = tempfile::tempdir().unwrap();
    let linux = copy_of_linux(folder.path());
    with_mails(&linux, &export(&linux, &["--fixes"]), BY_PATCH).is(0, "");

    let lab = Lab::open(Choice { source: Some(linux), ..Choice::default() }).unwrap();
    let goals = ["kernel/events/", "arch/mips/kernel/scall32-o32.o"];
    for backend in [Backend::Stock, Backend::Rust] {
        let kernel = lab.test_kernel(Target::named("mips").unwrap(), backend, Extras::All).unwrap();
        let has_rust = |out: &Path| Ok(out.join("kernel/events/perf_regs/rust.o").exists());
        assert_eq!(kernel.make(&lab.cache, &goals, has_rust).unwrap(), backend == Backend::Rust);
    }
}
