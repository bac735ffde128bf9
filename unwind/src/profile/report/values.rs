//! The most common values of an argument, a result or a register, in bounded memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use foldhash::HashMap;
use serde::Serialize;

use crate::locations::{NameId, Names};
use crate::operand::Value;
use crate::profile::collect::{Table, Totals};
use crate::text::OneLine;
use crate::weight::Amount;
use crate::{Error, Operand};

/// Past this many different values, the rarest are forgotten.
const MOST_VALUES: usize = 1 << 17;
/// Past this many, a new value shares its callers' paths with the others in its range.
const MOST_GROUPS: usize = 1 << 10;
/// With more values than this, a report has a histogram.
const FEW: usize = 16;
const BAR: f64 = 40.0;

/// A name stands for one thing in every process, wherever that was loaded.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key {
    Number(i64),
    Symbol(NameId, u64),
}

impl From<Value> for Key {
    fn from(value: Value) -> Self {
        value.symbol.map_or(Self::Number(value.number), |(name, offset)| Self::Symbol(name, offset))
    }
}

/// The numbers from one power of two to the next. 0 has a range of its own, and so have all below
/// it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Range {
    from: i64,
    to: i64,
}

impl Range {
    fn of(number: i64) -> Self {
        match number {
            ..0 => Self { from: i64::MIN, to: -1 },
            0 => Self { from: 0, to: 0 },
            _ => Self { from: 1 << number.ilog2(), to: i64::MAX >> (62 - number.ilog2()) },
        }
    }

