//! `run`, `build` and `test` against real guests. MIPS boots fastest, and is the least like the
//! host.

mod support;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use perf_regs_kernel_build::Target;
use support::{Ran, command, compile, perf_regs, run, shell, started, with_guest};

#[test]
#[ignore = "boots guests: make test runs it"]
fn the_tour_shows_every_abi_on_users_images() {
    check_tours(Target::DEFAULT);
}

#[test]
#[ignore = "boots the other targets: make test-all runs it"]
fn extended_the_tour_runs_on_the_other_targets() {
    check_tours(Target::OTHERS);
}

fn check_tours(targets: &[Target]) {
    for target in targets {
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
    // This comes first, because a cold cache shows its progress on stderr.
    perf_regs(folder.path(), ["run", "mips", "--", "./guest", "crash"]).is(139, "died of SIGSEGV");
    let words = ["a b", "", "it's \"$HOME\"", "größe\n✓", "--help"];
    let ran =
        perf_regs(folder.path(), ["run", "mips", "--", "./guest", "echo"].iter().chain(&words));
    let echoed: String = words.iter().map(|word| format!("[{word}]\n")).collect();
    assert_eq!((ran.status, ran.stdout, &*ran.stderr), (42, echoed, "to stderr, with no newline"));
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

    let arguments =
        ["run", "mips", "--fetch", "out", "--fetch", "\x1b[2J", "--", "./guest", "echo"];
    perf_regs(folder.path(), arguments)
        .is(42, "cannot fetch")
        .is(42, r"/\u{1b}[2J: the guest has no");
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
    run(&["--image", "junk"]).is(125, "did not boot: junk is not a kernel image");
    fs::write(folder.path().join("junk"), b"\x1f\x8b, as gzip starts").unwrap();
    run(&["--image", "junk"]).is(125, "did not boot: QEMU ended first");
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn a_fetch_brings_the_guests_changes_and_keeps_the_hosts() {
    let folder = with_guest("mips", &["-static"]);
    let work = folder.path().join("work");
    fs::create_dir(&work).unwrap();
    ["hosts", "guests", "both"].iter().for_each(|name| fs::write(work.join(name), "old").unwrap());

    let line = "run mips --stdin --copy work --fetch work -- ./guest edit";
    let mut child = started(folder.path(), line, "editing");
    ["hosts", "both"].iter().for_each(|name| fs::write(work.join(name), "host").unwrap());
    child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    let ran = Ran::from(child.wait_with_output().unwrap());

    ran.is(1, "work/pipe: it is a named pipe").is(1, "work/both changed both on the host and in");
    let texts = ["hosts", "guests", "both", "both.guest"]
        .map(|name| fs::read_to_string(work.join(name)).unwrap());
    assert_eq!(texts, ["host", "guest", "host", "guest"]);
    let modes =
        ["empty", "link", "tool"].map(|name| fs::symlink_metadata(work.join(name)).unwrap().mode());
    assert_eq!(modes, [0o040_700, 0o120_777, 0o100_750]);
    assert_eq!(fs::read_dir(&work).unwrap().count(), 7);
}

#[test]
#[ignore = "needs a kernel: make test runs it"]
fn a_full_tmpdir_is_named() {
    let folder = with_guest("mips", &["-static"]);
    // The first run fills the cache, and boots nothing. A limit on files' size stands for a full
    // disk.
    let script = r#"TMPDIR=$PWD "$0" run mips --cpu none -- ./guest || true
                    trap '' XFSZ; ulimit -f 64; TMPDIR=$PWD "$0" run mips -- ./guest"#;
    let mut command = shell(folder.path(), script);
    run(command.arg(env!("CARGO_BIN_EXE_perf-regs")))
        .is(2, &format!("{}: set TMPDIR to a folder with room", folder.path().display()));
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn a_program_gets_our_input_and_variables() {
    let folder = with_guest("mips", &["-static"]);
    let bytes: Vec<_> = (0..300_007u32).map(|i| (i * 7 / 3) as u8).collect();
    fs::write(folder.path().join("input"), &bytes).unwrap();
    let cat = |line: &str| {
        let input = fs::File::open(folder.path().join("input")).unwrap();
        let output = command(folder.path()).args(line.split(' ')).stdin(input).output().unwrap();
        assert!(output.status.success(), "{line}");
        output.stdout
    };
    assert!(cat("run mips --stdin -- ./guest cat") == bytes);
    assert!(cat("run mips -- ./guest cat").is_empty());
    assert_eq!(cat("run mips --env HOME=1 --env HOME=a=$b -- ./guest getenv HOME"), b"[a=$b]\n");
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn a_guest_without_room_advises_the_memory_that_works() {
    let folder = with_guest("mips", &["-static"]);
    let run = |line: &str| perf_regs(folder.path(), line.split(' '));
    run("run mips --memory 128M -- ./guest use 150")
        .is(128 + 9, "ran out of memory, and killed guest: try --memory 256M");
    run("run mips --memory 256M -- ./guest use 150").is(0, "");
    run("run mips -- ./guest fill out")
        .is(1, "filled all the room that they have: mips can have no more");
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn another_targets_kernel_is_named_as_such() {
    let here = Path::new("/");
    for (home, others) in [
        ("x86_64", ["i386", "arm64"]),
        ("mips", ["mips64el", "x86_64"]),
        ("arm64", ["mips", "i386"]),
    ] {
        let image = perf_regs(here, ["build", home]).stdout;
        for target in others {
            perf_regs(here, ["run", target, "--image", image.trim_end()])
                .is(125, &format!("is for {home}, not {target}"));
        }
    }
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn the_printed_gdb_command_stops_the_kernel_at_a_symbol() {
    for target in ["mips", "x86_64"] {
        let folder = with_guest(target, &["-static"]);
        let mut command = command(folder.path());
        command.args(["run", target, "--gdb", "--", "./guest", "echo"]);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
        let attach = lines.find(|line| line.contains("gdb-multiarch")).unwrap();

        let script = format!("{attach} -batch -ex 'hbreak kernel_execve' -ex continue -ex detach");
        run(&mut shell(folder.path(), &script)).is(0, "Breakpoint 1, ").is(0, "kernel_execve (");
        assert_eq!(child.wait().unwrap().code(), Some(42));
    }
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
