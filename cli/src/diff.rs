//! `perf-regs diff`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use perf_regs_unwind::By;

use crate::output::Output;
use crate::question::Question;
use crate::recording::{Choices, Recording, progress_bar};

/// Show the functions whose cost changed most between two recordings
///
/// Functions are matched by name, so the two may be of different builds. A change that chance can
/// explain is marked as noise.
#[derive(clap::Args)]
pub struct Args {
    /// The earlier recording
    #[arg(default_value = "perf.data.old")]
    old: PathBuf,
    /// The later one
    #[arg(default_value = "perf.data")]
    new: PathBuf,
    /// What to print
    #[arg(long, short, value_enum, ignore_case = true, default_value = "text")]
    format: FormatName,
    #[command(flatten)]
    question: Question,
    #[command(flatten)]
    choices: Choices,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum FormatName {
    /// A table
    Text,
    /// The new recording's flame graph, red where it has more and blue where it has less
    Svg,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (query, files) = (self.question.query()?, [&*self.old, &*self.new]);
        ensure!(query.by != By::Address, "addresses differ between builds: try --by line");
        ensure!(files != [Path::new("-"); 2], "only one recording can come on standard input");
        let is_plain =
            query.by == By::Function && query.callers.is_none() && query.callees.is_none();
        ensure!(
            self.format == FormatName::Text || is_plain && !self.question.json,
            "a flame graph has every function and path: leave out --by, --callers, --callees and --json"
        );
        let progress = progress_bar();
        let mut output = Output::open(self.question.output.as_deref(), &files, &progress)?;
        let open = |file| Recording::open(file, self.choices.options(file)?, &progress);
        let (mut old, mut new) = (open(files[0])?, open(files[1])?);
        let (old, new) = (&mut old.unwinder, &mut new.unwinder);
        let both = || format!("{} and {}", self.old.display(), self.new.display());
        match self.format {
            FormatName::Text => {
                output.print(&old.diff(new, &query).with_context(both)?, self.question.json)?
            }
            FormatName::Svg => old.draw_diff(new, &mut output).with_context(both)?,
        }
        output.finish()?;
        progress.finish_and_clear();
        eprint!("Old: {}New: {}", old.summary(), new.summary());
        Ok(ExitCode::SUCCESS)
    }
}
