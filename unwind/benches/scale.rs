//! Peak memory on recordings that are large in one way each. It fails if a case is over the limit.
//!
//! `cargo bench -p perf-regs-unwind --bench scale [-- PART_OF_A_NAME]`

#[path = "../tests/unwind/builder.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod builder;

use std::fs::{self, File};
use std::io::{self, Cursor, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Instant;
use std::{env, iter};

use builder::{Attr, BLOCKED, Builder, PID, SWITCH_IN, flag};
use perf_regs_uapi::sample::field;
use perf_regs_uapi::x86::Reg;
use perf_regs_unwind::{Format, Measure, Options, Query, Unwinder};

const LIMIT_MB: u64 = 200;
const X86_64: &str = "x86_64-x86-64";
const PAGE: u64 = 4096;

struct Case {
    name: &'static str,
    /// Writes the recording, and gives the number of its samples.
    make: fn(&mut Maker) -> u64,
    outputs: &'static [&'static str],
}

const CASES: [Case; 9] = [
    Case {
        name: "186,000 different stacks of 200 frames",
        make: |maker| recursion(maker, 186_000),
        outputs: &["svg", "folded", "pprof", "report", "callers", "callees", "diff", "diff-svg"],
    },
    Case {
        name: "1,200 equally hot stacks of 200 frames",
        make: |maker| recursion(maker, 1200),
        outputs: &["svg", "firefox"],
    },
    Case { name: "17 million samples", make: long_run, outputs: &["firefox", "folded"] },
    Case { name: "5 million waits of 1,000 threads", make: waits, outputs: &["wall", "firefox"] },
    Case { name: "5 million different values", make: values, outputs: &["values", "value-paths"] },
    Case { name: "2 GB in one round", make: large_round, outputs: &["folded"] },
    Case { name: "60,000 mappings, 300 children", make: forks, outputs: &["svg"] },
    Case { name: "200,000 processes", make: processes, outputs: &["svg", "pprof", "report"] },
    Case { name: "10,000 binaries", make: binaries, outputs: &["svg", "pprof"] },
];

/// A recording on its way to `perf.data` in `folder`, which is its sysroot too.
struct Maker {
    builder: Builder,
    file: File,
    folder: PathBuf,
}

impl Maker {
    fn end_round(&mut self) {
        let builder = self.builder.end_round();
        self.file.write_all(&builder.bytes()).unwrap();
        builder.head.clear();
        builder.records.clear();
    }

    /// Writes the records so far as `perf record -z` does, to spare the disk.
    fn compress(&mut self) {
        const COMPRESSED: u32 = 81;
        let records = std::mem::take(&mut self.builder.records);
        let mut packed = Vec::with_capacity(zstd_safe::compress_bound(records.len()));
        zstd_safe::compress(&mut packed, &records, 1).unwrap();
        self.file.write_all(&std::mem::take(&mut self.builder.head)).unwrap();
        for piece in packed.chunks(60_000) {
            self.file.write_all(&builder::record(COMPRESSED, 0, piece)).unwrap();
        }
    }
}

/// As a recursive parser's: four functions call each other in any order.
fn recursion(maker: &mut Maker, samples: u64) -> u64 {
    let addresses = addresses();
    let event = maker.builder.event("task-clock", Attr::default());
    let mut state = 1u64;
    let mut any_of_four = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        addresses[(state >> 62) as usize]
    };
    for _ in 0..samples {
        let inner = iter::repeat_with(&mut any_of_four).take(199);
        let chain: Vec<u64> = inner.chain([addresses[4]]).collect();
        maker.builder.chain(event, &chain);
        maker.end_round();
    }
    samples
}

/// Over an hour at 4 kHz, with a period that changes at every sample as that of `cycles` does.
fn long_run(maker: &mut Maker) -> u64 {
    let (event, addresses) =
        (maker.builder.event("cycles", Attr::with(field::PERIOD)), addresses());
    for number in 0..17_000_000 {
        maker.builder.leaf.period = 700_000 + number * 7919 % 100_000;
        maker.builder.at(number * 250_000 + 2000).chain(event, &addresses[number as usize % 4..]);
        if number % 10_000 == 0 {
            maker.builder.end_round();
            maker.compress();
        }
    }
    17_000_000
}

/// Each thread is sampled once in ten of its turns.
fn waits(maker: &mut Maker) -> u64 {
    let (b, addresses) = (&mut maker.builder, addresses());
    let clock = b.event("task-clock", Attr::default());
    let switches =
        b.event("sched:sched_switch", Attr { flags: flag::CONTEXT_SWITCH, ..Attr::default() });
    for number in 0..5_000_000u32 {
        let (b, tid) = (&mut maker.builder, 1000 + number % 1000);
        b.leaf.tid = tid;
        b.at(2000 + u64::from(number) * 5000).switch(tid, SWITCH_IN);
        if number / 1000 % 10 == 0 {
            b.chain(clock, &addresses);
        }
        b.chain(switches, &addresses[number as usize % 4..]).switch(tid, BLOCKED);
        if number % 10_000 == 0 {
            b.end_round();
            maker.compress();
        }
    }
    500_000
}

/// As the pointers that a function is called with.
fn values(maker: &mut Maker) -> u64 {
    for number in 0..5_000_000 {
        maker.builder.sample(|sample| *sample.register(Reg::Di) = (1 << 40) + 16 * number);
        if number % 2000 == 0 {
            maker.builder.end_round();
            maker.compress();
        }
    }
    5_000_000
}

