//! What a recording costs with the real perf and with our recorder. docs/recording.md has the
//! method.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use perf_regs_guest::{Choice, Job, Lab};
use perf_regs_kernel_build::process::output;
use perf_regs_kernel_build::{Backend, Cache, Target};
use perf_regs_perf_data::{Destination, Reader, Record};
use perf_regs_record::{Build, Files, convert};
use serde_json::{Value, json};

const WORK: &str = include_str!("work.c");
/// The instructions between samples, and the work that takes about a thousand of them.
const PERIOD: u32 = 100_000;
const ROUNDS: &str = "4000";
/// What stock copies depends on where a run's stack starts in its page, so runs are averaged.
const RUNS: usize = 5;

const PERL: &str = r#"my %seen; for my $n (1 .. 1500000) {
    my $text = join ",", map { $_ * $n % 1009 } 1 .. 5; $seen{$1}++ while $text =~ /(\d+),/g }"#;
const PYTHON: &str = r#"
import json, re
def depth(n): return 0 if n == 0 else 1 + max(map(depth, [n - 1]))
for n in range(15000):
    text = json.dumps(json.loads(str(list(range(400)))))
    re.findall(r"\d+", text), sorted(text.split(), key=len), depth(5)
"#;
const CXX: &str =
    "#include <regex>\nbool f(const char *s) { return std::regex_match(s, std::regex(s)); }\n";

fn compile(folder: &Path, target: &Target) -> Result<PathBuf> {
    std::fs::write(folder.join("work.c"), WORK)?;
    output(
        target.native().gcc().args(["-O2", "-static", "work.c", "-o", "work"]).current_dir(folder),
    )?;
    Ok(folder.join("work"))
}

/// The whole machine's instructions for a sample, and the recorder's size.
pub fn in_guests(lab: &Lab, target: &'static Target) -> Result<Value> {
    let folder = tempfile::tempdir()?;
    let (work, recorder) =
        (compile(folder.path(), target)?, Build::named(target.name)?.program(&lab.cache)?);
    let (scale, event) = (format!("work scale {PERIOD}"), "-e cpu-clock -c PERIOD");
    let ours = format!("{scale} recorder {event} -o /tmp/samples --");
    let perfs = format!("{scale} perf record -B -N --call-graph dwarf {event} -o /tmp/samples --");

    let measure = |backend, recorders: &[&str]| -> Result<Vec<f64>> {
        let mut guest = lab.with_choice(Choice { backend, ..lab.choice.clone() })?.guest(target)?;
        (guest.cpus, guest.count_instructions) = (1, true);
        // x86 would calibrate that timer by spinning. With SVE, a stock kernel refuses perf's
        // event.
        guest.append.extend(["nolapic_timer", "arm64.nosve", "arm64.nosme"].map(str::to_owned));
        let mut job = Job::new(target, &[])?;
        for (name, program) in
            [("work", &work), ("recorder", &recorder), ("perf", &lab.perf(target)?)]
        {
            job.tool(name, program)?;
        }
        job.run(["work", "time", ROUNDS]);
        for line in recorders.iter().flat_map(|line| [line; RUNS]) {
            job.run(line.split(' ').chain(["work", "time", ROUNDS]));
        }
        let steps = guest.run(&job)?.steps;
        let times = steps.iter().map(|step| {
            let said = String::from_utf8_lossy(&step.stderr);
            ensure!(step.status == 0 && !said.contains("lost"), "cannot measure: {said}");
            match String::from_utf8_lossy(&step.stdout)
                .split(' ')
                .flat_map(str::parse)
                .collect::<Vec<f64>>()[..]
            {
                [all, own, all_long, own_long] => Ok((all_long - all, own_long - own)),
                _ => bail!("the work's output is garbled"),
            }
        });
        let times = times.collect::<Result<Vec<_>>>()?;
        let &[(bare, _), ref recorded @ ..] = &times[..] else { bail!("the work did not run") };
        // Samples come every `PERIOD` instructions of the work's own time, so the scale cancels.
        let cost = |&(all, own): &(f64, f64)| (all - bare) / (own / f64::from(PERIOD));
        let mean = |runs: &[_]| (runs.iter().map(cost).sum::<f64>() / RUNS as f64).round();
        Ok(recorded.chunks(RUNS).map(mean).collect())
    };
    let (stock, rust) =
        (measure(Backend::Stock, &[&perfs, &ours])?, measure(Backend::Rust, &[&ours])?);
    Ok(json!({
        "target": target.name,
        "instructions": { "perf_on_stock": stock[0], "recorder_on_stock": stock[1], "recorder_on_rust": rust[0] },
        "program_bytes": { "perf": lab.perf(target)?.metadata()?.len(), "recorder": recorder.metadata()?.len() },
    }))
}

/// The bytes for a sample of everyday programs, and the recorder's memory with a thousand threads.
pub fn on_host(cache: &Cache) -> Result<Value> {
    let (folder, recorder) = (tempfile::tempdir()?, Build::named("host")?.program(cache)?);
    let folder = folder.path();
    std::fs::write(folder.join("regex.cc"), CXX)?;
    let record = |program: &Path, options: &str, words: &[&str]| {
        let mut command = Command::new(program);
        command.args(options.split(' ')).args(["-e", "cpu-clock", "-F", "499", "--"]).args(words);
        output(command.current_dir(folder)).with_context(|| format!("cannot record {}", words[0]))
    };

    let mut bytes = Vec::new();
    for (name, words) in [
        ("perl", &["perl", "-e", PERL][..]),
        ("python", &["/usr/bin/python3", "-c", PYTHON]),
        ("cc1plus", &["g++", "-O2", "-S", "regex.cc"]),
    ] {
        record(Path::new("perf"), "record -B -N -z --call-graph dwarf -o perfs", words)?;
        let (mut reader, mut samples) =
            (Reader::new(std::fs::File::open(folder.join("perfs"))?)?, 0);
        while reader.advance()? {
            samples += u64::from(matches!(reader.current(), Record::Sample { .. }));
        }
        let perfs = folder.join("perfs").metadata()?.len() as f64 / samples as f64;
        record(&recorder, "-o ours", words)?;
        let saved = convert(
            &folder.join("ours"),
            &Destination::new(&folder.join("ours.data"))?,
            Files::default(),
        )?;
        ensure!(saved.lost == 0, "cannot measure: samples of {name} were lost");
        bytes.push(json!({ "program": name, "perf": perfs, "recorder": saved.bytes as f64 / saved.samples as f64 }));
    }

    compile(folder, Target::named(std::env::consts::ARCH)?)?;
    let status = record(&recorder, "-o ours", &["./work", "threads", "1000"])?;
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:")?.trim_end_matches("kB").trim().parse().ok());
    let kib: u64 = kib.context("the kernel does not tell the recorder's memory")?;
    Ok(json!({ "sample_bytes": bytes, "memory_bytes": (kib << 10) + recorder.metadata()?.len() }))
}
