//! Times `perf-regs unwind` against its peers: `cargo bench -p perf-regs --bench unwind -- FILE`.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use perf_regs_kernel_build::tools::on_path;

const RUNS: usize = 9;

/// The CPU time of the children that have ended, in hundredths of a second.
fn children_time() -> Result<u64> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let (_, fields) = stat.rsplit_once(") ").context("no command name in /proc/self/stat")?;
    fields.split(' ').skip(13).take(2).map(|ticks| Ok(ticks.parse::<u64>()?)).sum()
}

fn main() -> Result<()> {
    let file = std::env::args().skip(1).find(|argument| !argument.starts_with("--"));
    let file = file.filter(|file| Path::new(file).is_absolute());
    let file = file.context("give the absolute path of a `perf record --call-graph dwarf` file")?;
    let folder = tempfile::tempdir()?;
    let commands = [
        ("cat", &[][..]),
        (env!("CARGO_BIN_EXE_perf-regs"), &["unwind", "--format", "folded"]),
        ("samply", &["import", "--save-only"]),
        ("perf", &["script", "--no-inline", "-i"]),
    ];
    println!("CPU seconds, the median of {RUNS} runs:");
    for (program, arguments) in commands {
        let name =
            format!("{} {}", program.rsplit('/').next().unwrap_or(program), arguments.join(" "));
        if on_path(program).is_none() {
            println!("skipped  {name}: it is not on PATH");
            continue;
        }
        let mut times = Vec::new();
        for _ in 0..RUNS {
            let mut command = Command::new(program);
            command.args(arguments).arg(&file).current_dir(&folder);
            let before = children_time()?;
            ensure!(
                command.stdout(Stdio::null()).stderr(Stdio::null()).status()?.success(),
                "{name} failed"
            );
            times.push(children_time()? - before);
        }
        times.sort_unstable();
        println!("{:7.2}  {name}", times[RUNS / 2] as f64 / 100.0);
    }
    Ok(())
}
