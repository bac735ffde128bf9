//! How many stacks are whole, why the others stopped, and what to do about it.

mod advice;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::mem::discriminant;

use perf_regs_perf_data::{Damage, Losses};

pub use self::advice::Circumstances;
use crate::schedule::Split;
use crate::text::OneLine;
use crate::warning::Warning;
use crate::weight::Amount;
use crate::{Method, Stop, Weight};

/// For a stop that lost records would explain, if there were any.
const IF_RECORDS_WERE_LOST: &str = "records were lost; record with a larger buffer (-m 1024)";

/// How many binaries are named for each cause.
const NAMED: usize = 5;

/// How the unwinding went. It prints as a report, with a remedy for each kind of trouble.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    counts: Counts,
    warnings: BTreeSet<Warning>,
    /// What was chosen for the user.
    notes: Vec<String>,
    /// How the shares are weighed, if the samples were added up.
    pub(crate) weight: Option<Weight>,
    pub(crate) losses: Losses,
    /// How the threads spent their time, if the recording has context switches.
    pub(crate) split: Option<Split>,
}

#[derive(Clone, Debug, Default)]
struct Counts {
    whole: Amount,
    /// Those that have a user stack, or might have had one recorded.
    user_stacks: Amount,
    /// The other samples.
    kernel_only: u64,
    /// The samples for each cause and remedy, by the binary to blame.
    stops: BTreeMap<(Stop, &'static str), BTreeMap<String, Amount>>,
    methods: BTreeMap<Method, u64>,
    /// Binaries that stop no stack, since its addresses were recorded, but leave frames nameless.
    not_found: BTreeSet<String>,
}

impl Summary {
    /// The samples so far.
    pub fn samples(&self) -> u64 {
        self.user_stacks() + self.counts.kernel_only
    }

    /// Those that are not of a task without a user stack, such as idle or a kernel thread.
    pub fn user_stacks(&self) -> u64 {
        self.counts.user_stacks.samples
    }

    /// Those whose stack reaches the task's outermost function.
    pub fn whole(&self) -> u64 {
        self.counts.whole.samples
    }

    /// The share of the user stacks that are whole. If the samples were added up, it is weighed as
    /// they were.
    pub fn whole_percent(&self) -> f64 {
        self.percent(self.counts.whole)
    }

    /// The samples that are not whole, counted by cause.
    pub fn stops(&self) -> impl Iterator<Item = (Stop, u64)> {
        let kernel_only = Some((Stop::NoRegisters, self.counts.kernel_only));
        let mut totals = BTreeMap::from_iter(kernel_only.filter(|&(_, count)| count > 0));
        for (&(stop, _), binaries) in &self.counts.stops {
            *totals.entry(stop).or_default() += total(binaries).samples;
        }
        totals.into_iter()
    }

    /// How often the kernel paused an event because it took samples too fast.
    pub fn throttles(&self) -> u64 {
        self.losses.throttles
    }

    /// The records that were lost while recording, of all events.
    pub fn lost(&self) -> u64 {
        self.losses.lost()
    }

    pub(crate) fn count_whole(&mut self, amount: Amount) {
        self.counts.user_stacks += amount;
        self.counts.whole += amount;
    }

    pub(crate) fn count_kernel_only(&mut self) {
        self.counts.kernel_only += 1;
    }

    /// Counts a sample whose last frame is in `module`.
    pub(crate) fn count_stop(
        &mut self,
        stop: Stop,
        remedy: &'static str,
        module: &str,
        amount: Amount,
    ) {
        self.counts.user_stacks += amount;
        let module = if stop.blames_binary() { module } else { "" };
        let binaries = self.counts.stops.entry((stop, remedy)).or_default();
        match binaries.get_mut(module) {
            Some(sum) => *sum += amount,
            None => _ = binaries.insert(module.into(), amount),
        }
    }

    pub(crate) fn count_method(&mut self, method: Method) {
        *self.counts.methods.entry(method).or_default() += 1;
    }

    pub(crate) fn miss(&mut self, module: &str) {
        if !self.counts.not_found.contains(module) {
            self.counts.not_found.insert(module.into());
        }
    }

    /// Forgets the samples so far.
    pub(crate) fn restart(&mut self) {
        self.counts = Counts::default();
    }

    pub(crate) fn warn(&mut self, warning: Warning) {
        self.warnings.insert(warning);
    }

    pub(crate) fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Says which binaries have functions without names.
    pub(crate) fn note_stripped(&mut self, names: BTreeSet<&str>) {
        let mut list: Vec<_> = names.iter().take(NAMED).map(|it| OneLine(it).to_string()).collect();
        list.extend((names.len() > NAMED).then(|| format!("and {} more", names.len() - NAMED)));
        if !list.is_empty() {
            self.note(format!(
                "some functions have no names in {}; pass --sysroot with the build folder or the debug \
                 files, or set DEBUGINFOD_URLS",
                list.join(", ")
            ));
        }
    }

