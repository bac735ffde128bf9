//! `perf-regs unwind` and `perf-regs record`, as far as they go without a guest.

mod support;

use std::fs::File;
use std::io::pipe;
use std::path::Path;
use std::process::Command;

use support::run;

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
        ("record mips -o nowhere/perf.data -- mips-o32", "a folder that exists"),
        ("record arm64 -- mips-o32", "it is built for mips"),
        ("record mips --stack-size 70000 -- mips-o32", "8..=65528"),
    ] {
        assert_eq!(run(&mut perf_regs(line)).is(2, message).stdout, "");
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    for format in ["script", "folded", "json", "svg"] {
        let (_, closed) = pipe().unwrap();
        let mut command = perf_regs(&format!("unwind mips-o32.data --sysroot . --format {format}"));
        assert_eq!(run(command.stdout(closed)).is(0, "").stderr, "", "{format}");
    }
}
