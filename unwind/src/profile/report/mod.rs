//! The hottest functions, lines, modules or threads, or the paths that lead to one function.

mod entries;
mod text;

use std::cmp::Reverse;

use serde::Serialize;

use self::entries::{Entries, Entry};
use crate::locations::Detail;
use crate::profile::collect::{Totals, collect};
use crate::profile::traces::{Needs, Traces};
use crate::text::OneLine;
use crate::{Error, Weight};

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
    throttles: u64,
    /// The samples but those that cannot have one, such as idle's.
    user_stacks: u64,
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

impl Query {
    pub(crate) fn needs(&self) -> Needs {
        let detail = Detail { inlined: false, lines: self.by == By::Line };
        Needs { one_event: true, stacks: self.callers.is_some(), registers: false, detail }
    }
}

impl Report {
    pub(crate) fn of(
        traces: &mut impl Traces,
        query: &Query,
        weight: Option<Weight>,
    ) -> Result<Self, Error> {
        let callers_of = query.callers.as_deref().map(str::trim);
        let by = match query.by {
            By::Module | By::Thread if callers_of.is_some() => By::Function,
            by => by,
        };
        let (mut entries, totals) = collect(traces, weight, || Entries::new(by, callers_of))?;
        let source = traces.source();
        entries.name_threads(&source.locations.names);

        let limit = query.limit.unwrap_or(usize::MAX);
        let (body, count) = match callers_of {
            Some(function) => paths(entries, function, &totals, limit)?,
            None => rows(&entries, query.sorts_by_total, &totals, limit),
        };
        Ok(Self {
            samples: totals.amount.samples,
            weight: totals.weight,
            unit: totals.unit(),
            total: totals.amount.get(totals.weight),
            first_time_ns: totals.times.map(|(first, _)| first),
            last_time_ns: totals.times.map(|(_, last)| last),
            lost_records: source.summary.lost(),
            throttles: source.summary.throttles(),
            user_stacks: source.summary.user_stacks(),
            whole_stacks: source.summary.whole(),
            whole_percent: source.summary.whole_percent(),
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
fn rows(entries: &Entries, sorts_by_total: bool, totals: &Totals, limit: usize) -> (Body, usize) {
    let weighed = entries
        .iter()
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
    mut entries: Entries,
    function: &str,
    totals: &Totals,
    limit: usize,
) -> Result<(Body, usize), Error> {
    let mut all = entries.take_paths();
    if all.is_empty() {
        return Err(unknown_function(&entries, function));
    }
    all.sort_unstable_by(|(a, first), (b, second)| {
        second.get(totals.weight).cmp(&first.get(totals.weight)).then_with(|| a.cmp(b))
    });
    let paths = all.iter().take(limit).map(|(packed, amount)| {
        let (weight, (whole, frames)) = (amount.get(totals.weight), entries.unpack_path(packed));
        Path { weight, percent: percent(weight, totals), whole, frames }
    });
    let sum = all.iter().map(|(_, amount)| amount.get(totals.weight)).sum();
    let (callers_of, total_percent) = (function.into(), percent(sum, totals));
    Ok((Body::Paths { callers_of, total_percent, paths: paths.collect() }, all.len()))
}

fn unknown_function(entries: &Entries, wanted: &str) -> Error {
    let part = wanted.to_lowercase();
    let names = entries.iter().filter_map(|(entry, _)| entry.function.as_deref());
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
