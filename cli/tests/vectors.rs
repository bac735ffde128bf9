//! The examples of `docs/vectors.md`.

mod support;

use perf_regs_kernel_build::Target;
use serde_json::{Value, json};
use support::recorded::Folder;

/// The loops of `programs/lanes.S`, each with its share of active lanes and of unknown samples.
const LOOPS: [(&str, Option<f64>, f64); 5] = [
    ("floats", Some(100.0 * 100.0 / 112.0), 0.0),
    ("widened", Some(75.0), 0.0),
    ("streaming", Some(62.5), 0.0),
    ("whole", None, 0.0),
    ("prefetches", None, 100.0),
];

/// The options for a breakpoint in each loop whose name matches `pattern`.
fn events(pattern: &str) -> String {
    format!(
        r"$(aarch64-linux-gnu-nm lanes | sed -n 's,^0*\(.*\) t at_{pattern}$,-e mem:0x\1/4:x,p')"
    )
}

fn check_lanes(folder: &Folder) {
    let read = |command: &str, name: &str| {
        folder.run(&format!("perf-regs {command} lanes.data --sysroot . {}", events(name)))
    };
    for (name, active, unknown) in LOOPS {
        let ran = read("report --lanes --json", name);
        let report: Value = serde_json::from_str(&ran.is(0, "").stdout).unwrap();
        let [row] = &report["rows"].as_array().unwrap()[..] else { panic!("{report:#}") };
        let shares = json!([row["function"], row["sve_percent"], row["unknown_percent"]]);
        assert_eq!(shares, json!([name, 100.0, unknown]));
        let rounded = |share: f64| (share * 1e6).round();
        assert_eq!(row["active_percent"].as_f64().map(rounded), active.map(rounded), "{name}");
    }
    let ran = read("report --lanes --by line", "floats");
    ran.is(0, "100.00%  100.00%   89.29%    0.00%  lanes   lanes.S:");
    // In its last turn, 4 lanes of 4 bytes are active.
    let ran = read("unwind --regs", "floats");
    ran.is(0, "    p3:0x0000000000000000_0000000000000000_0000000000000000_0000000000001111\n");
}

/// The fixture is what the test below records.
#[test]
#[ignore = "needs the cross binutils: make test runs it"]
fn lanes_are_counted_in_a_real_recording() {
    let folder = Folder::empty();
    folder.run(concat!("cp ", env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/lanes* .")).is(0, "");
    check_lanes(&folder);
}

#[test]
#[ignore = "builds Linux 7.3: make test-all runs it"]
fn extended_loops_with_known_trip_counts_have_their_shares() {
    let folder = Folder::with_sources(&["lanes.S"]);
    folder.compile(Target::named("arm64").unwrap().native(), "-static -nostdlib lanes.S -o lanes");
    let options = format!("--kernel-version 7.3 --vector-regs p {} -o lanes.data", events(".*"));
    folder.run(&format!("perf-regs record arm64 {options} -- ./lanes")).is(0, "samples");
    check_lanes(&folder);
}

#[test]
#[ignore = "builds Linux 7.3: make test-all runs it"]
fn extended_each_architecture_records_what_a_program_has_loaded() {
    for (target, names, load, register, words) in [
        ("x86_64", "ymm", "vpcmpeqb %ymm5, %ymm5, %ymm5", "ymm5", 4),
        ("arm64", "v5", "movi v5.16b, 0xff", "v5", 2),
        ("riscv64", "v", ".option arch, +v; vsetvli t0, x0, e8; vmv.v.i v5, -1", "v5", 4),
    ] {
        let folder = Folder::empty();
        let program = format!(
            "static volatile char page[2 << 16];
            __attribute__((noipa)) void touch(void) {{ asm(\"{load}\"); page[1 << 16] = 1; }}
            int main(void) {{ touch(); }}"
        );
        std::fs::write(folder.path().join("loads.c"), program).unwrap();
        folder.compile(Target::named(target).unwrap().native(), "-static loads.c -o loads");
        let options = format!("--kernel-version 7.3 --vector-regs {names} -e page-faults -c 1");
        folder.run(&format!("perf-regs record {target} {options} -- ./loads")).is(0, "samples");
        let samples = folder.samples("--regs");
        let sample = samples.iter().find(|it| it["frames"][0]["symbol"] == "touch").unwrap();
        assert_eq!(sample["whole"], true);
        assert_eq!(sample["vector_regs"][register], json!(vec!["0xffffffffffffffff"; words]));
    }
}

#[test]
#[ignore = "needs the kernel's source: make test runs it"]
fn a_kernel_without_the_abi_is_named_before_it_is_built() {
    let folder = Folder::for_host();
    let record = |options: &str| folder.run(&format!("perf-regs record {options} -- ./recorded"));
    record("x86_64 --vector-regs ymm").is(2, "--kernel-version 7.3");
    record("x86_64 --vector-regs zmm").is(2, "x86_64 has xmm0-xmm15, ymm0-ymm15");
    let image = "--image $(perf-regs build x86_64)";
    record(&format!("x86_64 {image} --vector-regs ymm")).is(2, "--kernel-version 7.3");
}

#[test]
fn lanes_need_predicates() {
    let recording =
        concat!(env!("CARGO_MANIFEST_DIR"), "/../unwind/tests/fixtures/x86_64-x86-64.data");
    Folder::empty().run(&format!("perf-regs report {recording} --lanes")).is(2, "--vector-regs p");
}

#[test]
fn mask_names_them() {
    let mask = |words: &str| Folder::empty().run(&format!("perf-regs mask {words}"));
    mask("arm64 z0-z1,ffr").is(0, "predicates: 0x10000, as long").is(0, "registers:  z0,z1,ffr\n");
    mask("x86_64 ymm").is(0, "0xffff, of 4 words each").is(0, "544 bytes");
    mask("x86_64 --vector-regs xmm0").is(0, "xmm14,xmm15\n");
    mask("mips --vector-regs v0").is(2, "no vector register of mips");
}
