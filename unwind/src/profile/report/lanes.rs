//! How much of the time goes to SVE instructions, and how many of their lanes are active.

use std::cmp::Reverse;
use std::fmt::{self, Formatter};

use serde::Serialize;

use super::entries::Entries;
use super::entry::Entry;
use super::lane_tally::Tally;
use super::query::By;
use super::table;
use crate::Weight;
use crate::profile::collect::Totals;
use crate::weight::Amount;

#[derive(Debug, Serialize)]
pub struct Row {
    #[serde(flatten)]
    entry: Entry,
    #[serde(rename = "self")]
    own: u64,
    self_percent: f64,
    /// These two are of its own weight.
    sve_percent: f64,
    unknown_percent: f64,
    /// The mean, over the instructions that a predicate governs.
    active_percent: Option<f64>,
}

/// A row for each entry that has samples of its own. Those with the most in SVE come first.
pub fn rows(entries: &Entries, totals: &Totals) -> Vec<Row> {
    let weigh = |amount: Amount| amount.get(totals.weight);
    let mut all: Vec<_> = entries.iter().filter(|(_, sums)| sums.own.samples > 0).collect();
    all.sort_by_key(|&(entry, sums)| {
        (Reverse((sums.lanes.as_ref().map(|it| weigh(it.sve)), weigh(sums.own))), entry)
    });
    let rows = all.into_iter().filter_map(|(entry, sums)| {
        let Tally { sve, unknown, governed, active } = **sums.lanes.as_ref()?;
        let percent = |part: f64, of: Amount| 100.0 * part / weigh(of).max(1) as f64;
        let active = if totals.weight == Weight::Samples { active.0 } else { active.1 };
        Some(Row {
            entry: entry.clone(),
            own: weigh(sums.own),
            self_percent: totals.percent(sums.own),
            sve_percent: percent(weigh(sve) as f64, sums.own),
            unknown_percent: percent(weigh(unknown) as f64, sums.own),
            active_percent: (weigh(governed) > 0).then(|| percent(active, governed)),
        })
    });
    rows.collect()
}

pub fn write(f: &mut Formatter<'_>, rows: &[Row], by: By) -> fmt::Result {
    let rows = rows.iter().map(|row| {
        let [own, sve, unknown] =
            [row.self_percent, row.sve_percent, row.unknown_percent].map(Some);
        ([own, sve, row.active_percent, unknown], &row.entry)
    });
    table::write_shares(f, ["Self", "SVE", "Active", "Unknown"], rows, by)
}
