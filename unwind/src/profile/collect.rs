//! Adds up the samples of one event. The report, and every format that is not a list of samples,
//! is a [`Collector`].

use std::hash::Hash;

use foldhash::HashMap;
use perf_regs_perf_data::event_name::counts_time;

use super::traces::{Source, Traces};
use crate::locations::{Locations, NameId, Names};
use crate::schedule::Span;
use crate::text::{OneLine, file_name};
use crate::walk::Link;
use crate::weight::Amount;
use crate::{Error, Trace, Weight};

/// Periods count only until their sum is this large, so that no sum overflows in any format.
const MAX_TOTAL: u64 = i64::MAX as u64;

pub trait Collector: Sized {
    fn add(&mut self, trace: &Trace, amount: Amount);

    /// A thread has waited, whatever the traces stand for.
    fn add_wait(&mut self, _wait: &Span) {}

    /// Forgets the traces so far.
    fn restart(&mut self, new: Self) {
        *self = new;
    }
}

/// What was added up.
#[derive(Debug)]
pub struct Totals {
    /// The recorded command, or else the busiest thread's name.
    pub command: String,
    pub event: String,
    pub amount: Amount,
    pub weight: Weight,
    /// The timestamps of the first and the last sample.
    pub times: Option<(u64, u64)>,
}

impl Totals {
    /// Whether the periods are nanoseconds.
    pub fn is_time(&self) -> bool {
        counts_time(&self.event)
    }

    /// The share that `amount` is of all.
    pub fn percent(&self, amount: Amount) -> f64 {
        100.0 * amount.get(self.weight) as f64 / self.amount.get(self.weight).max(1) as f64
    }

    /// What the weights count.
    pub fn unit(&self) -> &'static str {
        match self.weight {
            Weight::Samples => "samples",
            Weight::Period if self.is_time() => "nanoseconds",
            Weight::Period => "events",
        }
    }
}

#[derive(Default)]
struct Sum {
    amount: Amount,
    first_period: Option<u64>,
    periods_differ: bool,
    times: Option<(u64, u64)>,
    by_comm: HashMap<NameId, u64>,
}

impl Sum {
    fn add(&mut self, trace: &Trace) -> Amount {
        let period = trace.period().unwrap_or(1);
        self.periods_differ |= *self.first_period.get_or_insert(period) != period;
        if let Some(time) = trace.stamp.time {
            let (first, last) = self.times.unwrap_or((time, time));
            self.times = Some((first.min(time), last.max(time)));
        }
        let amount = Amount { samples: 1, period: period.min(MAX_TOTAL - self.amount.period) };
        self.amount += amount;
        *self.by_comm.entry(trace.comm).or_default() += amount.period;
        amount
    }
}

/// Adds up the traces in a collector from `new`. Without a `weight`, their periods decide on one.
pub fn collect<C: Collector>(
    traces: &mut impl Traces,
    weight: Option<Weight>,
    new: impl Fn() -> C,
) -> Result<(C, Totals), Error> {
    let (mut collector, mut sum, mut choice) = (new(), Sum::default(), None);
    while let Some(trace) = traces.next(&mut |wait| collector.add_wait(wait))? {
        if trace.choice != choice {
            collector.restart(new());
            (sum, choice) = (Sum::default(), trace.choice);
        }
        collector.add(&trace, sum.add(&trace));
    }

    let source = traces.source();
    let usual = if sum.periods_differ { Weight::Period } else { Weight::Samples };
    let totals = Totals {
        command: workload(&source).unwrap_or_else(|| busiest(&sum, &source.locations.names)),
        event: source.event.into(),
        amount: sum.amount,
        weight: weight.unwrap_or(usual),
        times: sum.times,
    };
    let (unit, event) = (totals.unit(), OneLine(&totals.event));
    let note = (weight.is_none() && sum.periods_differ).then(|| {
        format!("periods differ, so weights are {unit} of {event}; --weight samples counts samples")
    });
    traces.weighed(totals.weight, note);
    Ok((collector, totals))
}

/// The command that the recorder started and measured, with its arguments if they are known.
fn workload(source: &Source) -> Option<String> {
    let metadata = source.metadata;
    metadata.events.all.iter().find(|event| event.starts_on_exec)?;
    let program = source.first_program?;
    // Where the recorder's own options end can only be told by the program's name, of which
    // the kernel keeps the start.
    let words = metadata.command_line.get(2..).unwrap_or_default();
    let words = words.splitn(2, |word| word == "--").last().unwrap_or_default();
    let is_program = |word: &String| {
        let name = file_name(word).as_bytes();
        name.get(..15).unwrap_or(name) == program.as_bytes()
    };
    let start = words.iter().position(is_program);
    Some(start.map_or(program.into(), |start| words[start..].join(" ")))
}

fn busiest(sum: &Sum, names: &Names) -> String {
    let busiest = sum.by_comm.iter().max_by_key(|&(&comm, &period)| (period, comm));
    let name = busiest.map_or("", |(&comm, _)| names.get(comm));
    match sum.by_comm.len() {
        0 | 1 => name.into(),
        2 => format!("{name} and 1 other"),
        count => format!("{name} and {} others", count - 1),
    }
}

/// What a collector has worked out for each location, so that it does so once.
pub struct PerLocation<T> {
    values: Vec<Option<T>>,
    epoch: u64,
}

impl<T> Default for PerLocation<T> {
    fn default() -> Self {
        Self { values: Vec::new(), epoch: 0 }
    }
}

impl<T> PerLocation<T> {
    #[inline]
    pub fn get(&mut self, locations: &Locations, link: Link, make: impl FnOnce() -> T) -> &T {
        let index = link.location as usize;
        if self.epoch != locations.epoch {
            (self.values, self.epoch) = (Vec::new(), locations.epoch);
        }
        if self.values.len() <= index {
            self.values.resize_with(index + 1, || None);
        }
        self.values[index].get_or_insert_with(make)
    }
}

/// Values, each kept once and numbered in the order that they came.
pub struct Table<T>(indexmap::IndexSet<T, foldhash::fast::RandomState>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(indexmap::IndexSet::default())
    }
}

impl<T: Hash + Eq> Table<T> {
    pub fn index(&mut self, value: T) -> u32 {
        self.0.insert_full(value).0 as u32
    }

    pub fn contains(&self, value: &T) -> bool {
        self.0.contains(value)
    }

    pub fn get(&self, index: u32) -> &T {
        &self.0[index as usize]
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        self.0.iter()
    }
}
