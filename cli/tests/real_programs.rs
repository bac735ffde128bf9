//! Debian's own stripped programs, recorded in a guest and compared frame by frame with `perf
//! script`.

mod support;

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;
use support::{perf_regs, run, shell};

/// The programs of `programs/everyday.sh`, by the names of their processes.
const PROGRAMS: [&str; 10] =
    ["bash", "mawk", "sort", "xz", "gzip", "python3", "perl", "sqlite3", "git", "cc1"];

/// The debug files stay on the host, as they would for a device. Only those of Debian's main
/// archive are used, since many mirrors do not carry the separate one for `-dbgsym` packages.
const MAKE_ROOT: &str = "
    mmdebstrap --quiet --variant=extract --architectures=$ARCHITECTURE --include=busybox-static,bash,coreutils,mawk \
        --include=xz-utils,gzip,python3,perl,sqlite3,git,cpp,linux-perf,libc6-dbg,python3-dbg bookworm root.tar
    mkdir -p root debug/usr/lib
    tar -xf root.tar -C root --exclude={./dev,./var,./usr/share/{doc,locale,man},'*.a','*python3.11d*'}
    mv root/usr/lib/debug debug/usr/lib
    cp \"$WORKLOAD\" root/usr/bin/everyday
";

/// With these a sample has no stack to unwind: its task is in `exec` or is exiting, or the dump is
/// full.
const NOT_IN_THE_DUMP: [&str; 3] =
    ["no user registers", "stack not readable", "stack dump too small"];

#[derive(Debug, Default)]
struct Tally {
    /// The samples whose dump holds their stack.
    samples: usize,
    whole: usize,
    /// Every frame is the same as perf's.
    identical: usize,
}

/// The user frames of each sample in the text of `perf script`, as `OFFSET (BINARY)`.
fn user_frames(script: &str) -> Vec<Vec<String>> {
    let place = |line: &str| {
        let (offset, binary) = (line.split_whitespace().next()?, line.rsplit(' ').next()?);
        // perf also shows an address that it could not place, as the last frame.
        let is_user = !matches!(binary, "([kernel.kallsyms])" | "([unknown])");
        is_user.then(|| format!("{offset} {binary}"))
    };
    let samples = script.split_terminator("\n\n");
    samples.map(|sample| sample.lines().skip(1).filter_map(place).collect()).collect()
}

fn check(target: &str, architecture: &str) {
    let folder = tempfile::tempdir().unwrap();
    let workload = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs/everyday.sh");
    let variables = [("ARCHITECTURE", architecture.as_ref()), ("WORKLOAD", workload.as_os_str())];
    run(shell(folder.path(), MAKE_ROOT).envs(variables)).is(0, "");
    let output = |line: &str| perf_regs(folder.path(), line.split(' ')).is(0, "").stdout.clone();

    let guest = format!("{target} --root root --memory 3G");
    // Debian's perf reads only its own version's files and unwinds only its own architecture, so it
    // does both in the guest. A recording of ours supplies the vDSO.
    output(&format!("record {guest} -o other -- true"));
    let live = "--append perf_regs.stack=live --fetch perf.data";
    let record = "perf record -o perf.data -N -m 16M -e cpu-clock -F 499 --call-graph dwarf,65528 busybox sh /usr/bin/everyday";
    output(&format!("run {guest} {live} -- {record}"));
    let perfs = output(&format!(
        "run {guest} --copy perf.data -- perf script -i perf.data --force --no-inline --max-stack 8192"
    ));
    let unwind = "unwind --sysroot root --sysroot debug --sysroot other.kernel";
    let (perfs, ours) = (user_frames(&perfs), user_frames(&output(unwind)));
    let json = output(&format!("{unwind} --format json"));
    assert_eq!((ours.len(), perfs.len()), (json.lines().count(), json.lines().count()));

    let mut tallies = BTreeMap::<String, Tally>::new();
    let mut shallower = Vec::new();
    for ((ours, perfs), line) in ours.iter().zip(&perfs).zip(json.lines()) {
        let sample: Value = serde_json::from_str(line).unwrap();
        // Where the two differ otherwise, perf has guessed in code without tables, such as `_fini`.
        if sample["whole"] == false && ours.len() < perfs.len() {
            shallower.push(format!("perf: {perfs:?}\nours: {ours:?}\n{sample}"));
        }
        // In the middle of `exec`, the registers are still those of the old program.
        let is_in_exec = ours.is_empty() && line.contains("load_elf_binary");
        if !is_in_exec && NOT_IN_THE_DUMP.iter().all(|stop| sample["stop"] != *stop) {
            let tally = tallies.entry(sample["comm"].as_str().unwrap().into()).or_default();
            tally.samples += 1;
            tally.whole += usize::from(sample["whole"] == true);
            if sample["whole"] == false {
                println!("{}, {}: {ours:?}", sample["comm"], sample["stop"]);
            }
            tally.identical += usize::from(ours == perfs);
        }
    }
    tallies.iter().for_each(|(program, tally)| println!("{target} {program}: {tally:?}"));
    assert!(shallower.is_empty(), "{} are shallower, such as\n{}", shallower.len(), shallower[0]);
    for program in PROGRAMS {
        let tally @ Tally { samples, whole, identical } = &tallies[program];
        assert!(*samples >= 100 && whole * 100 >= samples * 99, "{program}: {tally:?}");
        assert!(identical * 100 >= samples * 99, "{program}: {tally:?}");
    }
}

#[test]
#[ignore = "downloads a Debian root: make test-all runs it"]
fn extended_everyday_programs_on_x86_64_have_perfs_frames() {
    check("x86_64", "amd64");
}

#[test]
#[ignore = "downloads a Debian root: make test-all runs it"]
fn extended_everyday_programs_on_arm64_have_perfs_frames() {
    check("arm64", "arm64");
}
