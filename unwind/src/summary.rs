use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::Stop;
use crate::output::OneLine;
use crate::warning::Warning;

/// How many binaries are named for each cause.
const NAMED: usize = 5;

/// How the unwinding went. It prints as a report, with a remedy for each kind of trouble.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    whole: u64,
    /// The samples for each cause, by the binary to blame.
    stops: BTreeMap<Stop, BTreeMap<String, u64>>,
    warnings: BTreeSet<Warning>,
    lost: u64,
    damaged: u64,
}

impl Summary {
    /// The samples so far.
    pub fn samples(&self) -> u64 {
        self.whole + self.stops().map(|(_, count)| count).sum::<u64>()
    }

    /// Those whose stack reaches the task's outermost function.
    pub fn whole(&self) -> u64 {
        self.whole
    }

    /// The others, counted by cause.
    pub fn stops(&self) -> impl Iterator<Item = (Stop, u64)> {
        self.stops.iter().map(|(&stop, binaries)| (stop, binaries.values().sum()))
    }

    /// Counts a sample whose last frame is in `module`.
    pub(crate) fn count(&mut self, stop: Option<Stop>, module: &str) {
        let Some(stop) = stop else { return self.whole += 1 };
        let module = if stop.blames_binary() { module } else { "" };
        let binaries = self.stops.entry(stop).or_default();
        match binaries.get_mut(module) {
            Some(count) => *count += 1,
            None => _ = binaries.insert(module.into(), 1),
        }
    }

    pub(crate) fn warn(&mut self, warning: Warning) {
        self.warnings.insert(warning);
    }

    pub(crate) fn lose(&mut self, records: u64) {
        self.lost = self.lost.saturating_add(records);
    }

    pub(crate) fn skip(&mut self) {
        self.damaged += 1;
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for warning in &self.warnings {
            writeln!(f, "warning: {warning}")?;
        }
        if self.damaged > 0 {
            writeln!(f, "warning: damaged records skipped: {}", self.damaged)?;
        }
        if self.lost > 0 {
            let advice = "record with a larger buffer (-m 1024) or a lower rate (-F)";
            writeln!(f, "warning: records lost while recording: {}; {advice}", self.lost)?;
        }
        let samples = self.samples();
        if samples == 0 {
            return writeln!(f, "0 samples: record for longer, or more often (-F 4000)");
        }
        // Rounded down, so that 100% means all.
        let share = |count: u64| (count * 1000 / samples) as f64 / 10.0;
        writeln!(f, "{} of {samples} stacks whole ({:.1}%)", self.whole, share(self.whole))?;

        let mut stops: Vec<_> = self.stops().collect();
        stops.sort_by_key(|&(_, count)| Reverse(count));
        for (stop, count) in stops {
            writeln!(f, "{count:>8} ({:.1}%) {stop}; remedy: {}", share(count), stop.remedy())?;
            let mut binaries: Vec<_> = self.stops[&stop].iter().collect();
            binaries.sort_by_key(|&(_, count)| Reverse(count));
            for (name, count) in binaries.iter().take(NAMED).filter(|_| stop.blames_binary()) {
                writeln!(f, "{count:>16} in {}", OneLine(name))?;
            }
            if binaries.len() > NAMED {
                writeln!(f, "{:>16} and {} more binaries", "", binaries.len() - NAMED)?;
            }
        }
        Ok(())
    }
}
