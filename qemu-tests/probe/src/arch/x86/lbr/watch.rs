//! Holds an event's samples against the callers that each mark must have.

use std::collections::BTreeSet;

use perf_regs_uapi::x86::Reg;

use super::script::{Hello, Mark, Site};
use super::source::Source;
use crate::outcome::{Result, Stop, ensure};
use crate::perf::{Attr, Sampler, Taken, Target};

pub const MISSING: &str = "callers missing";
const STALE: &str = "stale or foreign callers";
const MISPREDICTED: u64 = 1 << 0;

/// What a mark's samples must have, and what they had.
#[derive(Default)]
pub struct Record {
    /// Newest first.
    callers: Vec<Site>,
    /// The older ones may be missing, since any preemption flushes them.
    fragile: bool,
    /// How many samples had them all.
    whole: usize,
    pub tops: BTreeSet<u64>,
    pub cpus: BTreeSet<u32>,
}

pub struct Watch<'a> {
    pub sampler: Sampler,
    source: &'a Source,
    records: Vec<Record>,
}

impl<'a> Watch<'a> {
    /// Opens an event and enables it.
    pub fn new(source: &'a Source, target: Target, attr: &Attr) -> Result<Self> {
        Ok(Self { sampler: target.sample(attr)?, source, records: Vec::new() })
    }

    /// A mark at which the callers are `chain`, oldest first, as far as the ring has room.
    pub fn expect(&mut self, chain: &[Site]) -> Mark {
        let callers = chain.iter().rev().take(self.source.depth).copied().collect();
        self.records.push(Record { callers, ..Record::default() });
        Mark { tag: self.records.len() - 1, turns: self.source.turns }
    }

    /// The same, for an event whose entries any switch flushes.
    pub fn expect_at_most(&mut self, chain: &[Site]) -> Mark {
        let mark = self.expect(chain);
        self.records[mark.tag].fragile = true;
        mark
    }

    pub fn record(&self, mark: Mark) -> &Record {
        &self.records[mark.tag]
    }

    /// Checks the new samples that come from a mark.
    pub fn drain(&mut self, hello: &Hello) -> Result {
        let modelled = self.source.model.is_some();
        let visit = |sample: &Taken| {
            let tag = sample.user(Reg::Bx.number()).filter(|_| hello.spin().contains(&sample.ip()));
            match tag.and_then(|tag| self.records.get_mut(tag as usize)) {
                Some(record) => record.check(sample, hello, modelled),
                None => Ok(()),
            }
        };
        self.sampler.drain(visit).map(drop)
    }

    /// Drains, and fails unless each mark has had its callers in half of the `visits` to it. The
    /// other samples may have been lost to throttling.
    pub fn conclude(&mut self, hello: &Hello, visits: usize) -> Result {
        self.drain(hello)?;
        for Record { callers, whole, .. } in &self.records {
            ensure!(
                2 * whole >= visits,
                "too few samples",
                "{whole} samples in {visits} visits had the callers {callers:?}"
            );
        }
        Ok(())
    }
}

impl Record {
    fn check(&mut self, sample: &Taken, hello: &Hello, modelled: bool) -> Result {
        let branches = sample.branches.ok_or(Stop::fail("malformed record", "no branch stack"))?;
        let found: Vec<_> = branches.iter().map(|branch| (branch.from, branch.to)).collect();
        let wanted: Vec<_> = self.callers.iter().map(|&site| hello.call(site)).collect();
        let own = found.iter().all(|call| wanted.contains(call));
        ensure!(
            found == wanted || self.fragile && wanted.starts_with(&found),
            if own && found.len() < wanted.len() { MISSING } else { STALE },
            "a sample has the calls {found:x?}\nand should have {wanted:x?}"
        );
        // The model's flag follows from the address, and is kept in the info word if there is one.
        for branch in branches.iter().filter(|_| modelled) {
            let (from, flag) = (branch.from, branch.flags & MISPREDICTED);
            ensure!(flag == from >> 4 & 1, "flags lost", "the call at {from:#x} has flag {flag}");
        }
        self.whole += usize::from(found == wanted);
        self.tops.extend(branches.hw_index());
        self.cpus.extend(sample.cpu);
        Ok(())
    }
}