/// As `perf record -m 1024` writes on a large machine: one CPU's buffer after another.
fn large_round(maker: &mut Maker) -> u64 {
    maker.builder.leaf.stack.resize(8192, 0);
    for cpu in 0..64 {
        for number in 0..4000 {
            maker.builder.at(2000 + number * 250_000 + cpu).leaf();
        }
        maker.compress();
    }
    64 * 4000
}

/// Those of the leaf's stack, innermost first.
fn addresses() -> Vec<u64> {
    let data = Cursor::new(Builder::new().leaf().bytes());
    let mut unwinder = Unwinder::new(data, options(&fixtures())).unwrap();
    let frames = unwinder.next_trace().unwrap().unwrap().frames();
    frames.map(|frame| frame.address).collect()
}

/// Each child maps one more page.
fn forks(maker: &mut Maker) -> u64 {
    let page = |number: u64| [(1 << 32) + 2 * number * PAGE, PAGE, 0];
    for number in 0..60_000 {
        maker.builder.mmap(PID, page(number), b"//anon");
    }
    for child in 1000..1300 {
        maker.builder.fork(child, child).mmap(child, page(60_000), b"//anon").leaf_of(child, child);
    }
    300
}

/// As in a large build. Each has code without a file too.
fn processes(maker: &mut Maker) -> u64 {
    for pid in 1000..201_000 {
        maker.builder.fork(pid, pid).comm(pid, b"cc1", true).program(pid);
        maker.builder.mmap(pid, [1 << 32, PAGE, 0], b"//anon").leaf_of(pid, pid).exit(pid);
        maker.end_round();
    }
    200_000
}

/// As in a test suite.
fn binaries(maker: &mut Maker) -> u64 {
    for pid in 1000..11_000 {
        let (name, code) = (format!("test-{pid}"), maker.builder.code);
        fs::copy(fixtures().join(X86_64), maker.folder.join(&name)).unwrap();
        maker.builder.fork(pid, pid).comm(pid, name.as_bytes(), true);
        maker.builder.mmap(pid, code, format!("/{name}").as_bytes()).leaf_of(pid, pid).exit(pid);
        maker.end_round();
    }
    10_000
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

fn recording(pair: &str) -> Vec<u8> {
    fs::read(fixtures().join(format!("{pair}.data"))).unwrap()
}

fn options(sysroot: &Path) -> Options {
    let mut options = Options::default();
    options.sysroots = vec![sysroot.into(), fixtures()];
    options
}

/// Runs in a process of its own, so that the peak is this output's alone.
fn measure(folder: &Path, output: &str, samples: u64) -> ExitCode {
    let start = Instant::now();
    let (mut options, mut query) = (options(folder), Query::default());
    (query.limit, query.depth) = (Some(20), Some(12));
    query.callers = matches!(output, "callers" | "value-paths").then(|| "inner".into());
    query.callees = (output == "callees").then(|| "_start".into());
    query.values = output.starts_with("value").then(|| "di".parse().unwrap());
    if output == "wall" {
        options.measure = Measure::Wall;
    }
    let open = || Unwinder::open(folder.join("perf.data"), options.clone()).unwrap();
    let mut unwinder = open();
    match output {
        "diff" => unwinder.diff(&mut open(), &query).map(drop),
        "diff-svg" => unwinder.draw_diff(&mut open(), io::sink()),
        "svg" => unwinder.write(Format::Svg, io::sink()),
        "folded" => unwinder.write(Format::Folded, io::sink()),
        "pprof" => unwinder.write(Format::Pprof, io::sink()),
        "firefox" => unwinder.write(Format::Firefox, io::sink()),
        _ => unwinder.report(&query).map(drop),
    }
    .unwrap();
    // Each wait is a trace too.
    let waits = if output == "wall" { 5_000_000 } else { 0 };
    assert_eq!(unwinder.summary().whole(), samples + waits, "{}", unwinder.summary());

    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let peak = peak.unwrap().trim().parse::<u64>().unwrap() * 1024 / 1_000_000;
    let verdict = if peak < LIMIT_MB { "" } else { "  over the limit" };
    println!("  {output:11} {peak:4} MB {:6.2} s{verdict}", start.elapsed().as_secs_f64());
    ExitCode::from(u8::from(peak >= LIMIT_MB))
}

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).filter(|it| !it.starts_with("--")).collect();
    if let [folder, output, samples] = &arguments[..] {
        return measure(Path::new(folder), output, samples.parse().unwrap());
    }
    let mut has_failed = false;
    for case in CASES.iter().filter(|case| arguments.iter().all(|it| case.name.contains(it))) {
        println!("{}", case.name);
        let folder = tempfile::tempdir().unwrap();
        let file = File::create(folder.path().join("perf.data")).unwrap();
        let mut maker = Maker { builder: Builder::new(), file, folder: folder.path().into() };
        let samples = (case.make)(&mut maker).to_string();
        maker.end_round();
        for output in case.outputs {
            let mut child = Command::new(env::current_exe().unwrap());
            child.arg(folder.path()).args([output, &samples[..]]);
            has_failed |= !child.status().unwrap().success();
        }
    }
    ExitCode::from(u8::from(has_failed))
}
