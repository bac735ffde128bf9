//! `perf-regs unwind`, `report` and `record`, as far as they go without a guest.

mod support;

use std::fs::{self, File};
use std::io::pipe;
use std::path::Path;
use std::process::Command;

use support::{Ran, run, shell};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../unwind/tests/fixtures");
const STACK: &str = "mips-o32;_start;outer;middle;inner;leaf ";

fn perf_regs(line: &str) -> Command {
    let mut command = support::command(Path::new(FIXTURES));
    command.args(line.split(' '));
    command
}

#[test]
fn stacks_go_to_stdout_and_the_summary_to_stderr() {
    for file in ["mips-o32.data", "-"] {
        let input = File::open(Path::new(FIXTURES).join("mips-o32.data")).unwrap();
        let ran =
            run(perf_regs(&format!("unwind {file} --sysroot . --format FOLDED")).stdin(input));
        assert!(ran.status == 0 && ran.stdout.starts_with(STACK), "{ran:?}");
        assert!(ran.stderr.ends_with("stacks whole (100.0%)\n"), "{ran:?}");
    }
}

/// That release recorded the file and printed `script.txt`. Its kernel folder is cut down to the
/// symbols in use, so never make it again with a later one.
#[test]
fn a_recording_of_the_first_release_reads_as_it_did() {
    let expected =
        fs::read_to_string(Path::new(FIXTURES).join("release-0.1.0/script.txt")).unwrap();
    let ran = run(&mut perf_regs("unwind release-0.1.0/perf.data --sysroot ."));
    assert!(expected.contains(" load_elf_binary+") && expected.contains(" _start+"));
    assert_eq!(ran.is(0, "").stdout, expected);
}

#[test]
fn script_is_the_default_and_takes_regs_and_inline() {
    let ran = run(&mut perf_regs("unwind x86_64-x86-64.data --sysroot . --regs --inline"));
    for text in [" cpu-clock:u: \n", " leaf+0x", " inlined (inlined)\n", " SP:0x"] {
        ran.is(0, text);
    }
}

