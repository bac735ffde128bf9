//! The hottest functions, lines, modules or threads, or the paths that lead to one function.

mod tally;
mod text;

use std::cmp::Reverse;

use serde::Serialize;

use self::tally::{Entry, Tally};
use crate::profile::Totals;
use crate::sites::Detail;
use crate::text::OneLine;
use crate::{Error, Unwinder, Weight};

/// How many names are offered for a function that is in no stack.
const OFFERED: usize = 10;

/// What a [`Report`] is to show.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Query {
    /// What a row stands for.
    pub by: By,
    /// Shows the paths that lead to this function instead. They have lines with [`By::Line`].
    pub callers: Option<String>,
    /// Sorts by total share, and not by self share.
    pub sorts_by_total: bool,
    /// The most rows to keep.
    pub limit: Option<usize>,
}

/// What a row of a [`Report`] stands for.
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
}

/// The answer to a [`Query`]. It prints as a table, and serializes as `perf-regs report --json`.
#[derive(Debug, Serialize)]
pub struct Report {
    command: String,
    event: String,
    samples: u64,
    weight: Weight,
    unit: &'static str,
    /// The sum of all weights, of which the shares are.
    total: u64,
    first_time_ns: Option<u64>,
    last_time_ns: Option<u64>,
    lost_records: u64,
    whole_stacks: u64,
    whole_percent: f64,
    by: By,
    #[serde(flatten)]
    body: Body,
    /// The rows or paths beyond the limit.
    omitted: usize,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
enum Body {
    Rows { rows: Vec<Row> },
    Paths { callers_of: String, total_percent: f64, paths: Vec<Path> },
}

#[derive(Debug, Serialize)]
struct Row {
    #[serde(flatten)]
    entry: Entry,
    #[serde(rename = "self")]
    own: u64,
    #[serde(rename = "self_percent")]
    own_percent: f64,
    total: u64,
    total_percent: f64,
}

#[derive(Debug, Serialize)]
struct Path {
    weight: u64,
    percent: f64,
    /// It reaches the outermost function.
    whole: bool,
    /// The function, then its callers.
    frames: Vec<Entry>,
}

impl Unwinder {
    /// Adds up every remaining sample of one event, weighed as [`Self::write`] weighs them.
    pub fn report(&mut self, query: &Query) -> Result<Report, Error> {
        let callers_of = query.callers.as_deref().map(str::trim);
        let by = match query.by {
            By::Module | By::Thread if callers_of.is_some() => By::Function,
            by => by,
        };
        self.needs_stacks = callers_of.is_some();
        self.sites.add_detail(Detail { inlined: false, lines: by == By::Line });
        let (mut tally, totals) = self.collect(|| Tally::new(by, callers_of))?;
        tally.name_threads(&self.sites.names);

        let limit = query.limit.unwrap_or(usize::MAX);
        let (body, count) = match callers_of {
            Some(function) => paths(tally, function, &totals, limit)?,
            None => rows(&tally, query.sorts_by_total, &totals, limit),
        };
        Ok(Report {
            samples: totals.amount.samples,
            weight: totals.weight,
            unit: totals.unit(),
            total: totals.amount.get(totals.weight),
            first_time_ns: totals.times.map(|(first, _)| first),
            last_time_ns: totals.times.map(|(_, last)| last),
            lost_records: self.summary.lost(),
            whole_stacks: self.summary.whole(),
            whole_percent: self.summary.percent(self.summary.whole()),
            command: totals.command,
            event: totals.event,
            by,
            body,
            omitted: count.saturating_sub(limit),
        })
    }
}

fn percent(weight: u64, totals: &Totals) -> f64 {
    100.0 * weight as f64 / totals.amount.get(totals.weight).max(1) as f64
}

/// The first `limit` rows, and how many there are in all.
fn rows(tally: &Tally, sorts_by_total: bool, totals: &Totals, limit: usize) -> (Body, usize) {
    let weighed = tally
        .entries()
        .map(|(entry, sums)| (entry, sums.own.get(totals.weight), sums.total.get(totals.weight)));
    let mut all: Vec<_> = weighed.collect();
    all.sort_by_key(|&(entry, own, total)| {
        (Reverse(if sorts_by_total { (total, own) } else { (own, total) }), entry)
    });
    let row = |&(entry, own, total): &(&Entry, u64, u64)| Row {
        entry: entry.clone(),
        own,
        own_percent: percent(own, totals),
        total,
        total_percent: percent(total, totals),
    };
    (Body::Rows { rows: all.iter().take(limit).map(row).collect() }, all.len())
}

/// The first `limit` paths, and how many there are in all.
fn paths(
    mut tally: Tally,
    function: &str,
    totals: &Totals,
    limit: usize,
) -> Result<(Body, usize), Error> {
    let mut all = tally.take_paths();
    if all.is_empty() {
        return Err(unknown_function(&tally, function));
    }
    all.sort_unstable_by(|(a, first), (b, second)| {
        second.get(totals.weight).cmp(&first.get(totals.weight)).then_with(|| a.cmp(b))
    });
    let paths = all.iter().take(limit).map(|(packed, amount)| {
        let (weight, (whole, frames)) = (amount.get(totals.weight), tally.unpack_path(packed));
        Path { weight, percent: percent(weight, totals), whole, frames }
    });
    let sum = all.iter().map(|(_, amount)| amount.get(totals.weight)).sum();
    let (callers_of, total_percent) = (function.into(), percent(sum, totals));
    Ok((Body::Paths { callers_of, total_percent, paths: paths.collect() }, all.len()))
}

fn unknown_function(tally: &Tally, wanted: &str) -> Error {
    let part = wanted.to_lowercase();
    let names = tally.entries().filter_map(|(entry, _)| entry.function.as_deref());
    let mut similar: Vec<&str> = names.filter(|name| name.to_lowercase().contains(&part)).collect();
    similar.sort_unstable_by_key(|&name| (name.len(), name));
    similar.dedup();
    let offered: Vec<_> = similar.iter().take(OFFERED).map(|it| OneLine(it).to_string()).collect();
    let advice = if offered.is_empty() {
        "a report without --callers lists those there are, and --inline adds inlined ones".into()
    } else {
        format!("similar names: {}", offered.join(", "))
    };
    Error::UnknownFunction { wanted: wanted.into(), advice }
}
