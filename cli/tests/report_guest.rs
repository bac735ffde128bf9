//! Holds shares, periods and recorded call chains against the host's perf. That perf records in a
//! guest, so that it needs no privilege.

#![cfg(target_arch = "x86_64")]

mod support;

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;
use support::{run, shell};

/// The files, and how each is recorded.
const RECORDINGS: [(&str, &str); 4] = [
    ("time.data", "-e cpu-clock:u --call-graph dwarf,2048"),
    ("faults.data", "-e page-faults:u --call-graph dwarf,2048"),
    ("chains.data", "-e page-faults:u -g"),
    ("group.data", "-e {cpu-clock,page-faults}:Su -g"),
];

fn output(folder: &Path, script: &str) -> String {
    let mut command = shell(folder, &format!("set +B; {script}"));
    command.env("PERF_REGS", env!("CARGO_BIN_EXE_perf-regs"));
    command
        .env("SOURCE", concat!(env!("CARGO_MANIFEST_DIR"), "/../unwind/tests/programs/faults.c"));
    run(&mut command).is(0, "").stdout.clone()
}

/// The total and the self share of each of the program's functions.
type Shares = BTreeMap<String, [f64; 2]>;

fn our_shares(folder: &Path, file: &str) -> Shares {
    let report = output(folder, &format!("\"$PERF_REGS\" report {file} --json --limit 0"));
    let report: Value = serde_json::from_str(&report).unwrap();
    let row = |row: &Value| {
        let shares = ["total_percent", "self_percent"].map(|key| row[key].as_f64().unwrap());
        (row["function"].as_str().unwrap().into(), shares)
    };
    report["rows"].as_array().unwrap().iter().map(row).collect()
}

fn perfs_shares(folder: &Path, file: &str) -> Shares {
    let options = "--stdio --quiet --children --no-inline --call-graph none --sort symbol";
    let row = |line: &str| {
        let words: Vec<&str> = line.split_whitespace().collect();
        let [total, own, _, name, ..] = words[..] else { return None };
        Some((name.into(), [total, own].map(|share| share.trim_end_matches('%').parse().unwrap())))
    };
    output(folder, &format!("perf report -i {file} {options}")).lines().filter_map(row).collect()
}

/// perf 6.1 stretches `_init`, which has no size, over the PLT that follows it.
fn as_perf_names_it(function: &str) -> &str {
    if function.ends_with("@plt") { "_init" } else { function }
}

/// Each sample of a script: its period and event, then the program's functions.
fn samples(script: &str) -> Vec<String> {
    let sample = |text: &str| {
        let mut lines = text.lines();
        let header = lines.next().unwrap().split_whitespace().skip(3);
        let frames = lines.filter(|line| line.ends_with("/faults)"));
        let functions = frames.filter_map(|line| line.split_whitespace().nth(1)?.split('+').next());
        header.chain(functions.map(as_perf_names_it)).collect::<Vec<_>>().join(" ")
    };
    script.split_terminator("\n\n").map(sample).collect()
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn shares_periods_and_chains_agree_with_perf() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    output(folder, "gcc -O2 -Wall -Wextra -Werror -fno-omit-frame-pointer \"$SOURCE\" -o faults");
    for (file, options) in RECORDINGS {
        let perf = format!("/usr/bin/perf record -N -F 999 {options} -o {file} ./faults");
        output(
            folder,
            &format!("\"$PERF_REGS\" run x86_64 --copy faults --fetch {file} -- {perf}"),
        );
    }

    for (file, hottest) in [("time.data", "slow"), ("faults.data", "fast"), ("chains.data", "fast")]
    {
        let (ours, perfs) = (our_shares(folder, file), perfs_shares(folder, file));
        assert!(ours[hottest][1] > 50.0, "{file}: {ours:?}");
        for function in ["main", "slow", "fast", "recurse"] {
            let [ours, perfs] =
                [&ours, &perfs].map(|all| all.get(function).copied().unwrap_or_default());
            let agree = ours.iter().zip(perfs).all(|(ours, perfs)| (ours - perfs).abs() <= 0.1);
            assert!(agree, "{file}: {function} has {ours:?}, and {perfs:?} in perf report");
        }
    }

    for file in ["chains.data", "group.data"] {
        let ours = samples(&output(folder, &format!("\"$PERF_REGS\" unwind {file}")));
        assert!(
            ours.iter().any(|sample| sample.contains("page-faults") && sample.contains(" recurse"))
        );
        assert_eq!(ours, samples(&output(folder, &format!("perf script --no-inline -i {file}"))));
    }
}
