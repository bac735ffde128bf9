//! A patched tree under its owner's `make`, with the kernel's own configs and no network.

mod support;

use std::path::Path;
use std::process::Command;

use support::{Ran, copy_of_linux, perf_regs, run, shell};
use tempfile::TempDir;

fn patched_tree() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    perf_regs(&copy_of_linux(folder.path()), ["patch", "."]).is(0, "Patched");
    folder
}

fn make(tree: &Path, arguments: &str) -> Ran {
    let jobs = format!("-j{}", std::thread::available_parallelism().unwrap());
    let mut command = Command::new("unshare");
    command.args(["--map-current-user", "--net", "make", &jobs]).args(arguments.split(' '));
    run(command.current_dir(tree).env_remove("MAKEFLAGS"))
}

#[test]
#[ignore = "builds a distribution-sized kernel: make test-all runs it"]
fn extended_defconfig_builds_in_the_tree_and_passes_the_suite() {
    let folder = patched_tree();
    let tree = folder.path().join("linux");
    make(&tree, "defconfig").is(0, "");
    run(&mut shell(&tree, "scripts/config -e PERF_REGS_RUST")).is(0, "");
    let built = make(&tree, "olddefconfig bzImage");
    assert!(!built.is(0, "perf_regs/rust.o").stderr.contains("objtool"), "{}", built.stderr);

    let image = ["x86_64", "--image", "arch/x86/boot/bzImage"];
    perf_regs(&tree, ["run"].iter().chain(&image)).is(0, "the Rust backend");
    perf_regs(&tree, ["test"].iter().chain(&image)).is(0, "ok    x86_64 stack_sp_zero/x86-64");
}

#[test]
#[ignore = "builds in a kernel tree: make test-all runs it"]
fn extended_a_cross_build_in_another_folder_follows_headers_and_the_config() {
    let folder = patched_tree();
    let tree = folder.path().join("linux");
    let make = |goals: &str| {
        make(&tree, &format!("O=../out ARCH=mips CROSS_COMPILE=mipsel-linux-gnu- {goals}"))
    };
    let after = |script: &str| {
        run(&mut shell(&tree, script)).is(0, "");
        make("olddefconfig kernel/events/perf_regs/")
    };
    let config = |options: &str| after(&format!("scripts/config --file ../out/.config {options}"));

    make("malta_defconfig").is(0, "");
    config("-e PERF_EVENTS -e PERF_REGS_RUST").is(0, "perf_regs/rust.o");
    let unchanged = after("true");
    assert!(!unchanged.is(0, "").stdout.contains("RUSTC"), "{}", unchanged.stdout);
    after("touch arch/mips/include/uapi/asm/perf_regs.h").is(0, "BINDGEN").is(0, "rust.o");
    config("-d CPU_MIPS32_R2 -e CPU_MIPS32_R1").is(0, "TARGET").is(0, "rust.o");
    run(&mut shell(&tree, "scripts/config --file ../out/.config -e ZERO_CALL_USED_REGS")).is(0, "");
    make("olddefconfig").is(0, "");
    run(&mut shell(&tree, "grep -c CONFIG_PERF_REGS_RUST=y ../out/.config")).is(1, "0");
}
