//! Checks the register samples of the kernel that it runs on. `docs/probe.md` is its manual.

mod arch;
mod bench;
mod case;
mod cases;
mod kernel;
mod kernel_log;
mod ktap;
mod machine;
mod outcome;
mod perf;
mod script;
mod stress;
mod sys;
mod tour;
mod workload;

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;
use std::str::FromStr;
use std::time::Duration;

use wildmatch::WildMatch;

use crate::arch::Port;
use crate::bench::Columns;
use crate::case::{Case, Instance};
use crate::machine::Machine;
use crate::outcome::Stop;

const USAGE: &str = "\
Usage: perf-regs-probe [--filter GLOB] [--list]   run, or list, the conformance cases
                       [--records N] [--seed N]   how long `record_mix` runs, and on what
       perf-regs-probe tour                       show a sample of each user ABI
       perf-regs-probe stress SECONDS             sample fast over fork, exec, exit and signals
       perf-regs-probe bench [--bytes]            instructions per sample, under QEMU's -icount
       perf-regs-probe workload ABI               spin with planted registers, for perf record
       perf-regs-probe check-script ABI           check `perf script -F ip,uregs` of that, on stdin

Exit status: 0 success, 1 a check failed, 2 bad usage or nothing could be checked.";

fn main() -> ExitCode {
    let args = std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned());
    let args: Vec<_> = args.collect();
    match run(&args.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(passed) => ExitCode::from(u8::from(!passed)),
        Err(error) => {
            eprintln!("perf-regs-probe: {error}");
            ExitCode::from(if matches!(error.downcast_ref(), Some(Stop::Fail { .. })) {
                1
            } else {
                2
            })
        }
    }
}

/// Returns whether every check passed.
fn run(args: &[&str]) -> Result<bool, Box<dyn Error>> {
    let out = &mut io::stdout().lock();
    if args.iter().any(|arg| matches!(*arg, "-h" | "--help")) {
        writeln!(out, "{USAGE}")?;
        return Ok(true);
    }
    let name = sys::machine();
    let port = Port::find(&name).ok_or(format!("the probe does not know {name} kernels"))?;
    let machine = &mut Machine::new(&port.kernel)?;
    let cases: Vec<_> = cases::GROUPS.iter().chain(port.cases).copied().flatten().collect();
    match *args {
        ["tour"] => tour::run(out, machine, &cases),
        ["stress", seconds] => {
            let duration = seconds.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
            let duration = duration.ok_or(format!("`{seconds}` is not a number of seconds"))?;
            Ok(stress::run(out, machine, duration)?)
        }
        ["bench"] => bench::run(out, machine, Columns::Instructions).map(|()| true),
        ["bench", "--bytes"] => bench::run(out, machine, Columns::BytesToo).map(|()| true),
        ["workload", abi] => match script::become_workload(machine.workload(abi)?)? {},
        ["check-script", abi] => {
            let text = io::read_to_string(io::stdin())
                .map_err(|error| format!("cannot read perf script's text on stdin: {error}"))?;
            let checked = script::check(machine.kernel, machine.workload(abi)?, &text)?;
            writeln!(out, "{checked} samples have the planted values")?;
            Ok(true)
        }
        _ => conform(out, machine, &cases, args),
    }
}

fn conform(
    out: &mut impl Write,
    machine: &mut Machine,
    cases: &[&Case],
    args: &[&str],
) -> Result<bool, Box<dyn Error>> {
    let (mut glob, mut list) = ("*", false);
    let mut rest = args.iter();
    while let Some(&arg) = rest.next() {
        match arg {
            "--list" => list = true,
            "--filter" => glob = rest.next().ok_or("--filter needs a pattern, such as 'skid_*'")?,
            "--records" => machine.mix.records = number(arg, rest.next())?,
            "--seed" => machine.mix.seed = number(arg, rest.next())?,
            _ => return Err(format!("cannot make sense of `{}`\n{USAGE}", args.join(" ")).into()),
        }
    }
    let pattern = WildMatch::new_case_insensitive(glob);
    let mut cases = Instance::all(cases, machine);
    cases.retain(|it| pattern.matches(&it.name) || glob.eq_ignore_ascii_case(it.case.behaviour));
    if list {
        cases.iter().try_for_each(|instance| writeln!(out, "{}", instance.name))?;
        return Ok(true);
    }
    Ok(ktap::run(out, machine, &cases)?)
}

fn number<T: FromStr>(option: &str, value: Option<&&str>) -> Result<T, String> {
    let number = value.and_then(|value| value.trim().parse().ok());
    number.ok_or(format!("{option} needs a whole number, such as 100000"))
}
