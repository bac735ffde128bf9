//! How `record` ends: it keeps its samples, and never loses an older recording.

mod support;

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use perf_regs_kernel_build::Target;
use support::recorded::Folder;
use support::{Ran, perf_regs, run, shell, started, with_guest};

fn record(folder: &Path, line: &str) -> Ran {
    perf_regs(folder, format!("record {line}").split(' '))
}

/// Asserts that `perf.data` is finished, and has whole stacks in the guest program's `spin`.
#[track_caller]
fn assert_has_spin(folder: &Path) {
    let ran = perf_regs(folder, ["unwind", "--format", "folded"]);
    ran.is(0, ";main;spin ");
    // On a busy host the guest's perf may fall behind its ring buffer. Any other warning is a
    // fault.
    let said = ran.stderr.replace("warning: records lost", "");
    assert!(!said.contains("warning") && !said.contains("not found"), "{}", ran.stderr);
    assert!(folder.join("perf.data.kernel/proc/kallsyms").is_file());
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn a_duration_records_a_daemon_and_succeeds() {
    let folder = with_guest("mips", &["-static"]);
    record(folder.path(), "mips -- ./guest daemon").is(0, "add --duration");
    record(folder.path(), "mips --duration 2 -- ./guest daemon").is(0, "wrote ");
    assert_has_spin(folder.path());
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn a_timeout_keeps_the_samples_of_a_program_that_ignores_sigterm() {
    let folder = with_guest("mips", &["-static"]);
    record(folder.path(), "mips --timeout 2 -- ./guest spin stubbornly").is(124, "timed out");
    assert_has_spin(folder.path());
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn ctrl_c_and_a_closed_terminal_keep_the_samples() {
    for (name, number) in [("INT", 2), ("HUP", 1)] {
        let folder = with_guest("mips", &["-static"]);
        let mut child = started(folder.path(), "record mips -- ./guest spin", "spinning");
        if name == "HUP" {
            drop((child.stdout.take(), child.stderr.take()));
        }
        // A terminal signals the whole process group.
        run(&mut shell(folder.path(), &format!("kill -{name} -- -{}", child.id()))).is(0, "");
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.signal(), Some(number), "{output:?}");
        assert_has_spin(folder.path());
    }
}

/// The guest's `perf_event_paranoid` is 2, which keeps the kernel's own code from such a user.
fn an_ordinary_user_records_on(kernel: &str) {
    let folder = Folder::with_sources(&["guest.c", "recorded.c"]);
    let abi = Target::named("x86_64").unwrap().native();
    folder.run("cp $(perf-regs recorder x86_64) .").is(0, "");
    for name in ["guest", "recorded"] {
        folder.compile(abi, &format!("-static {name}.c -o {name}"));
    }
    for (options, said) in [
        ("-e page-faults", "the kernel's own code is not sampled"),
        ("-e page-faults/call-graph=fp/u", ""),
    ] {
        let ran = folder.run(&format!(
            "rm -f perf.data; perf-regs run x86_64 {kernel} --copy recorded --copy perf-regs-recorder \
             --fetch perf.data -- ./guest as-user ./perf-regs-recorder {options} -c 1 -o perf.data \
             -- ./recorded faults 100"
        ));
        ran.is(0, said);
        let samples = folder.samples("--sysroot /");
        let in_touch = samples.iter().filter(|it| it["frames"][0]["symbol"] == "touch");
        assert_eq!(in_touch.count(), 100, "{options}");
    }
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn an_ordinary_user_records() {
    an_ordinary_user_records_on("");
}

/// It refuses such a user any call chain that does not leave the kernel's part out.
#[test]
#[ignore = "boots guests: make test-all runs it"]
fn extended_an_ordinary_user_records_on_the_newest_kernel() {
    an_ordinary_user_records_on("--kernel-version 7.3");
}

/// Without Sscofpmf, as on many boards, the counters can neither interrupt nor leave the kernel out.
#[test]
#[ignore = "builds a riscv64 kernel: make test-all runs it"]
fn extended_an_ordinary_user_gets_the_clock_where_the_counters_will_not_do() {
    let folder = Folder::with_sources(&["guest.c"]);
    folder.compile(Target::named("riscv64").unwrap().native(), "-static guest.c -o guest");
    let script = "cp $(perf-regs recorder riscv64) recorder
        perf-regs run riscv64 --cpu rv64 --copy recorder --fetch perf.data -- \
            ./guest as-user ./recorder -o perf.data --duration 1 -- ./guest spin
        perf-regs report --sysroot /";
    folder.run(script).is(0, "cpu-clock:u").is(0, "spin\n");
}

#[test]
fn an_output_that_would_destroy_something_is_refused_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let shell = |script| run(&mut shell(folder.path(), script)).is(0, "").stdout.clone();
    let state = "find . -type f -printf '%p %s %C@\\n'; ls -A";
    shell("echo program >prog; mkdir -p board.kernel/src; echo mine >board.kernel/src/driver.c");
    let before = shell(state);
    for (output, message) in [
        ("prog", "prog is in the way, and is not a recording"),
        ("board", "board.kernel/src is in the way"),
        ("-", "cannot go to standard output"),
    ] {
        record(folder.path(), &format!("mips -o {output} -- ./prog")).is(2, message);
    }
    assert_eq!(shell(state), before);
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn a_crash_and_a_recording_without_samples_are_named() {
    let folder = with_guest("mips", &["-static"]);
    record(folder.path(), "mips --duration 60 -e major-faults -- ./guest crash")
        .is(139, "the program died of SIGSEGV")
        .is(139, "has no samples");
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn a_recording_may_be_larger_than_the_guest() {
    let folder = with_guest("mips", &["-static"]);
    record(
        folder.path(),
        "mips --memory 128M --stack-size 65528 -e page-faults -c 8 -- ./guest use 70",
    )
    .is(0, "wrote ");
    assert!(folder.path().join("perf.data").metadata().unwrap().len() > 128 << 20);
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn an_unknown_event_leaves_the_old_pair() {
    let folder = with_guest("mips", &["-static"]);
    let folder = folder.path();
    fs::create_dir(folder.join("perf.data.kernel")).unwrap();
    let old = ["perf.data", "perf.data.kernel/vdso-old.so"].map(|name| folder.join(name));
    old.iter().for_each(|file| fs::write(file, "PERFILE2").unwrap());

    for (event, cause) in
        [("nonsense", "no event `nonsense`"), ("cache-misses", "no counter for cache-misses")]
    {
        record(folder, &format!("mips --copy . -e {event} -- ./guest echo")).is(2, cause);
    }
    assert!(old.iter().all(|file| fs::read(file).unwrap() == b"PERFILE2"));
    assert_eq!(fs::read_dir(folder.join("perf.data.kernel")).unwrap().count(), 1);

    record(folder, "mips -e cpu-clock -- ./guest echo").is(42, "wrote ");
    assert!(!old[1].exists() && fs::read(&old[0]).unwrap() != b"PERFILE2");
    assert!(folder.join("perf.data.old.kernel/vdso-old.so").exists());
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn live_stacks_hold_a_deep_stack_unless_a_size_is_given_or_the_kernel_has_none() {
    let folder = with_guest("mips", &["-static"]);
    let bytes_and_summary = |options: &str| {
        record(folder.path(), &format!("mips {options} -e page-faults/period=1/u -- ./guest deep"))
            .is(0, "wrote ");
        let ran = perf_regs(folder.path(), ["unwind", "--format", "json"]);
        let bytes = folder.path().join("perf.data").metadata().unwrap().len() as usize;
        (bytes / ran.is(0, "descend").stdout.lines().count(), ran.stderr.clone())
    };
    const CUT: &str = "stack dump too small";

    let (bytes, summary) = bytes_and_summary("-F 499");
    assert!(bytes < 65528 / 4 && !summary.contains(CUT), "{bytes}: {summary}");
    for (options, size) in [("--stack-size 16384", 16384), ("--backend stock", 8192)] {
        let (bytes, summary) = bytes_and_summary(options);
        assert!((size..size + 2048).contains(&bytes), "{options}: {bytes}");
        assert!(summary.contains(CUT), "{summary}");
    }
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn a_tracepoint_is_sampled_at_every_event_and_perf_reads_its_fields() {
    let folder = Folder::for_abi(Target::named("mips").unwrap().native(), "");
    let line = "mips -e signal:signal_gen* --copy library.so -- ./recorded scenes ./library.so";
    record(folder.path(), line).is(0, ": 2 samples");
    folder.run("perf script -F event,trace").is(0, "signal:signal_generate: sig=16 errno=0");
}
