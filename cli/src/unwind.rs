//! `perf-regs unwind`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use perf_regs_unwind::Format;

use crate::output::Output;
use crate::recording::{Choices, Recording, progress_bar};

/// Print the stack traces in a perf.data, from any target
///
/// The file comes from `perf-regs record`, `perf record --call-graph dwarf`, `perf record -g` or
/// simpleperf. A summary on stderr says how many stacks are whole, and what to do about the others.
#[derive(clap::Args)]
pub struct Args {
    /// The recording, or - for standard input
    #[arg(default_value = "perf.data")]
    file: PathBuf,
    /// What to print
    #[arg(long, short, value_enum, ignore_case = true, default_value = "script")]
    format: FormatName,
    /// Write to this file, which is replaced only when the new one is whole
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Add each frame's source file and line, in the script and json formats
    #[arg(long)]
    lines: bool,
    /// Add the user registers, in the script and json formats
    #[arg(long)]
    regs: bool,
    /// Start each stack at its innermost function, to see callers, in the svg and folded formats
    #[arg(long)]
    reverse: bool,
    /// Leave the threads' names out, so that all share their boxes, in the svg and folded formats
    #[arg(long)]
    merge_threads: bool,
    #[command(flatten)]
    choices: Choices,
}

#[derive(Clone, Copy, ValueEnum)]
enum FormatName {
    /// A paragraph for each sample, like `perf script`
    Script,
    /// A line for each distinct stack: comm;outer;inner WEIGHT
    Folded,
    /// A JSON object for each sample, one a line
    Json,
    /// A flame graph
    Svg,
    /// For the Firefox Profiler, with inlined functions and lines
    Firefox,
    /// For `go tool pprof` and other viewers, with inlined functions and lines
    Pprof,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let format = self.format()?;
        let mut options = self.choices.options(&self.file)?;
        (options.lines, options.reverse, options.merge_threads) =
            (self.lines, self.reverse, self.merge_threads);
        let progress = progress_bar();
        let mut output = Output::open(self.output.as_deref(), &[&self.file], &progress)?;
        ensure!(
            format != Format::Pprof || !output.is_terminal(),
            "pprof's format is binary: write it to a file with -o profile.pb.gz"
        );
        let mut recording = Recording::open(&self.file, options, &progress)?;
        recording.read(|unwinder| unwinder.write(format, &mut output))?;
        output.finish()?;
        progress.finish_and_clear();
        eprint!("{}", recording.unwinder.summary());
        // Freeing its many small parts takes longer than leaving them to the exit.
        std::mem::forget(recording.unwinder);
        Ok(ExitCode::SUCCESS)
    }

    fn format(&self) -> Result<Format> {
        let lists_samples = matches!(self.format, FormatName::Script | FormatName::Json);
        let is_folded = matches!(self.format, FormatName::Folded | FormatName::Svg);
        ensure!(lists_samples || !self.regs, "--regs needs --format script or --format json");
        ensure!(is_folded || !self.reverse, "--reverse needs --format svg or --format folded");
        ensure!(
            is_folded || !self.merge_threads,
            "--merge-threads needs --format svg or --format folded"
        );
        ensure!(
            !is_folded || !self.lines,
            "--lines needs --format script or --format json; or try `perf-regs report --by line`"
        );
        ensure!(
            !lists_samples || self.choices.weight.is_none(),
            "--weight needs a format that adds samples up: folded, svg, firefox or pprof"
        );
        Ok(match self.format {
            FormatName::Script => Format::Script { registers: self.regs },
            FormatName::Json => Format::Json { registers: self.regs },
            FormatName::Folded => Format::Folded,
            FormatName::Svg => Format::Svg,
            FormatName::Firefox => Format::Firefox,
            FormatName::Pprof => Format::Pprof,
        })
    }
}
