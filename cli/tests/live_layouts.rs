//! Wherever a program puts its stacks, a live dump unwinds as far as a full one. The real perf
//! takes both, of the seeded layouts of `programs/layouts.c`.

mod support;

use std::fs;
use std::path::Path;

use perf_regs_kernel_build::Target;
use serde_json::Value;
use support::{perf_regs, run};

const RECORD: &str =
    "perf record -q -B -N --buildid-mmap -m 16M -e page-faults/period=1/u --call-graph dwarf,32768";

/// The functions of each stack in the leaf, in order. A page of its code may fault too.
fn stacks(folder: &Path, file: &str) -> Vec<Vec<String>> {
    let ran =
        perf_regs(folder, ["unwind", file, "--sysroot", "ours.data.kernel", "--format", "json"]);
    let samples = ran.is(0, "").stdout.lines().map(|line| serde_json::from_str(line).unwrap());
    let names = |sample: Value| -> Vec<_> {
        let frames = sample["frames"].as_array().unwrap().iter();
        frames.map(|it| it["symbol"].as_str().unwrap_or("?").to_owned()).collect()
    };
    samples.map(names).filter(|names| names.first().is_some_and(|name| name == "leaf")).collect()
}

fn check(target: &Target) {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs/layouts.c");
    let flags = "-O2 -g -static -Wl,--build-id -Wall -Wextra -Werror -o layouts";
    run(target.native().gcc().args(flags.split(' ')).arg(source).current_dir(folder)).is(0, "");
    // This is for the vDSO, which a recording by perf lacks. i386's system calls go through it.
    let line = format!("record {} -o ours.data -- ./layouts live", target.name);
    perf_regs(folder, line.split(' ')).is(0, "");
    for mode in ["requested", "live"] {
        let line = format!(
            "run {} --with-perf --copy layouts --fetch {mode}.data -- {RECORD} -o {mode}.data ./layouts {mode}",
            target.name
        );
        perf_regs(folder, line.split(' ')).is(0, "");
    }

    let [whole, live] = ["requested.data", "live.data"].map(|file| stacks(folder, file));
    let reaching = |caller: &str| {
        let handled =
            whole.iter().filter(|names| names.iter().filter(|it| *it == "go_on").count() > 1);
        handled.filter(|names| names.iter().any(|name| name == caller)).count()
    };
    assert!(whole.len() > 48 && reaching("coroutine") > 2, "{}: {whole:?}", target.name);
    assert!(whole.last().unwrap().contains(&"main".to_owned()), "{}: {whole:?}", target.name);
    assert_eq!(live, whole, "{}", target.name);
    let size = |file: &str| fs::metadata(folder.join(file)).unwrap().len();
    assert!(size("live.data") < size("requested.data") * 3 / 4, "{}", target.name);
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn no_layout_loses_a_frame_on_mips() {
    check(Target::named("mips").unwrap());
}

#[test]
#[ignore = "boots guests: make test-all runs it"]
fn extended_no_layout_loses_a_frame_on_the_other_targets() {
    Target::ALL.iter().filter(|target| target.name != "mips").for_each(check);
}
