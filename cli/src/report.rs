//! `perf-regs report`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use perf_regs_unwind::{By, Query};

use crate::output::Output;
use crate::recording::{Recording, progress_bar};

/// Show the hottest functions, lines, modules or threads in a perf.data, from any target
///
/// Self is the share of the samples that were taken in an entry. Total is the share that have it
/// anywhere in their stack, where recursion counts once.
#[derive(clap::Args)]
pub struct Args {
    /// What a row stands for
    #[arg(long, value_enum, ignore_case = true, default_value = "function")]
    by: ByName,
    /// Show the paths that lead to this function; with --by line, the line of each call too
    #[arg(long, value_name = "FUNCTION")]
    callers: Option<String>,
    /// Which share orders the rows
    #[arg(long, value_enum, ignore_case = true, default_value = "self")]
    sort: Share,
    /// The most rows to show; 0 shows all
    #[arg(long, short = 'n', value_name = "ROWS", default_value_t = 20)]
    limit: usize,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
    /// Write to this file, which is replaced only when the new one is whole
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    recording: Recording,
}

#[derive(Clone, Copy, ValueEnum)]
enum ByName {
    Function,
    Line,
    Module,
    Thread,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Share {
    #[value(name = "self")]
    Own,
    Total,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (query, options) = (self.query()?, self.recording.options()?);
        let progress = progress_bar();
        let mut output = Output::open(self.output.as_deref(), &self.recording.file, &progress)?;
        let mut unwinder = self.recording.open(options, &progress)?;
        let report = self.recording.named(unwinder.report(&query))?;
        if self.json {
            writeln!(output, "{}", serde_json::to_string_pretty(&report)?)?;
        } else {
            write!(output, "{report}")?;
        }
        output.finish()?;
        progress.finish_and_clear();
        eprint!("{}", unwinder.summary());
        Ok(ExitCode::SUCCESS)
    }

    fn query(&self) -> Result<Query> {
        ensure!(
            self.callers.is_none() || matches!(self.by, ByName::Function | ByName::Line),
            "--callers needs --by function or --by line; for one thread's callers, add --tid"
        );
        let mut query = Query::default();
        query.by = match self.by {
            ByName::Function => By::Function,
            ByName::Line => By::Line,
            ByName::Module => By::Module,
            ByName::Thread => By::Thread,
        };
        query.callers.clone_from(&self.callers);
        query.sorts_by_total = self.sort == Share::Total;
        query.limit = Some(self.limit).filter(|&limit| limit != 0);
        Ok(query)
    }
}
