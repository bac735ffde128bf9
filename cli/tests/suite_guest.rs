//! What `perf-regs test` tells the user of a kernel of their own.

mod support;

use std::path::Path;

use support::{Ran, perf_regs};

fn run(line: &str) -> Ran {
    perf_regs(Path::new("/"), line.split(' '))
}

#[test]
fn the_cases_are_listed_without_a_kernel() {
    let ran = run("test mips --list");
    let names: Vec<_> =
        ran.is(0, "").stdout.lines().map(|it| it.split_once("  ").unwrap().0).collect();
    assert!(names.contains(&"k0_k1") && !names.contains(&"vg_software"), "{names:?}");

    let ran = run("test --list --json --filter VG_SOFT*/aarch64");
    let json: serde_json::Value = serde_json::from_str(&ran.is(0, "").stdout).unwrap();
    assert_eq!((&json[0]["name"], json.get(1)), (&"vg_software".into(), None));
    run("test --list --filter nothing").is(2, "no case matches");
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn an_appended_parameter_reaches_the_kernel() {
    let observed = |more: &str| {
        let ran = run(&format!("test mips --json --filter skid_cleaned{more}"));
        let json: serde_json::Value = serde_json::from_str(&ran.is(0, "").stdout).unwrap();
        json["cases"][0]["observed"].as_str().unwrap().to_owned()
    };
    assert_eq!(observed(""), "IP at the vDSO, REGS_INTR zeroed");
    assert_eq!(observed(" --append perf_regs.skid=zero"), "IP 0, REGS_INTR ABI 0");
}

fn check_links_on_stock(target: &str) {
    let image = run(&format!("build {target} --backend stock")).is(0, "").stdout.trim().to_owned();
    let ran = run(&format!("test {target} --json --image {image}"));
    let json: serde_json::Value = serde_json::from_str(&ran.is(1, "").stdout).unwrap();
    for case in json["cases"].as_array().unwrap().iter().filter(|it| it["status"] == "failed") {
        let link = format!("docs/registers.md#{}", case["difference"].as_str().unwrap_or("?"));
        assert!(case["messages"].to_string().contains(&link), "{case}");
    }
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn each_fault_of_a_stock_image_links_to_its_row() {
    check_links_on_stock("mips");
}

/// Its counters really skid, and it has vg.
#[test]
#[ignore = "builds another kernel: make test-all runs it"]
fn extended_each_fault_of_a_stock_arm64_image_links_to_its_row() {
    check_links_on_stock("arm64");
}