    fn write_warnings(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.losses.is_unfinished {
            writeln!(
                f,
                "warning: the file is cut short, or its recorder was killed: build ids and event \
                 names may be missing"
            )?;
        }
        if let Some(damage) = self.losses.damage {
            f.write_str(match damage {
                Damage::CutShort => {
                    "warning: the records are cut short; every complete one was used\n"
                }
                Damage::BadSize => {
                    "warning: a record has a damaged size; only those before it were used\n"
                }
                Damage::BadCompression => {
                    "warning: compressed data is damaged; only the records before it were used\n"
                }
            })?;
        }
        let warnings: Vec<_> = self.warnings.iter().collect();
        for alike in warnings.chunk_by(|&a, &b| discriminant(a) == discriminant(b)) {
            for warning in alike.iter().take(NAMED) {
                writeln!(f, "warning: {warning}")?;
            }
            if alike.len() > NAMED {
                writeln!(f, "warning: and the same for {} more files", alike.len() - NAMED)?;
            }
        }
        if self.losses.skipped > 0 {
            writeln!(f, "warning: damaged records skipped: {}", self.losses.skipped)?;
        }
        if self.lost() > 0 {
            let advice = "record with a larger buffer (-m 1024) or a lower rate (-F)";
            writeln!(f, "warning: records lost while recording: {}; {advice}", self.lost())?;
        }
        if self.throttles() > 0 {
            writeln!(
                f,
                "warning: the kernel throttled sampling {} times, so totals are too small; record at \
                 a lower rate (-F, -c), or raise the sysctl kernel.perf_event_max_sample_rate",
                self.throttles()
            )?;
        }
        let not_found = &self.counts.not_found;
        if !not_found.is_empty() {
            let advice = Stop::BinaryNotFound.remedy();
            writeln!(f, "warning: frames have no names where a binary was not found; {advice}")?;
            for name in not_found.iter().take(NAMED) {
                writeln!(f, "{:>16} {}", "", OneLine(name))?;
            }
            write_rest(f, not_found.len())?;
        }
        Ok(())
    }

    fn write_stops(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut stops: Vec<_> = self.counts.stops.iter().collect();
        stops.sort_by_key(|&(_, binaries)| Reverse(self.weigh(total(binaries))));
        for (&(stop, remedy), binaries) in stops {
            let may_be_loss = matches!(stop, Stop::Unmapped | Stop::ChainMissing);
            let remedy = if may_be_loss && self.lost() > 0 { IF_RECORDS_WERE_LOST } else { remedy };
            let (count, percent) = (total(binaries).samples, self.percent(total(binaries)));
            writeln!(f, "{count:>8} ({percent:.1}%) {stop}; remedy: {remedy}")?;
            let mut binaries: Vec<_> = binaries.iter().collect();
            binaries.sort_by_key(|&(_, &amount)| Reverse(self.weigh(amount)));
            for (name, Amount { samples: count, .. }) in
                binaries.iter().take(NAMED).filter(|_| stop.blames_binary())
            {
                writeln!(f, "{count:>16} in {}", OneLine(name))?;
            }
            write_rest(f, binaries.len())?;
        }
        Ok(())
    }

    fn weigh(&self, amount: Amount) -> u64 {
        amount.get(self.weight.unwrap_or(Weight::Samples))
    }

    /// Of the user stacks, rounded down to a tenth so that 100% means all.
    fn percent(&self, amount: Amount) -> f64 {
        let [part, all] = [amount, self.counts.user_stacks].map(|it| u128::from(self.weigh(it)));
        (part * 1000 / all.max(1)) as f64 / 10.0
    }
}

fn total(binaries: &BTreeMap<String, Amount>) -> Amount {
    let mut sum = Amount::default();
    binaries.values().for_each(|&amount| sum += amount);
    sum
}

fn write_rest(f: &mut fmt::Formatter<'_>, binaries: usize) -> fmt::Result {
    if binaries > NAMED {
        writeln!(f, "{:>16} and {} more binaries", "", binaries - NAMED)?;
    }
    Ok(())
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_warnings(f)?;
        for note in &self.notes {
            writeln!(f, "note: {note}")?;
        }
        let methods = &self.counts.methods;
        if methods.keys().any(|&method| method != Method::StackDump) {
            let each: Vec<_> = methods.iter().map(|(it, count)| format!("{it} {count}")).collect();
            writeln!(f, "note: user stacks by method: {}", each.join(", "))?;
        }
        let (samples, whole) = (self.samples(), self.whole());
        let Losses { is_unfinished, damage, skipped, .. } = self.losses;
        if samples == 0
            && (is_unfinished || damage.is_some() || skipped > 0 || !self.warnings.is_empty())
        {
            return writeln!(f, "0 samples");
        } else if samples == 0 {
            return writeln!(f, "0 samples: record for longer, or more often (-F 4000)");
        }
        let (stacks, others) = (self.user_stacks(), self.counts.kernel_only);
        if stacks == 0 {
            return writeln!(
                f,
                "{samples} samples, all of idle or of other tasks without a user stack"
            );
        } else if others > 0 {
            writeln!(
                f,
                "note: {others} samples are of idle or of other tasks without a user stack"
            )?;
        }
        let how = if self.weight == Some(Weight::Period) { " by period" } else { "" };
        writeln!(f, "{whole} of {stacks} stacks whole ({:.1}%{how})", self.whole_percent())?;
        self.write_stops(f)
    }
}
