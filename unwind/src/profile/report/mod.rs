//! Answers as tables: the hottest entries, paths, values or source lines, and what changed.

mod cost;
mod difference;
mod entries;
mod entry;
mod header;
mod lane_tally;
mod lanes;
mod listing;
mod paths;
mod query;
mod table;
mod values;

use std::cmp::Reverse;
use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use self::cost::Cost;
pub use self::difference::Difference;
use self::entries::{Entries, Sums};
use self::entry::Entry;
use self::header::Header;
use self::listing::Listing;
use self::paths::Paths;
pub use self::query::{By, Query};
use self::values::Values;
use crate::profile::collect::Totals;
use crate::profile::traces::Traces;
use crate::{Error, Weight};

/// The answer to a [`Query`]. It prints as a table, and serializes as `perf-regs report --json`.
#[derive(Debug, Serialize)]
pub struct Report {
    #[serde(flatten)]
    header: Header,
    by: By,
    #[serde(flatten)]
    body: Body,
    /// The rows, paths or values beyond the limit.
    omitted: usize,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
enum Body {
    Rows { rows: Vec<Row> },
    Lanes { rows: Vec<lanes::Row> },
    Paths(Paths),
    Values(Values),
    Listing(Listing),
}

#[derive(Debug, Serialize)]
struct Row {
    #[serde(flatten)]
    entry: Entry,
    #[serde(flatten)]
    cost: Cost,
}

impl Report {
    pub(crate) fn of(
        traces: &mut impl Traces,
        query: &Query,
        weight: Option<Weight>,
    ) -> Result<Self, Error> {
        let (mut entries, totals) = Entries::collect(traces, query, weight, false)?;
        let (source, limit) = (traces.source(), query.limit.unwrap_or(usize::MAX));
        let names = &source.locations.names;
        let values = entries.values.as_ref().zip(query.values.as_ref());
        let values =
            values.map(|(counts, operand)| Values::new(counts, operand, limit, &totals, names));

        let (omitted, body) = match (&query.source, query.way(), values.transpose()?) {
            (Some(function), ..) => (
                0,
                Body::Listing(Listing::new(&entries, function.trim(), &query.source_map, &totals)?),
            ),
            (_, Some(way), _) => {
                let paths = Paths::new(&mut entries, way, query, &totals, names)?;
                (paths.omitted, Body::Paths(paths))
            }
            (_, _, Some(values)) => (values.omitted, Body::Values(values)),
            _ if query.lanes => {
                let mut rows = lanes::rows(&entries, &totals);
                let omitted = rows.split_off(limit.min(rows.len())).len();
                (omitted, Body::Lanes { rows })
            }
            _ => {
                let rows = rows(&entries, query.sorts_by_total, &totals, limit);
                (entries.iter().count() - rows.len(), Body::Rows { rows })
            }
        };
        Ok(Self {
            header: Header::new(&totals, source.summary),
            by: query.entries(),
            body,
            omitted,
        })
    }
}

fn rows(entries: &Entries, sorts_by_total: bool, totals: &Totals, limit: usize) -> Vec<Row> {
    let mut all: Vec<_> = entries.iter().collect();
    all.sort_by_key(|&(entry, sums)| {
        let [own, total] = [sums.own, sums.total].map(|amount| amount.get(totals.weight));
        (Reverse(if sorts_by_total { (total, own) } else { (own, total) }), entry)
    });
    let row = |(entry, sums): (&Entry, &Sums)| Row {
        entry: entry.clone(),
        cost: Cost::new(sums.own, sums.total, totals),
    };
    all.into_iter().take(limit).map(row).collect()
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.header)?;
        match &self.body {
            Body::Rows { rows } => {
                let shares = |cost: &Cost| [cost.own_percent, cost.total_percent].map(Some);
                let rows = rows.iter().map(|row| (shares(&row.cost), &row.entry));
                table::write_shares(f, ["Self", "Total"], rows, self.by)?;
            }
            Body::Lanes { rows } => lanes::write(f, rows, self.by)?,
            Body::Paths(paths) => return paths.fmt(f),
            Body::Values(values) => return values.fmt(f),
            Body::Listing(listing) => return listing.fmt(f),
        }
        table::write_omitted(f, self.omitted)
    }
}
