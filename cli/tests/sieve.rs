//! The sieve changes no frame. One recorder records another, which records a program. Both take a
//! sample at each of its page faults, and only the inner one has the sieve.

mod support;

use std::fs;

use perf_regs_kernel_build::Target;
use serde_json::Value;
use support::recorded::{FAULTS, Folder, is_fault_under};

const CALLERS: [&str; 6] =
    ["with_alloca", "in_handler", "in_coroutine", "under_generated", "in_library", "in_child"];

fn both_recorders() -> String {
    format!(
        "./recorder {FAULTS} --whole-stacks -o whole -- ./recorder {FAULTS} -o sieved -- ./recorded scenes ./library.so"
    )
}

fn compare(folder: &Folder, name: &str, options: &str) {
    let [whole, sieved] = ["whole", "sieved"].map(|file| {
        let mut samples = folder.samples(&format!("{file} --comm recorded --regs {options}"));
        samples.sort_by_key(|sample| sample["tid"].as_u64());
        samples
    });
    for caller in CALLERS {
        assert!(whole.iter().any(|sample| is_fault_under(sample, caller)), "{name}: no {caller}");
    }
    assert_eq!(whole.len(), sieved.len(), "{name}");
    let mut dropped = 0;
    for (whole, sieved) in whole.iter().zip(&sieved) {
        for key in ["frames", "whole", "stop"] {
            assert_eq!(whole[key], sieved[key], "{name}: {whole}\n{sieved}");
        }
        let registers = |sample: &Value| sample["regs"].as_object().unwrap().clone();
        assert!(
            registers(sieved).iter().all(|(name, value)| whole["regs"][name] == *value),
            "{name}: {sieved}"
        );
        dropped += registers(whole).len() - registers(sieved).len();
    }
    assert!(dropped > 0, "{name}");

    let has_secret = ["whole", "sieved"].map(|file| {
        folder.run(&format!("perf-regs convert {file} -o {file}.data")).is(0, "wrote ");
        let data = fs::read(folder.path().join(format!("{file}.data"))).unwrap();
        data.windows(4).any(|bytes| bytes == b"hunt" || bytes == b"er2!")
    });
    assert_eq!(has_secret, [true, false], "{name}");
}

fn check_target(name: &str) {
    for abi in Target::named(name).unwrap().abis {
        let folder = Folder::for_abi(
            abi,
            if abi.name == "aarch64" { "-mbranch-protection=pac-ret" } else { "" },
        );
        // A short program of another ABI than the kernel's may be gone before its vDSO is read.
        let script = format!(
            "cp $(perf-regs recorder {name}) recorder
            perf-regs record {name} -o other -- ./recorded faults 0
            perf-regs run {name} --copy recorded --copy library.so --fetch whole --fetch sieved -- {}",
            both_recorders()
        );
        folder.run(&script).is(0, "");
        compare(&folder, abi.name, "--sysroot other.kernel");
    }
}

#[test]
#[ignore = "builds the recorder: make test runs it"]
fn this_machine_has_the_same_frames() {
    let folder = Folder::for_host();
    folder.run(&format!("cp $(perf-regs recorder host) recorder; {}", both_recorders())).is(0, "");
    compare(&folder, "host", "");
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn mips_has_the_same_frames() {
    check_target("mips");
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn arm64_has_the_same_frames() {
    check_target("arm64");
}

#[test]
#[ignore = "boots guests: make test-all runs it"]
fn extended_other_targets_have_the_same_frames() {
    let names = Target::ALL.iter().map(|target| target.name);
    names.filter(|name| !["arm64", "mips"].contains(name)).for_each(check_target);
}
