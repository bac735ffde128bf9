//! `perf-regs report`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use perf_regs_unwind::{By, Operand};

use crate::output::Output;
use crate::question::Question;
use crate::recording::{Choices, Recording, progress_bar};

/// Show the hottest functions, lines, paths or values in a perf.data, from any target
///
/// Self is the share of the samples that were taken in an entry. Total is the share that have it
/// anywhere in their stack, where recursion counts once.
#[derive(clap::Args)]
pub struct Args {
    /// The recording, or - for standard input
    #[arg(default_value = "perf.data")]
    file: PathBuf,
    #[command(flatten)]
    question: Question,
    /// The most calls that the tree of --callers or --callees follows; 0 follows all
    #[arg(long, value_name = "CALLS", default_value_t = 12)]
    depth: usize,
    /// Count the values of arg1, arg2 and so on, of ret, or of a register; with --callers, show who
    /// passes which
    #[arg(long, value_name = "WHAT", conflicts_with_all = ["callees", "off_cpu", "wall"])]
    values: Option<Operand>,
    /// Show how much of each row is at SVE instructions, and how many of their lanes are active
    #[arg(long, conflicts_with_all = ["callers", "callees", "values", "source", "sort", "off_cpu", "wall"])]
    lanes: bool,
    /// Print this function's source, with each line's share
    #[arg(long, value_name = "FUNCTION", conflicts_with_all = ["by", "callers", "callees", "values"])]
    source: Option<String>,
    /// Read the source files that were compiled in the folder FROM in the folder TO; repeatable
    #[arg(long, value_name = "FROM=TO", requires = "source", value_parser = folders)]
    source_map: Vec<(PathBuf, PathBuf)>,
    #[command(flatten)]
    choices: Choices,
}

fn folders(text: &str) -> Result<(PathBuf, PathBuf), &'static str> {
    let (from, to) = text.split_once('=').ok_or("give two folders, such as /build/app=.")?;
    Ok((from.trim().into(), to.trim().into()))
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (mut query, options) = (self.question.query()?, self.choices.options(&self.file)?);
        ensure!(
            !self.lanes || query.by != By::Thread,
            "--lanes cannot go by thread: add --tid for one"
        );
        let progress = progress_bar();
        let mut output = Output::open(self.question.output.as_deref(), &[&self.file], &progress)?;
        (query.values, query.source, query.source_map) =
            (self.values, self.source, self.source_map);
        query.lanes = self.lanes;
        (query.depth, query.width) = (Some(self.depth).filter(|&depth| depth != 0), output.width());

        let mut recording = Recording::open(&self.file, options, &progress)?;
        output.print(&recording.read(|unwinder| unwinder.report(&query))?, self.question.json)?;
        output.finish()?;
        progress.finish_and_clear();
        eprint!("{}", recording.unwinder.summary());
        Ok(ExitCode::SUCCESS)
    }
}
