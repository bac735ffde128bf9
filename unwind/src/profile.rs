//! Adds up the samples of one event. The report, and every format that is not a list of samples,
//! is a [`Collector`].

use std::hash::Hash;
use std::ops::AddAssign;

use foldhash::HashMap;

use crate::dump_walk::Link;
use crate::names::NameId;
use crate::recording::event_name::counts_time;
use crate::sites::Sites;
use crate::text::{OneLine, file_name};
use crate::{Error, Trace, Unwinder, Weight};

/// Periods count only until their sum is this large, so that no sum overflows in any format.
const MAX_TOTAL: u64 = i64::MAX as u64;

/// Which weight to use is known only after the last sample, so both are added up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Amount {
    pub samples: u64,
    pub period: u64,
}

impl Amount {
    pub fn get(self, weight: Weight) -> u64 {
        match weight {
            Weight::Samples => self.samples,
            Weight::Period => self.period,
        }
    }
}

impl AddAssign for Amount {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.period += other.period;
    }
}

pub trait Collector {
    fn add(&mut self, trace: &Trace, amount: Amount);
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
struct Tally {
    amount: Amount,
    first_period: Option<u64>,
    periods_differ: bool,
    times: Option<(u64, u64)>,
    by_comm: HashMap<NameId, u64>,
}

impl Tally {
    fn add(&mut self, trace: &Trace) -> Amount {
        let period = trace.period().unwrap_or(1);
        self.periods_differ |= *self.first_period.get_or_insert(period) != period;
        if let Some(time) = trace.origin.time {
            let (first, last) = self.times.unwrap_or((time, time));
            self.times = Some((first.min(time), last.max(time)));
        }
        let amount = Amount { samples: 1, period: period.min(MAX_TOTAL - self.amount.period) };
        self.amount += amount;
        *self.by_comm.entry(trace.comm).or_default() += amount.period;
        amount
    }
}

impl Unwinder {
    /// Gives the remaining samples of the first event that has any to a collector from `new`.
    pub(crate) fn collect<C: Collector>(
        &mut self,
        new: impl Fn() -> C,
    ) -> Result<(C, Totals), Error> {
        self.selection.takes_one = true;
        let (mut collector, mut tally, mut event) = (new(), Tally::default(), None);
        while let Some(share) = self.advance()? {
            if self.selection.best() != event {
                (collector, tally, event) = (new(), Tally::default(), self.selection.best());
            }
            let trace = self.trace(share);
            collector.add(&trace, tally.add(&trace));
        }

        let usual = if tally.periods_differ { Weight::Period } else { Weight::Samples };
        let totals = Totals {
            command: self.workload().unwrap_or_else(|| self.busiest(&tally)),
            event: self.selection.name().into(),
            amount: tally.amount,
            weight: self.options.weight.unwrap_or(usual),
            times: tally.times,
        };
        if let Some(note) = self.selection.note() {
            self.summary.note(note);
        }
        if self.options.weight.is_none() && tally.periods_differ {
            let (unit, event) = (totals.unit(), OneLine(&totals.event));
            self.summary.note(format!(
                "periods differ, so weights are {unit} of {event}; --weight samples counts samples"
            ));
        }
        Ok((collector, totals))
    }

    /// The command that the recorder started and measured, with its arguments if they are known.
    fn workload(&self) -> Option<String> {
        let metadata = &self.recording.metadata;
        metadata.events.all.iter().find(|event| event.starts_on_exec)?;
        let program = self.tasks.first_program.as_deref()?;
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

    fn busiest(&self, tally: &Tally) -> String {
        let busiest = tally.by_comm.iter().max_by_key(|&(&comm, &period)| (period, comm));
        let name = busiest.map_or("", |(&comm, _)| self.sites.names.get(comm));
        match tally.by_comm.len() {
            0 | 1 => name.into(),
            2 => format!("{name} and 1 other"),
            count => format!("{name} and {} others", count - 1),
        }
    }
}

/// What a collector has worked out for each site, so that it does so once.
pub struct PerSite<T> {
    values: Vec<Option<T>>,
    epoch: u64,
}

impl<T> Default for PerSite<T> {
    fn default() -> Self {
        Self { values: Vec::new(), epoch: 0 }
    }
}

impl<T> PerSite<T> {
    #[inline]
    pub fn get(&mut self, sites: &Sites, link: Link, make: impl FnOnce() -> T) -> &T {
        let index = link.site as usize;
        if self.epoch != sites.epoch {
            (self.values, self.epoch) = (Vec::new(), sites.epoch);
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
