//! Adds samples up by entry. Its memory grows with the entries, and with the paths if it keeps any.

use std::mem;

use foldhash::HashMap;
use serde::Serialize;

use super::By;
use crate::locations::{NameId, Names};
use crate::profile::collect::{Collector, PerLocation, Table};
use crate::profile::stacks::{Stacks, unpack};
use crate::trace::frames_at;
use crate::weight::Amount;
use crate::{Frame, FrameKind, Trace};

/// What a row stands for. It has the parts that its [`By`] calls for.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Entry {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inlined: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comm: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tid: Option<u32>,
    /// Where the function starts: two static functions may share a name.
    #[serde(skip)]
    start: Option<u64>,
}

impl Entry {
    fn of(frame: &Frame, by: By) -> Self {
        let mut entry = Self { module: Some(frame.module.into()), ..Self::default() };
        if by != By::Module {
            entry.function = Some(frame.name.into());
            entry.inlined = frame.kind == FrameKind::Inlined;
            entry.start = frame.symbol_offset.map(|offset| frame.offset.wrapping_sub(offset));
        }
        if by == By::Line {
            (entry.file, entry.line) = (frame.file.map(String::from), frame.line);
        }
        entry
    }
}

#[derive(Clone, Default)]
pub struct Sums {
    /// Of the samples in which the entry is innermost.
    pub own: Amount,
    /// Of the samples that have it anywhere.
    pub total: Amount,
    /// The number of the last of those, so that recursion counts once.
    last_sample: u64,
}

/// Process and thread id.
type Ids = (Option<u32>, Option<u32>);

#[derive(Default)]
pub struct Entries<'a> {
    by: By,
    callers_of: Option<&'a str>,
    entries: Table<Entry>,
    /// For each entry.
    sums: Vec<Sums>,
    /// The entries of a location's inlined functions, innermost first, and its own.
    by_location: PerLocation<(Box<[u32]>, u32)>,
    /// Each thread's latest name, and its samples.
    threads: HashMap<Ids, (NameId, Amount)>,
    /// Each is whether it is whole, then its entries, innermost first.
    paths: Stacks,
    samples: u64,
}

impl Collector for Entries<'_> {
    fn add(&mut self, trace: &Trace, amount: Amount) {
        self.samples += 1;
        if self.by == By::Thread {
            let (comm, sum) = self.threads.entry((trace.pid(), trace.tid())).or_default();
            *comm = trace.comm;
            *sum += amount;
            return;
        }

        let mut is_innermost = true;
        // The last entry of the path, once the function is found.
        let mut callee = None;
        for &link in &trace.chain.links {
            let (inlined, own) = self.by_location.get(trace.locations, link, || {
                let entries =
                    frames_at(trace.locations, link).map(|frame| Entry::of(&frame, self.by));
                let mut indices: Vec<u32> =
                    entries.map(|entry| self.entries.index(entry)).collect();
                self.sums.resize(self.entries.len(), Sums::default());
                let own = indices.pop().unwrap_or_default();
                (indices.into(), own)
            });
            for &index in inlined.iter().chain([own]) {
                let sums = &mut self.sums[index as usize];
                if mem::take(&mut is_innermost) {
                    sums.own += amount;
                }
                if mem::replace(&mut sums.last_sample, self.samples) != self.samples {
                    sums.total += amount;
                }

                let Some(function) = self.callers_of else { continue };
                if callee.is_none() {
                    if self.entries.get(index).function.as_deref() != Some(function) {
                        continue;
                    }
                    self.paths.push(trace.stop().is_none().into());
                }
                // A function that calls itself stands once, or each depth would be a path.
                if callee.replace(index) != Some(index) {
                    self.paths.push(index);
                }
            }
        }
        if callee.is_some() {
            self.paths.add(amount);
        }
    }
}

impl<'a> Entries<'a> {
    pub fn new(by: By, callers_of: Option<&'a str>) -> Self {
        Self { by, callers_of, ..Self::default() }
    }

    /// Makes the threads entries, now that their last names are known.
    pub fn name_threads(&mut self, names: &Names) {
        for ((pid, tid), (comm, sum)) in self.threads.drain() {
            self.entries.index(Entry {
                comm: Some(names.get(comm).into()),
                pid,
                tid,
                ..Entry::default()
            });
            self.sums.push(Sums { own: sum, total: sum, last_sample: 0 });
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Entry, &Sums)> {
        self.entries.iter().zip(&self.sums)
    }

    /// Packed, and in no order.
    pub fn take_paths(&mut self) -> Vec<(Box<[u8]>, Amount)> {
        mem::take(&mut self.paths).into_vec()
    }

    /// Whether the path is whole, and its entries.
    pub fn unpack_path(&self, packed: &[u8]) -> (bool, Vec<Entry>) {
        let mut numbers = unpack(packed);
        let is_whole = numbers.next() == Some(true.into());
        (is_whole, numbers.map(|index| self.entries.get(index).clone()).collect())
    }
}
