//! The `perf-regs` command: arguments in, library calls, text out.

#![forbid(unsafe_code)]

mod bench;
mod build;
mod clean;
mod compare;
mod convert;
mod diff;
mod doctor;
mod guest;
mod manual;
mod mask;
mod options;
mod output;
mod patch;
mod probe;
mod question;
mod record;
mod recorder;
mod recording;
mod report;
mod run;
mod signals;
mod table;
mod targets;
mod terminal;
mod test;
mod unwind;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use perf_regs_guest::GuestError;
use perf_regs_kernel_build::BuildFailed;

/// Builds, boots and tests Linux kernels whose perf register sampling is in Rust.
///
/// Results go to stdout and progress to stderr. The cache is $PERF_REGS_CACHE, or else perf-regs in
/// your cache folder.
#[derive(Parser)]
#[command(
    name = "perf-regs",
    version,
    after_help = "Exit status: 0 success, 1 a check or a build failed, 2 bad usage or input, \
                  124 the guest timed out, 125 it panicked or did not boot."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Targets(targets::Args),
    Doctor(doctor::Args),
    Build(build::Args),
    Run(run::Args),
    Test(test::Args),
    Probe(probe::Args),
    Compare(compare::Args),
    Bench(bench::Args),
    Mask(mask::Args),
    Record(record::Args),
    Recorder(recorder::Args),
    Convert(convert::Args),
    Unwind(unwind::Args),
    Report(report::Args),
    Diff(diff::Args),
    Patch(patch::Args),
    Clean(clean::Args),
    Manual(manual::Manual),
    Completions(manual::Completions),
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    // A listing that is cut short has served its reader. A check that is cut short has not passed.
    let on_closed_pipe = match command {
        Command::Run(_) | Command::Record(_) | Command::Test(_) | Command::Compare(_) => {
            ExitCode::from(141)
        }
        _ => ExitCode::SUCCESS,
    };
    let result = match command {
        Command::Targets(args) => args.run(),
        Command::Doctor(args) => args.run(),
        Command::Build(args) => args.run(),
        Command::Run(args) => args.run(),
        Command::Test(args) => args.run(),
        Command::Probe(args) => args.run(),
        Command::Compare(args) => args.run(),
        Command::Bench(args) => args.run(),
        Command::Mask(args) => args.run(),
        Command::Record(args) => args.run(),
        Command::Recorder(args) => args.run(),
        Command::Convert(args) => args.run(),
        Command::Unwind(args) => args.run(),
        Command::Report(args) => args.run(),
        Command::Diff(args) => args.run(),
        Command::Patch(args) => args.run(),
        Command::Clean(args) => args.run(),
        Command::Manual(args) => args.run(),
        Command::Completions(args) => args.run(),
    };
    result.unwrap_or_else(|error| {
        let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
        if causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
            return on_closed_pipe;
        }
        eprintln!("perf-regs: {}", terminal::printable_lines(&format!("{error:#}")));
        ExitCode::from(match error.downcast_ref::<GuestError>() {
            Some(guest) if guest.timed_out => 124,
            Some(_) => 125,
            None if error.is::<BuildFailed>() => 1,
            None => 2,
        })
    })
}

/// The exit status of a check.
fn verdict(passed: bool) -> ExitCode {
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
