//! Which events' samples are used.
//!
//! Time and page faults must never be added together, so a profile takes one event: the first, in
//! the recording's order, that has samples. That is known only at the end, and a pipe cannot be
//! read twice. So the best event so far is used, and the profile starts again if a better one
//! comes.

use foldhash::HashMap;

use crate::text::OneLine;
use crate::{Error, Operand};
use perf_regs_perf_data::event_name::{RETURN, answers_to, numeric, on_any_core};
use perf_regs_perf_data::{Event, Share};

/// The events that are one to a user, as the cycles of big and of little cores are.
struct Family {
    name: String,
    samples: u64,
}

/// The lowest is the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_of_other_function: bool,
    /// `cycles` names `cycles:u` too, but if the recording has both, it means the plain one.
    is_inexact: bool,
    family: usize,
}

#[derive(Default)]
pub struct Selection {
    wanted: Option<String>,
    /// For each event; `None` if it is not wanted.
    ranks: Vec<Option<Rank>>,
    families: Vec<Family>,
    by_name: HashMap<String, usize>,
    /// Only the best event so far is used.
    pub takes_one: bool,
    /// Only events that have it are wanted.
    pub operand: Option<Operand>,
    /// A probe of this function comes before any other event.
    pub function: Option<String>,
    best: Option<Rank>,
    /// The best so far of those that tell where threads run.
    best_running: Option<Rank>,
}

impl Selection {
    pub fn new(wanted: Option<&str>) -> Self {
        Self { wanted: wanted.map(|name| name.trim().into()), ..Self::default() }
    }

    /// Ranks the events that are new since the last call, as a pipe's can be.
    pub fn update(&mut self, events: &[Event]) -> Result<(), Error> {
        if self.ranks.len() == events.len() {
            return Ok(());
        }
        for event in &events[self.ranks.len()..] {
            let rank = self.rank(event);
            self.ranks.push(rank);
        }
        if let Some(operand) = &self.operand
            && !events.iter().any(|event| operand.is_in(event))
        {
            return Err(Error::NoValues { operand: operand.to_string(), advice: operand.advice() });
        }
        match &self.wanted {
            Some(wanted) if self.ranks.iter().all(Option::is_none) => {
                let events = events.iter().filter(|it| self.has_operand(it));
                let known: Vec<_> = events.map(|it| OneLine(&it.name).to_string()).collect();
                Err(Error::UnknownEvent { wanted: wanted.clone(), known: known.join(", ") })
            }
            _ => Ok(()),
        }
    }

    fn has_operand(&self, event: &Event) -> bool {
        self.operand.as_ref().is_none_or(|operand| operand.is_in(event))
    }

    fn rank(&mut self, event: &Event) -> Option<Rank> {
        self.has_operand(event).then_some(())?;
        let mut name = on_any_core(&event.name).into_owned();
        let mut is_inexact = false;
        if let Some(wanted) = &self.wanted {
            if !answers_to(&name, wanted) {
                // The user means one kind of core, or gives the event's numbers.
                let names = [event.name.clone(), numeric(event.counter)];
                names.iter().find(|name| answers_to(name, wanted.trim_end_matches('/')))?;
                name.clone_from(&event.name);
            }
            is_inexact = !name.eq_ignore_ascii_case(wanted);
        }
        let family = *self.by_name.entry(name).or_insert_with_key(|name| {
            self.families.push(Family { name: name.clone(), samples: 0 });
            self.families.len() - 1
        });
        let probed = event.name.strip_suffix(RETURN).unwrap_or(&event.name);
        Some(Rank {
            is_of_other_function: self.function.as_deref() != Some(probed),
            is_inexact,
            family,
        })
    }

    pub fn wants(&self, event: usize) -> bool {
        self.ranks[event].is_some()
    }

    /// Whether this sample of `event` takes its thread's running time: no better event that could
    /// has had a sample yet.
    pub fn stands_for_running(&mut self, event: usize, events: &[Event]) -> bool {
        let Some(rank) = self.ranks[event].filter(|_| events[event].measures_running()) else {
            return false;
        };
        self.best_running = Some(self.best_running.map_or(rank, |best| best.min(rank)));
        self.best_running == Some(rank)
    }

    /// Counts a sample's shares, which are all wanted, and keeps those that are to be used.
    pub fn admit(&mut self, shares: &mut Vec<Share>) {
        if !self.takes_one {
            return;
        }
        for rank in shares.iter().filter_map(|share| self.ranks[share.event]) {
            self.families[rank.family].samples += 1;
            self.best = Some(self.best.map_or(rank, |best| best.min(rank)));
        }
        shares.retain(|share| self.ranks[share.event] == self.best);
    }

    /// It changes when what was added up so far is void.
    pub fn choice(&self) -> Option<usize> {
        self.best.map(|rank| rank.family)
    }

    /// The name of the event that is used, or would be if it had samples.
    pub fn name(&self) -> &str {
        let rank = self.best.or_else(|| self.ranks.iter().flatten().min().copied());
        rank.map_or("", |rank| &self.families[rank.family].name)
    }

    /// What to tell the user, if other events had samples too.
    pub fn note(&self) -> Option<String> {
        let others = self.families.iter().filter(|it| it.samples > 0 && it.name != self.name());
        let others: Vec<String> =
            others.map(|it| format!("{} ({} samples)", OneLine(&it.name), it.samples)).collect();
        let (name, list) = (OneLine(self.name()), others.join(", "));
        (!others.is_empty())
            .then(|| format!("only {name} is shown; --event selects another: {list}"))
    }
}
