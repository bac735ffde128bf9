//! Adds samples up by entry. Its memory grows with the entries, and with the paths if it keeps any.

use std::mem;

use foldhash::HashMap;
use perf_regs_perf_data::event_name::RETURN;

use super::entry::Entry;
use super::lane_tally::Tally;
use super::query::{By, Query, Way};
use super::values::Counts;
use crate::locations::{NameId, Names};
use crate::profile::collect::{Collector, PerLocation, Table, Totals, collect};
use crate::profile::stacks::Stacks;
use crate::profile::traces::Traces;
use crate::text::OneLine;
use crate::trace::frames_at;
use crate::weight::Amount;
use crate::{Error, FrameKind, Trace, Weight};

/// How many names are offered for a function that is in no stack.
const OFFERED: usize = 10;

/// A path has this number after its last entry if its stack stopped early. Entries count from 1.
pub const STOPPED: u32 = 0;

#[derive(Clone, Default)]
pub struct Sums {
    /// Of the samples in which the entry is innermost.
    pub own: Amount,
    /// Of the samples that have it anywhere.
    pub total: Amount,
    /// Of its own samples, if lanes are asked for.
    pub lanes: Option<Box<Tally>>,
    /// The number of the last sample in `total`, so that recursion counts once.
    last_sample: u64,
}

/// Process and thread id.
type Ids = (Option<u32>, Option<u32>);

#[derive(Default)]
pub struct Entries<'a> {
    by: By,
    way: Option<Way<&'a str>>,
    /// Whether entries are [`Entry::lasting`].
    is_lasting: bool,
    counts_lanes: bool,
    entries: Table<Entry>,
    /// For each entry.
    sums: Vec<Sums>,
    /// The entries of a location's inlined functions, innermost first, and its own.
    by_location: PerLocation<Box<[u32]>>,
    /// Each thread's latest name, and its samples.
    threads: HashMap<Ids, (NameId, Amount)>,
    /// Each starts at the function, or before that with a value if those are counted.
    paths: Stacks,
    pub values: Option<Counts>,
    samples: u64,
    /// The current sample's entries, innermost first.
    stack: Vec<u32>,
}

impl Collector for Entries<'_> {
    fn add(&mut self, trace: &Trace, amount: Amount) {
        if self.by == By::Thread {
            let (comm, sum) = self.threads.entry((trace.pid(), trace.tid())).or_default();
            *comm = trace.comm;
            *sum += amount;
        } else {
            self.add_stack(trace, amount);
        }
        match (self.way, &mut self.values) {
            (Some(way), _) => self.add_path(way, trace, amount),
            (None, Some(values)) => values.add(trace.value, amount),
            (None, None) => {}
        }
    }
}

impl<'a> Entries<'a> {
    pub fn collect(
        traces: &mut impl Traces,
        query: &'a Query,
        weight: Option<Weight>,
        is_lasting: bool,
    ) -> Result<(Self, Totals), Error> {
        let new = || {
            let values = query.values.as_ref().map(|_| Counts::default());
            Self {
                by: query.entries(),
                way: query.way(),
                is_lasting,
                counts_lanes: query.lanes,
                values,
                ..Self::default()
            }
        };
        let (mut entries, totals) = collect(traces, weight, new)?;
        entries.name_threads(&traces.source().locations.names);
        Ok((entries, totals))
    }

