//! What a report is asked.

use std::path::PathBuf;

use serde::Serialize;

use crate::Operand;
use crate::locations::Detail;
use crate::profile::traces::Needs;

/// What a [`Report`](crate::Report) is to show.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Query {
    /// What a row stands for.
    pub by: By,
    /// Shows the paths that lead to this function instead. They have lines with [`By::Line`].
    pub callers: Option<String>,
    /// Without `callers`, shows the paths that lead on from this function.
    pub callees: Option<String>,
    /// Shows the most common values of this instead, or with `callers` who passes which.
    pub values: Option<Operand>,
    /// Shows this function's source instead, with each line's share.
    pub source: Option<String>,
    /// Shows each row's use of SVE's lanes instead of its total share.
    pub lanes: bool,
    /// Folders in the debugging information, each with the folder that has its files here.
    pub source_map: Vec<(PathBuf, PathBuf)>,
    /// Sorts by total share, and not by self share.
    pub sorts_by_total: bool,
    /// The most rows, paths or values to keep.
    pub limit: Option<usize>,
    /// The most calls that a printed tree of paths follows.
    pub depth: Option<usize>,
    /// The most characters in a line of that tree.
    pub width: Option<usize>,
}

/// What a row of a [`Report`](crate::Report) stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum By {
    /// A function.
    #[default]
    Function,
    /// A source line in a function.
    Line,
    /// A program, a library or the kernel.
    Module,
    /// A thread.
    Thread,
    /// An instruction.
    Address,
}

/// Which way paths lead from their function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Way<Name> {
    #[serde(rename = "callers_of")]
    Callers(Name),
    #[serde(rename = "callees_of")]
    Callees(Name),
}

impl Query {
    pub(crate) fn needs(&self) -> Needs {
        let has_lines = matches!(self.by, By::Line | By::Address);
        Needs {
            names_at_end: false,
            one_event: true,
            stacks: self.way().is_some(),
            registers: false,
            detail: if self.source.is_some() {
                Detail::ALL
            } else {
                Detail { lines: has_lines, instructions: self.lanes, ..Detail::NONE }
            },
            operand: self.values.clone(),
            function: self.callers.as_ref().map(|name| name.trim().into()),
        }
    }

    pub(super) fn way(&self) -> Option<Way<&str>> {
        let [callers, callees] =
            [&self.callers, &self.callees].map(|it| it.as_deref().map(str::trim));
        callers.map(Way::Callers).or(callees.map(Way::Callees))
    }

    /// What the samples are added up by.
    pub(super) fn entries(&self) -> By {
        match self.by {
            _ if self.source.is_some() => By::Line,
            By::Module | By::Thread if self.way().is_some() => By::Function,
            By::Thread if self.lanes => By::Function,
            by => by,
        }
    }
}