#[test]
fn bad_input_is_status_2_with_the_next_step() {
    for (line, message) in [
        (
            "unwind mips-o32",
            "mips-o32: not a perf.data file; make one with `perf record --call-graph dwarf",
        ),
        ("unwind -", "not a perf.data file"),
        ("unwind", "cannot open perf.data"),
        ("unwind .", "is a folder"),
        ("unwind mips-o32.data --sysroot nowhere", "nowhere is not a folder"),
        ("unwind mips-o32.data --format svg --regs", "--regs needs --format script"),
        ("unwind mips-o32.data --event cycles", "the recording has: cpu-clock:u"),
        ("unwind mips-o32.data --reverse", "--reverse needs --format svg"),
        ("unwind mips-o32.data --format svg --lines", "report --by line"),
        ("unwind mips-o32.data --weight period", "--weight needs a format that adds"),
        ("unwind mips-o32.data -o nowhere/out", "a folder that you can write to"),
        ("unwind mips-o32.data --time 2,1", "FROM,TO in seconds"),
        ("unwind mips-o32.data --pid 1", " (mips-o32)"),
        ("report mips-o32.data --comm a,b", "--comm mips-o32"),
        ("report mips-o32.data --cpu 0", "record with --sample-cpu"),
        ("report mips-o32.data --sysroot . --callers Leaf", "similar names: leaf"),
        ("report mips-o32.data --callers leaf --by thread", "add --tid"),
        ("record mips -o nowhere/perf.data -- mips-o32", "a folder that exists"),
        ("record arm64 -- mips-o32", "it is built for mips"),
        ("record mips --stack-size 70000 -- mips-o32", "8..=65528"),
    ] {
        assert_eq!(run(&mut perf_regs(line)).is(2, message).stdout, "");
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    for format in ["script", "folded", "json", "svg", "firefox", "pprof"] {
        let (_, closed) = pipe().unwrap();
        let mut command = perf_regs(&format!("unwind mips-o32.data --sysroot . --format {format}"));
        assert_eq!(run(command.stdout(closed)).is(0, "").stderr, "", "{format}");
    }
}

#[test]
fn report_takes_the_same_options_as_unwind() {
    let report =
        |options| run(&mut perf_regs(&format!("report mips64el-n32.data --sysroot . {options}")));
    report("--by LINE --comm MIPS64EL-N32").is(0, "  tiny.c:1").is(0, "Whole:    100.0%");
    report("--callers inner --inline")
        .is(0, "inner\n100.00%  inlined (inlined)\n100.00%  middle\n");
    report("--limit 1 --time 0,").is(0, "and 4 more");
    let json: serde_json::Value =
        serde_json::from_str(&report("--json --weight period").stdout).unwrap();
    assert!(json["rows"][0]["function"] == "leaf" && json["unit"] == "nanoseconds", "{json}");
}

/// Runs a script in `folder`, which has the MIPS fixture as `perf.data`, and its program beside it.
fn in_folder(folder: &Path, script: &str) -> Ran {
    let setup = "mkdir -p perf.data.kernel; cp \"$FIXTURE\" perf.data.kernel; cp \"$FIXTURE.data\" perf.data";
    let mut command = shell(folder, &format!("{setup}; {script}"));
    command.env("FIXTURE", format!("{FIXTURES}/mips-o32")).env("TERM", "xterm");
    run(command.env("PERF_REGS", env!("CARGO_BIN_EXE_perf-regs")))
}

#[test]
fn an_output_file_is_replaced_only_by_a_whole_one() {
    let folder = tempfile::tempdir().unwrap();
    let run = |script| in_folder(folder.path(), script);
    let read = |name| fs::read(folder.path().join(name)).unwrap();

    run("echo old >out; ln -s out link; \"$PERF_REGS\" unwind -o link --pid 1").is(2, "no sample");
    // A limit on the size of files stands for a full disk.
    run("trap '' XFSZ; ulimit -f 1; \"$PERF_REGS\" unwind -o link -f svg").is(2, "cannot write");
    assert_eq!(read("out"), b"old\n");
    run("\"$PERF_REGS\" unwind -o ./perf.data").is(2, "is the recording itself");
    assert!(read("perf.data").starts_with(b"2ELIFREP"));

    assert_eq!(run("\"$PERF_REGS\" unwind -o link -f folded").is(0, "whole").stdout, "");
    assert!(read("out").starts_with(STACK.as_bytes()));
    assert_eq!(run("ls -A").stdout, "link\nout\nperf.data\nperf.data.kernel\n");
}

#[test]
fn a_terminal_gets_progress_and_no_binary_output() {
    let folder = tempfile::tempdir().unwrap();
    let on_terminal =
        |line: &str| in_folder(folder.path(), &format!("script -qec '{line}' /dev/null"));
    on_terminal("\"$PERF_REGS\" unwind -f pprof").is(2, "write it to a file with -o");
    on_terminal("\"$PERF_REGS\" unwind -f pprof -o /dev/tty").is(2, "write it to a file with -o");
    // The rest of the recording comes only once the terminal has shown progress.
    let script = r#"mkfifo shown
        script -qec '{ head -c 999 perf.data; cat shown; tail -c +1000 perf.data; } |
                     "$PERF_REGS" report -' /dev/null |
            { read -rd w; echo -n "${REPLY}w"; : >shown; cat; }"#;
    in_folder(folder.path(), script).is(0, "Unwinding ").is(0, "Samples:");
}

#[test]
fn a_signal_leaves_no_temporary_file() {
    let folder = tempfile::tempdir().unwrap();
    for (name, status) in [("INT", 130), ("TERM", 143), ("HUP", 129)] {
        // The output is opened before the input, which never has any data.
        let script = format!(
            r#"rm -f input; mkfifo input
               env --default-signal "$PERF_REGS" unwind input -o out & exec 3>input
               ls -A | grep -q perf-regs-; kill -{name} $!; wait $!"#
        );
        in_folder(folder.path(), &script).is(status, "");
        assert_eq!(
            in_folder(folder.path(), "ls -A").stdout,
            "input\nperf.data\nperf.data.kernel\n"
        );
    }
}
