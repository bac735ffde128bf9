//! Times `perf-regs unwind` against its peers: `cargo bench -p perf-regs --bench unwind -- FILE`.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use perf_regs_kernel_build::tools::on_path;

/// The commands take turns, so that a busy moment of the machine's slows them all.
const ROUNDS: usize = 7;
/// The kernel reports CPU time in ticks, so in a round a command is repeated until it has had this
/// many.
const MIN_TICKS: u64 = 50;
const MILLIS_PER_TICK: f64 = 10.0;

const COMMANDS: [(&str, &[&str]); 5] = [
    ("cat", &[]),
    (env!("CARGO_BIN_EXE_perf-regs"), &["unwind", "--format", "folded"]),
    (env!("CARGO_BIN_EXE_perf-regs"), &["report"]),
    ("samply", &["import", "--save-only"]),
    ("perf", &["script", "--no-inline", "-i"]),
];

/// The CPU time of the children that have ended, in ticks.
fn children_time() -> Result<u64> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let (_, fields) = stat.rsplit_once(") ").context("no command name in /proc/self/stat")?;
    fields.split(' ').skip(13).take(2).map(|ticks| Ok(ticks.parse::<u64>()?)).sum()
}

/// The elapsed and the CPU milliseconds of one run.
fn time(command: &mut Command) -> Result<[f64; 2]> {
    let (start, before, mut runs) = (Instant::now(), children_time()?, 0);
    while children_time()? - before < MIN_TICKS {
        let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status()?;
        ensure!(status.success(), "{command:?} failed");
        runs += 1;
    }
    let on_cpu = (children_time()? - before) as f64 * MILLIS_PER_TICK;
    Ok([start.elapsed().as_secs_f64() * 1e3, on_cpu].map(|all| all / f64::from(runs)))
}

fn main() -> Result<()> {
    let file = std::env::args().skip(1).find(|argument| !argument.starts_with("--"));
    let file = file.filter(|file| Path::new(file).is_absolute());
    let file = file.context("give the absolute path of a `perf record --call-graph dwarf` file")?;
    let folder = tempfile::tempdir()?;
    let mut times = COMMANDS.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for ((program, arguments), times) in COMMANDS.iter().zip(&mut times) {
            if on_path(program).is_some() {
                let mut command = Command::new(program);
                times.push(time(command.args(*arguments).arg(&file).current_dir(&folder))?);
            }
        }
    }
    println!("Milliseconds, the median of {ROUNDS} rounds:\nElapsed     CPU");
    for ((program, arguments), mut times) in COMMANDS.into_iter().zip(times) {
        let program = program.rsplit('/').next().unwrap_or(program);
        times.sort_by(|a, b| a[0].total_cmp(&b[0]));
        match times.get(ROUNDS / 2) {
            Some([elapsed, on_cpu]) => {
                println!("{elapsed:7.0} {on_cpu:7.0}  {program} {}", arguments.join(" "))
            }
            None => println!("skipped  {program}: it is not on PATH"),
        }
    }
    Ok(())
}
