//! What changed between two recordings.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use super::entries::Entries;
use super::entry::Entry;
use super::header::Header;
use super::query::{By, Query, Way};
use super::table;
use crate::profile::comparison::{Noise, check_events};
use crate::profile::stacks::unpack;
use crate::profile::traces::Traces;
use crate::weight::Amount;
use crate::{Error, Weight};

/// The entries whose cost differs most between two recordings. It prints as a table, and serializes
/// as `perf-regs diff --json`.
#[derive(Debug, Serialize)]
pub struct Difference {
    old: Header,
    new: Header,
    by: By,
    /// Which of an entry's costs is compared.
    cost: &'static str,
    #[serde(flatten)]
    all: Change,
    rows: Vec<Row>,
    /// The rows beyond the limit.
    omitted: usize,
}

#[derive(Debug, Serialize)]
struct Change {
    change: i64,
    /// Of the old cost, if there was any.
    change_percent: Option<f64>,
    /// Chance can explain it.
    noise: bool,
}

#[derive(Debug, Serialize)]
struct Row {
    #[serde(flatten)]
    entry: Entry,
    old: u64,
    new: u64,
    old_percent: f64,
    new_percent: f64,
    #[serde(flatten)]
    change: Change,
}

impl Difference {
    pub(crate) fn of(
        [old, new]: [&mut impl Traces; 2],
        query: &Query,
        weight: Weight,
    ) -> Result<Self, Error> {
        let mut costs = BTreeMap::<Entry, [Amount; 2]>::new();
        let mut add = |side: usize, traces: &mut _| {
            let (mut entries, totals) = Entries::collect(traces, query, Some(weight), true)?;
            let mut add =
                |entry: &Entry, amount| costs.entry(entry.clone()).or_default()[side] += amount;
            for (path, amount) in entries.take_paths() {
                // A path that ends at its function has that function's own samples.
                let number =
                    unpack(&path).take(2).last().and_then(|number| entries.in_path(number));
                add(number.unwrap_or(&Entry::of_function("?")), amount);
            }
            for (entry, sums) in entries.iter().filter(|_| query.way().is_none()) {
                add(entry, if query.sorts_by_total { sums.total } else { sums.own });
            }
            match query.way() {
                Some(Way::Callers(name) | Way::Callees(name)) if side == 1 && costs.is_empty() => {
                    Err(entries.unknown_function(name))
                }
                _ => Ok(totals),
            }
        };
        let totals = [add(0, &mut *old)?, add(1, &mut *new)?];
        check_events(totals.each_ref())?;

        costs.retain(|_, both| both.iter().any(|amount| amount.samples > 0));
        let noise = Noise::new(&totals[1], 1 + costs.len());
        let change = |both: [Amount; 2]| {
            let [old, new] = both.map(|amount| amount.get(weight).cast_signed());
            let change_percent = (old != 0).then(|| 100.0 * (new - old) as f64 / old as f64);
            Change { change: new - old, change_percent, noise: noise.covers(both) }
        };
        let row = |(entry, both): (Entry, [Amount; 2])| Row {
            entry,
            old: both[0].get(weight),
            new: both[1].get(weight),
            old_percent: totals[0].percent(both[0]),
            new_percent: totals[1].percent(both[1]),
            change: change(both),
        };
        let mut rows: Vec<Row> = costs.into_iter().map(row).collect();
        rows.sort_by_key(|row| (row.change.noise, Reverse(row.change.change.unsigned_abs())));
        let omitted = rows.drain(query.limit.unwrap_or(usize::MAX).min(rows.len())..).count();
        Ok(Self {
            old: Header::new(&totals[0], old.source().summary),
            new: Header::new(&totals[1], new.source().summary),
            by: query.entries(),
            cost: match query.way() {
                Some(Way::Callers(_)) => "by caller",
                Some(Way::Callees(_)) => "by callee",
                None if query.sorts_by_total => "total",
                None => "self",
            },
            all: change(totals.each_ref().map(|totals| totals.amount)),
            rows,
            omitted,
        })
    }

    fn cells(&self, old: u64, new: u64, change: &Change) -> Vec<String> {
        let is_time = self.new.unit == "nanoseconds";
        let cost = |cost: u64| {
            if is_time { format!("{:.1} ms", cost as f64 / 1e6) } else { cost.to_string() }
        };
        let sign = if change.change < 0 { '-' } else { '+' };
        vec![
            cost(old),
            cost(new),
            format!("{sign}{}", cost(change.change.unsigned_abs())),
            change.change_percent.map_or("new".into(), |percent| format!("{percent:+.1}%")),
            if change.noise { "noise" } else { "" }.into(),
        ]
    }
}

impl Display for Difference {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "Old\n{}\nNew\n{}", self.old, self.new)?;
        let title = format!("{}, {}", Entry::titles(self.by).last().unwrap_or(&""), self.cost);
        let mut lines = vec![["Old", "New", "Change", "", "", &title].map(String::from).to_vec()];
        lines.push(
            [self.cells(self.old.total, self.new.total, &self.all), vec!["[all]".into()]].concat(),
        );
        for Row { entry, old, new, change, .. } in &self.rows {
            let name = match (self.by, &entry.module) {
                (By::Module | By::Thread, _) => entry.cells(self.by).pop().unwrap_or_default(),
                (_, Some(_)) => format!("{} [kernel]", entry.label()),
                (_, None) => entry.label(),
            };
            lines.push([self.cells(*old, *new, change), vec![name]].concat());
        }
        table::write(f, &lines, 4)?;
        table::write_omitted(f, self.omitted)?;
        if self.rows.first().is_none_or(|row| row.change.noise) {
            writeln!(f, "No row has changed by more than the noise of sampling.")?;
        }
        Ok(())
    }
}