    fn add_stack(&mut self, trace: &Trace, amount: Amount) {
        let (locations, mut innermost) = (trace.locations, None);
        self.stack.clear();
        for &link in &trace.chain.links {
            let location = locations.get(link.location);
            // Every wait ends in the scheduler, so it counts for the function that entered the
            // kernel.
            if innermost.is_none()
                && !(trace.is_span && matches!(location.kind, FrameKind::State | FrameKind::Kernel))
            {
                innermost = Some(self.stack.len());
            }
            self.stack.extend(self.by_location.get(locations, link, || {
                let index = |(depth, frame)| {
                    let entry = Entry::of(&frame, self.by, location.source.declarations.get(depth));
                    self.entries.index(if self.is_lasting { entry.lasting() } else { entry })
                };
                frames_at(locations, link).enumerate().map(index).collect()
            }));
        }
        self.samples += 1;
        self.sums.resize(self.entries.len(), Sums::default());
        if let Some(&index) = self.stack.get(innermost.unwrap_or(0)) {
            let sums = &mut self.sums[index as usize];
            sums.own += amount;
            if self.counts_lanes {
                sums.lanes.get_or_insert_default().add(trace, amount);
            }
        }
        for &index in &self.stack {
            let sums = &mut self.sums[index as usize];
            if mem::replace(&mut sums.last_sample, self.samples) != self.samples {
                sums.total += amount;
            }
        }
    }

    fn add_path(&mut self, way: Way<&str>, trace: &Trace, amount: Amount) {
        let (Way::Callers(function) | Way::Callees(function)) = way;
        match (way, trace.event().strip_prefix(function)) {
            // A probe has the name that the user gave, though an indirect function runs under
            // another. At a return, the function has left the stack.
            (Way::Callers(_), Some(end @ ("" | RETURN))) => {
                let own = trace.chain.links.first().filter(|_| end.is_empty());
                let frames = own.map_or(0, |&link| frames_at(trace.locations, link).count());
                self.stack.splice(..frames, [self.entries.index(Entry::of_function(function))]);
            }
            (Way::Callers(_), _) => {}
            (Way::Callees(_), _) => self.stack.reverse(),
        }
        let is_it = |&index: &u32| self.entries.get(index).function.as_deref() == Some(function);
        let Some(start) = self.stack.iter().position(is_it) else { return };
        if let Some(values) = &mut self.values {
            values.add(trace.value, amount);
            self.paths.push(values.group(trace.value));
        }
        // A function that calls itself stands once, or each depth would be a path.
        for alike in self.stack[start..].chunk_by(|a, b| a == b) {
            self.paths.push(1 + alike[0]);
        }
        if trace.stop().is_some() && matches!(way, Way::Callers(_)) {
            self.paths.push(STOPPED);
        }
        self.paths.add(amount);
    }

    /// Makes the threads entries, now that their last names are known.
    fn name_threads(&mut self, names: &Names) {
        for ((pid, tid), (comm, amount)) in self.threads.drain() {
            let entry = Entry::of_thread(names.get(comm), pid, tid);
            let index = self.entries.index(if self.is_lasting { entry.lasting() } else { entry });
            self.sums.resize(self.entries.len(), Sums::default());
            let sums = &mut self.sums[index as usize];
            sums.own += amount;
            sums.total += amount;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Entry, &Sums)> {
        self.entries.iter().zip(&self.sums).filter(|(_, sums)| sums.total.samples > 0)
    }

    /// Packed, and sorted.
    pub fn take_paths(&mut self) -> Vec<(Box<[u8]>, Amount)> {
        let mut paths = mem::take(&mut self.paths).into_vec();
        paths.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        paths
    }

    /// What a number in a path stands for, unless it is [`STOPPED`].
    pub fn in_path(&self, number: u32) -> Option<&Entry> {
        Some(self.entries.get(number.checked_sub(1)?))
    }

    pub fn unknown_function(&self, wanted: &str) -> Error {
        let part = wanted.to_lowercase();
        let names = self.iter().filter_map(|(entry, _)| entry.function.as_deref());
        let mut similar: Vec<&str> =
            names.filter(|name| name.to_lowercase().contains(&part)).collect();
        similar.sort_unstable_by_key(|&name| (name.len(), name));
        similar.dedup();
        let offered: Vec<_> =
            similar.iter().take(OFFERED).map(|it| OneLine(it).to_string()).collect();
        let advice = if offered.is_empty() {
            "a plain report lists those there are, and --inline adds inlined ones".into()
        } else {
            format!("similar names: {}", offered.join(", "))
        };
        Error::UnknownFunction { wanted: wanted.into(), advice }
    }
}
