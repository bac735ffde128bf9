//! `run`, `build` and `test` against real guests. MIPS boots fastest, and is the least like the host.

mod support;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use perf_regs_kernel_build::Target;
use support::{command, compile, perf_regs};
use tempfile::TempDir;

/// A folder with `guest` in it, and a warm cache, so that there is no progress on stderr.
fn with_guest(target: &str, flags: &[&str]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    compile(folder.path(), Target::named(target).unwrap().native(), flags);
    perf_regs(folder.path(), ["run", target, "--", "./guest", "echo"]).is(42, "to stderr");
    folder
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn the_tour_shows_every_abi_on_users_images() {
    for target in Target::ALL {
        let ran = perf_regs(Path::new("/"), ["run", target.name]);
        for abi in target.abis {
            ran.is(0, abi.name).is(0, "Rust");
        }
        let image = perf_regs(Path::new("/"), ["build", target.name]).stdout;
        let symbols =
            fs::read_to_string(Path::new(image.trim_end()).with_file_name("System.map")).unwrap();
        assert!(symbols.contains("perf_regs_output") && !symbols.contains("perf_regs_test"));
    }
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn a_program_behaves_as_a_local_one() {
    let folder = with_guest("mips", &["-static"]);
    let words = ["a b", "", "it's \"$HOME\"", "größe\n✓", "--help"];
    let ran =
        perf_regs(folder.path(), ["run", "mips", "--", "./guest", "echo"].iter().chain(&words));
    let echoed: String = words.iter().map(|word| format!("[{word}]\n")).collect();
    assert_eq!((ran.status, ran.stdout, &*ran.stderr), (42, echoed, "to stderr, with no newline"));
    perf_regs(folder.path(), ["run", "mips", "--", "./guest", "crash"]).is(128 + 11, "");
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn files_go_and_come_back_byte_for_byte() {
    let folder = with_guest("mips", &[]);
    let bytes: Vec<_> = (0..1_000_003u32).map(|i| (i * 7 / 3) as u8).collect();
    fs::write(folder.path().join("in put"), &bytes).unwrap();
    let arguments = [
        "run", "mips", "--copy", "in put", "--fetch", "out", "--", "./guest", "copy", "in put",
        "out",
    ];
    let output = command(folder.path()).args(arguments).output().unwrap();
    assert!(output.status.success() && output.stdout == bytes);
    assert!(fs::read(folder.path().join("out")).unwrap() == bytes);

    perf_regs(folder.path(), ["run", "mips", "--fetch", "out", "--", "./guest", "echo"])
        .is(42, "cannot fetch");
    assert!(fs::read(folder.path().join("out")).unwrap() == bytes);
}

#[test]
#[ignore = "needs a cross compiler: make test runs it"]
fn a_missing_library_is_refused_until_a_sysroot_has_it() {
    let (folder, abi) = (tempfile::tempdir().unwrap(), Target::named("mips").unwrap().native());
    let folder = folder.path();
    fs::create_dir_all(folder.join("root/usr/lib")).unwrap();
    compile(folder, abi, &["-shared", "-fPIC"]);
    fs::rename(folder.join("guest"), folder.join("root/usr/lib/libown.so")).unwrap();
    compile(folder, abi, &["-Wl,--no-as-needed", "-Lroot/usr/lib", "-lown"]);

    perf_regs(folder, ["run", "mips", "--", "./guest", "echo"]).is(2, "needs libown.so");
    perf_regs(folder, ["run", "mips", "--sysroot", "root", "--", "./guest", "echo", "x"])
        .is(42, "[x]");
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn a_hang_a_panic_and_a_bad_image_are_told_apart() {
    let folder = with_guest("mips", &["-static"]);
    let run = |options: &[&str]| {
        perf_regs(folder.path(), [&["run", "mips"], options, &["--", "./guest", "hang"]].concat())
    };
    run(&["--timeout", "1"]).is(124, "timed out");
    run(&["--append", "rdinit=/absent"]).is(125, "Kernel panic");
    fs::write(folder.path().join("junk"), [7; 4096]).unwrap();
    run(&["--image", "junk"]).is(125, "did not boot");
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn a_kill_leaves_no_qemu() {
    let folder = with_guest("mips", &["-static"]);
    let mut child = command(folder.path())
        .args(["run", "mips", "--", "./guest", "hang"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next();
    assert_eq!(first.unwrap().unwrap(), "hanging");

    // A process that has ended has no command line, reaped or not.
    let is_qemu = |process: &Path| {
        fs::read(process.join("cmdline")).is_ok_and(|line| line.starts_with(b"qemu"))
    };
    let is_child = |process: &Path| {
        fs::read_to_string(process.join("status"))
            .is_ok_and(|text| text.contains(&format!("PPid:\t{}\n", child.id())))
    };
    let mut processes = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
    let qemu = processes.find(|process| is_child(process) && is_qemu(process)).unwrap();

    child.kill().unwrap();
    child.wait().unwrap();
    let start = Instant::now();
    while is_qemu(&qemu) {
        assert!(start.elapsed() < Duration::from_secs(30), "QEMU is still running");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn an_option_that_does_not_take_fails_the_build() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("smp"), "config_smp = Y\r\n").unwrap();
    perf_regs(folder.path(), ["build", "mips", "--config", "smp"]).is(2, "CONFIG_SMP=y became n");
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn the_suite_finds_stocks_fault_and_reports_it() {
    let folder = tempfile::tempdir().unwrap();
    let ran = perf_regs(
        folder.path(),
        "test mips --backend stock --filter K0* --junit out.xml --json".split(' '),
    );
    ran.is(1, "k0 (r26)").is(1, "Repeat with: perf-regs test mips --backend stock --filter k0_k1");
    let json: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!((&json["failed"], &json["cases"][0]["status"]), (&1.into(), &"failed".into()));
    assert!(fs::read_to_string(folder.path().join("out.xml")).unwrap().contains("<failure"));

    perf_regs(folder.path(), ["test", "mips", "--filter", "nothing"]).is(2, "no case matches");
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn bench_measures_both_kernels() {
    let ran = perf_regs(Path::new("/"), ["bench", "mips", "--json"]);
    let json: serde_json::Value = serde_json::from_str(&ran.is(0, "").stdout).unwrap();
    let full =
        json[0]["rows"].as_array().unwrap().iter().find(|row| row["name"] == "dwarf-mask").unwrap();
    let [stock, rust, floor] = [&full["dump"]["stock"], &full["dump"]["rust"], &full["floor"]]
        .map(|n| n.as_u64().unwrap());
    assert!(floor / 2 < rust && rust < stock, "{full}");
}
