//! `perf_regs.stack=live` loses no frame: the real perf records the same page faults with and
//! without it, and both recordings unwind alike.

mod support;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use perf_regs_kernel_build::Target;
use perf_regs_kernel_build::target::UserAbi;
use serde_json::Value;
use support::{perf_regs, run};
use tempfile::tempdir;

/// The scenes of `programs/stacks.c`, each with a caller that its stack must reach.
const SCENES: [(&str, &str); 13] = [
    ("main_thread", "main"),
    ("old_thread", "wait_for_parameter"),
    ("new_thread", "start_children"),
    ("cloned", "start_clone"),
    ("forked", "start_children"),
    ("vforked", "start_children"),
    ("handler", "main"),
    ("far_handler", "handle"),
    ("near_handler", "main"),
    ("distant_handler", "handle"),
    ("far_coroutine", "far_coroutine"),
    ("near_coroutine", "near_coroutine"),
    ("deep", "descend"),
];

/// A sample's functions, innermost first, and why they end early, if they do.
type Stack = (Vec<String>, Value);

/// Records the program, and returns the file's name and size.
fn record(folder: &Path, target: &str, mode: &str) -> (String, u64) {
    let file = format!("{mode}.data");
    let options = "-e page-faults/period=1/u --stack-size 65528";
    let line = format!("record {target} {options} -o {file} -- ./stacks {mode}");
    perf_regs(folder, line.split(' ')).is(0, "");
    let size = folder.join(&file).metadata().unwrap().len();
    (file, size)
}

/// The stack in each leaf. A page of the leaf's code may fault too, with the same stack.
fn unwind(folder: &Path, file: &str) -> BTreeMap<String, Stack> {
    let ran = perf_regs(folder, ["unwind", file, "--format", "json"]);
    let samples = ran.is(0, "").stdout.lines().map(|line| serde_json::from_str(line).unwrap());
    let leaf = |sample: Value| {
        let frames = sample["frames"].as_array().unwrap().iter();
        let names: Vec<_> =
            frames.map(|it| it["symbol"].as_str().unwrap_or("?").to_owned()).collect();
        Some((names.first()?.strip_suffix("_leaf")?.to_owned(), (names, sample["stop"].clone())))
    };
    samples.filter_map(leaf).collect()
}

fn compile(folder: &Path, abi: &UserAbi) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs/stacks.c");
    let flags = "-O2 -g -fomit-frame-pointer -static -Wall -Wextra -Werror -o stacks";
    run(abi.gcc().args(flags.split(' ')).arg(source).current_dir(folder)).is(0, "");
}

fn check_abi(folder: &Path, target: &str, abi: &UserAbi) {
    compile(folder, abi);
    let [(whole, whole_size), (live, live_size)] =
        ["requested", "live"].map(|mode| record(folder, target, mode));
    let (whole, live) = (unwind(folder, &whole), unwind(folder, &live));
    for (scene, caller) in SCENES {
        let (names, _) = &whole[scene];
        assert!(names.iter().any(|name| name == caller), "{} {scene}: {names:?}", abi.name);
        assert_eq!(live.get(scene), whole.get(scene), "{} {scene}", abi.name);
    }
    assert_eq!(whole["distant_handler"].1, "continues on another stack", "{}", abi.name);
    assert!(live_size < whole_size * 3 / 4, "{}: {live_size} of {whole_size} bytes", abi.name);
}

fn check_target(name: &str) {
    for abi in Target::named(name).unwrap().abis {
        check_abi(tempdir().unwrap().path(), name, abi);
    }
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn x86_64_loses_no_frame() {
    check_target("x86_64");
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn mips_loses_no_frame() {
    check_target("mips");
}

#[test]
#[ignore = "boots guests: make test-all runs it"]
fn extended_other_targets_lose_no_frame() {
    let names = Target::ALL.iter().map(|target| target.name);
    names.filter(|name| !["x86_64", "mips"].contains(name)).for_each(check_target);
}

/// The host's perf is Debian's, and knows nothing of live stacks. It records too, since it cannot
/// read the files of a newer perf.
#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "boots guests: make test runs it"]
fn an_unchanged_perf_reads_live_dumps() {
    let temporary = tempdir().unwrap();
    let folder = temporary.path();
    compile(folder, Target::named("x86_64").unwrap().native());
    let perf = |line: &str| {
        let ran = run(Command::new("perf").args(line.split(' ')).current_dir(folder));
        ran.is(0, "main_thread_leaf").stdout.clone()
    };
    let [whole, live] = ["requested", "live"].map(|mode| {
        let record = "/usr/bin/perf record -N -m 8M -e page-faults/period=1/u --call-graph dwarf,65528";
        let line = format!("run x86_64 --copy stacks --fetch {mode}.data -- {record} -o {mode}.data ./stacks {mode}");
        perf_regs(folder, line.split(' ')).is(0, "");
        let script = perf(&format!("script --no-inline -F ip,sym -i {mode}.data"));
        let in_leaf = |sample: &&str| sample.trim().lines().next().unwrap_or("").ends_with("_leaf");
        let mut stacks: Vec<_> = script.split("\n\n").filter(in_leaf).map(str::to_owned).collect();
        stacks.dedup();
        stacks
    });
    assert!(whole.len() >= SCENES.len(), "{whole:?}");
    assert_eq!(live, whole);
    let size = |file: &str| folder.join(file).metadata().unwrap().len();
    assert!(size("live.data") < size("requested.data") * 3 / 4);
    perf("report --stdio --no-inline -i live.data");
}

/// The method of the figure in docs/performance.md.
#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "records 100 MB: make test-all runs it"]
fn extended_a_recording_of_python_is_ten_times_smaller_than_stocks() {
    const WORK: &str = r#"
import json, re, zlib
def depth(n): return 0 if n == 0 else 1 + max(map(depth, [n - 1]))
for n in range(150):
    text = json.dumps(json.loads(str(list(range(400)))))
    re.findall(r"\d+", text), zlib.compress(text.encode()), depth(5)
"#;
    let folder = tempdir().unwrap();
    let [stock, live] = ["--backend stock --stack-size 65528", "--backend rust"].map(|kernel| {
        let line = format!(
            "record x86_64 {kernel} --memory 2G --copy /usr/lib/python3.11 -- /usr/bin/python3 -c"
        );
        perf_regs(folder.path(), line.split(' ').chain([WORK])).is(0, "");
        let report = perf_regs(folder.path(), ["report", "--json"]).is(0, "").stdout.clone();
        let report: Value = serde_json::from_str(&report).unwrap();
        let (bytes, samples) = (
            folder.path().join("perf.data").metadata().unwrap().len(),
            report["samples"].as_u64().unwrap(),
        );
        println!("{kernel}: {bytes} bytes for {samples} samples, {} whole", report["whole_stacks"]);
        bytes / samples
    });
    assert!(live * 10 <= stock, "{live} bytes a sample, against {stock}");
}
