//! How much of the time goes to SVE instructions, and how many of their lanes are active.

use std::cmp::Reverse;
use std::fmt::{self, Formatter};

use perf_regs_uapi::arm64::{AARCH64_ABI, Reg};
use perf_regs_uapi::vector::Kind;
use serde::Serialize;

use super::entries::Entries;
use super::entry::Entry;
use super::query::By;
use super::table;
use crate::abi::arm64::sve::{LaneUse, decode};
use crate::profile::collect::Totals;
use crate::weight::Amount;
use crate::{FrameKind, Trace, Weight};

/// The samples that were taken in one entry.
#[derive(Clone, Default)]
pub struct Tally {
    sve: Amount,
    /// Those at an instruction that could not be read or decoded, or without its predicate.
    unknown: Amount,
    governed: Amount,
    /// The sum of their shares of active lanes, by samples and by periods.
    active: (f64, f64),
}

impl Tally {
    pub fn add(&mut self, trace: &Trace, amount: Amount) {
        let Some(location) = trace.chain.links.first().map(|it| trace.locations.get(it.location))
        else {
            return;
        };
        if location.kind != FrameKind::User || trace.abi() != Some(AARCH64_ABI.name) {
            return;
        }
        let used = location.instruction.map(decode);
        if used.is_some_and(|used| used != LaneUse::NotSve) {
            self.sve += amount;
        }
        let share = match used {
            Some(LaneUse::NotSve | LaneUse::Ungoverned) => return,
            Some(LaneUse::Governed { predicate, lane_bytes }) => {
                active(trace, predicate, lane_bytes)
            }
            Some(LaneUse::Unknown) | None => None,
        };
        let Some(share) = share else { return self.unknown += amount };
        self.governed += amount;
        self.active.0 += share * amount.samples as f64;
        self.active.1 += share * amount.period as f64;
    }
}

/// A predicate has a bit for each byte of a vector, and that of a lane's lowest byte counts.
fn active(trace: &Trace, predicate: u32, lane_bytes: u32) -> Option<f64> {
    let (dump, request) = (trace.dump()?, trace.vector_request()?);
    let bits = dump.vectors()?.get(Kind::Predicate, &request, predicate)?;
    let bytes =
        dump.get(Reg::Vg.number())?.checked_mul(8).filter(|bytes| (16..=256).contains(bytes))?;
    let lanes = (0..bytes as usize).step_by(lane_bytes as usize);
    let count = lanes.len() as f64;
    let set: Option<u64> = lanes.map(|bit| Some(bits.get(bit / 64)? >> (bit % 64) & 1)).sum();
    Some(set? as f64 / count)
}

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
    let titles = ["   Self", "    SVE", " Active", "Unknown"].iter().chain(Entry::titles(by));
    let mut lines = vec![titles.map(|&title| title.into()).collect()];
    lines.extend(rows.iter().map(|row| {
        let shares = [
            Some(row.self_percent),
            Some(row.sve_percent),
            row.active_percent,
            Some(row.unknown_percent),
        ];
        let shares = shares.map(|share| share.map_or("-".into(), |share| format!("{share:6.2}%")));
        shares.into_iter().chain(row.entry.cells(by)).collect::<Vec<_>>()
    }));
    table::write(f, &lines, 4)
}