    fn label(self) -> String {
        match self.from {
            ..0 => "negative".into(),
            0 | 1 => numeral(self.from),
            _ => format!("{} to {}", numeral(self.from), numeral(self.to)),
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Group {
    Unknown,
    One(Key),
    Others(Range),
}

#[derive(Default)]
pub struct Counts {
    /// Each with the number that it first had.
    values: HashMap<Key, (i64, Amount)>,
    /// The most samples that a value's count can lack.
    forgotten: u64,
    ranges: BTreeMap<Range, Amount>,
    /// The samples that do not have the value.
    unknown: Amount,
    groups: Table<Group>,
}

impl Counts {
    pub fn add(&mut self, value: Option<Value>, amount: Amount) {
        let Some(value) = value else { return self.unknown += amount };
        *self.ranges.entry(Range::of(value.number)).or_default() += amount;
        self.values.entry(value.into()).or_insert((value.number, Amount::default())).1 += amount;
        if self.values.len() > MOST_VALUES {
            let mut counts: Vec<u64> =
                self.values.values().map(|(_, amount)| amount.samples).collect();
            let median = *counts.select_nth_unstable(MOST_VALUES / 2).1;
            self.values.retain(|_, (_, amount)| amount.samples > median);
            self.forgotten += median;
        }
    }

    /// The number by which a path names a value.
    pub fn group(&mut self, value: Option<Value>) -> u32 {
        let Some(value) = value else { return self.groups.index(Group::Unknown) };
        let own = Group::One(value.into());
        let has_room = self.groups.len() < MOST_GROUPS || self.groups.contains(&own);
        self.groups.index(if has_room { own } else { Group::Others(Range::of(value.number)) })
    }

    pub fn group_label(&self, group: u32, names: &Names) -> String {
        match *self.groups.get(group) {
            Group::Unknown => "not recorded".into(),
            Group::One(Key::Number(number)) => numeral(number),
            Group::One(Key::Symbol(name, offset)) => symbol(names.get(name), offset),
            Group::Others(range) => format!("others, {}", range.label()),
        }
    }
}

/// Sizes and counts read best in decimal, and addresses and bits in hexadecimal.
fn numeral(number: i64) -> String {
    if number.unsigned_abs() < 1 << 22 { number.to_string() } else { format!("{number:#x}") }
}

fn symbol(name: &str, offset: u64) -> String {
    if offset == 0 { OneLine(name).to_string() } else { format!("{}+{offset:#x}", OneLine(name)) }
}

#[derive(Debug, Serialize)]
pub struct Values {
    values_of: String,
    /// The weight of the samples that lack it.
    not_recorded: u64,
    /// The most samples that the weight of a value lacks.
    most_uncounted: u64,
    values: Vec<Common>,
    histogram: Vec<Bar>,
    /// The values beyond the limit.
    #[serde(skip)]
    pub omitted: usize,
}

#[derive(Debug, Serialize)]
struct Common {
    value: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    symbol: Option<String>,
    weight: u64,
    percent: f64,
}

#[derive(Debug, Serialize)]
struct Bar {
    range: String,
    weight: u64,
    percent: f64,
}

impl Values {
    pub fn new(
        counts: &Counts,
        operand: &Operand,
        limit: usize,
        totals: &Totals,
        names: &Names,
    ) -> Result<Self, Error> {
        if counts.ranges.is_empty() && counts.unknown.samples > 0 {
            let advice = "--whole-stacks, if it is a register that this architecture has";
            return Err(Error::NoValues { operand: operand.to_string(), advice });
        }
        let mut all: Vec<_> = counts.values.iter().collect();
        all.sort_unstable_by_key(|&(key, (number, amount))| {
            (Reverse(amount.get(totals.weight)), number, key)
        });
        let common = |&(&key, &(number, amount)): &(&Key, &(i64, Amount))| Common {
            value: numeral(number),
            symbol: if let Key::Symbol(name, offset) = key {
                Some(symbol(names.get(name), offset))
            } else {
                None
            },
            weight: amount.get(totals.weight),
            percent: totals.percent(amount),
        };
        let bar = |(range, &amount): (&Range, &Amount)| Bar {
            range: range.label(),
            weight: amount.get(totals.weight),
            percent: totals.percent(amount),
        };
        let is_many = all.len() > FEW || counts.forgotten > 0;
        Ok(Self {
            values_of: operand.to_string(),
            not_recorded: counts.unknown.get(totals.weight),
            most_uncounted: counts.forgotten,
            values: all.iter().take(limit).map(common).collect(),
            histogram: counts.ranges.iter().filter(|_| is_many).map(bar).collect(),
            omitted: all.len().saturating_sub(limit),
        })
    }
}

impl Display for Values {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let weights =
            self.values.iter().map(|it| it.weight).chain(self.histogram.iter().map(|it| it.weight));
        let width = weights.max().unwrap_or(0).to_string().len().max("Count".len());
        writeln!(f, "  Share  {:>width$}  {}", "Count", self.values_of)?;
        for Common { value, symbol, weight, percent } in &self.values {
            let name = symbol.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
            writeln!(f, "{percent:6.2}%  {weight:width$}  {value}{name}")?;
        }
        if self.omitted > 0 {
            writeln!(f, "and {} more; --limit 0 shows all", self.omitted)?;
        }
        if self.most_uncounted > 0 {
            writeln!(
                f,
                "There are over {MOST_VALUES} values, so each count may lack up to {} samples.",
                self.most_uncounted
            )?;
        }
        if self.not_recorded > 0 {
            writeln!(f, "Samples that weigh {} do not have it.", self.not_recorded)?;
        }
        let Some(labels) = self.histogram.iter().map(|bar| bar.range.len()).max() else {
            return Ok(());
        };
        writeln!(f, "\n  Share  {:>width$}  Range", "Count")?;
        for Bar { range, weight, percent } in &self.histogram {
            let bar = "#".repeat((percent * BAR / 100.0).ceil() as usize);
            writeln!(f, "{percent:6.2}%  {weight:width$}  {range:labels$}  {bar}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_common_value_is_found_late_among_more_than_are_kept() {
        let (mut counts, one) = (Counts::default(), Amount { samples: 1, period: 1 });
        let rare = 1000..1000 + 2 * MOST_VALUES as i64;
        for number in rare.clone().chain(rare.flat_map(|number| [-number, 7])) {
            counts.add(Some(Value { number, symbol: None }), one);
            assert!(counts.values.len() <= MOST_VALUES);
        }
        let (all, found) = (2 * MOST_VALUES as u64, counts.values[&Key::Number(7)].1.samples);
        assert!(counts.forgotten > 0 && (all - counts.forgotten..=all).contains(&found));
        assert_eq!(counts.ranges[&Range { from: 4, to: 7 }].samples, all);
    }
}
