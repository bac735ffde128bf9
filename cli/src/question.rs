//! What `report` and `diff` share: what the rows are, and where they go.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use perf_regs_unwind::{By, Query};

#[derive(clap::Args)]
#[group(skip)]
pub struct Question {
    /// What a row stands for
    #[arg(long, value_enum, ignore_case = true, default_value = "function")]
    by: ByName,
    /// Show who calls this function; with --by line, the line of each call too
    #[arg(long, value_name = "FUNCTION")]
    callers: Option<String>,
    /// Show what this function calls
    #[arg(long, value_name = "FUNCTION", conflicts_with = "callers")]
    callees: Option<String>,
    /// Which cost orders the rows
    #[arg(long, value_enum, ignore_case = true, default_value = "self")]
    sort: Cost,
    /// The most rows, branches or values to show; 0 shows all
    #[arg(long, short = 'n', value_name = "ROWS", default_value_t = 20)]
    limit: usize,
    /// Print a JSON object
    #[arg(long)]
    pub json: bool,
    /// Write to this file, which is replaced only when the new one is whole
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum ByName {
    Function,
    Line,
    Module,
    Thread,
    Address,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Cost {
    #[value(name = "self")]
    Own,
    Total,
}

impl Question {
    pub fn query(&self) -> Result<Query> {
        ensure!(
            self.callers.is_none() && self.callees.is_none()
                || !matches!(self.by, ByName::Module | ByName::Thread),
            "--callers needs --by function, line or address, and so does --callees; for one thread's paths, add --tid"
        );
        let mut query = Query::default();
        query.by = match self.by {
            ByName::Function => By::Function,
            ByName::Line => By::Line,
            ByName::Module => By::Module,
            ByName::Thread => By::Thread,
            ByName::Address => By::Address,
        };
        (query.callers, query.callees) = (self.callers.clone(), self.callees.clone());
        query.sorts_by_total = self.sort == Cost::Total;
        query.limit = Some(self.limit).filter(|&limit| limit != 0);
        Ok(query)
    }
}
