//! What it takes to compare two recordings: names that outlast a rebuild, and the size of chance.

use perf_regs_perf_data::event_name::{WAITING_TIME, WALL_TIME, counts_cpu_time};

use super::collect::Totals;
use crate::text::OneLine;
use crate::weight::Amount;
use crate::{Error, Weight};

/// What compilers add to the name of a function's copy or part.
const SUFFIXES: [&str; 8] =
    [" [clone ", ".isra.", ".constprop.", ".part.", ".cold", ".lto_priv.", ".llvm.", ".localalias"];

/// How often two runs of one program may show any change at all.
const FALSE_ALARMS: f64 = 0.01;
/// A machine's speed differs by about this share between runs, however long they are.
const DRIFT: f64 = 0.05;
/// A wait is measured and not sampled. It is given the noise of a sample every so many nanoseconds.
const LONGEST_SAMPLE: f64 = 1e7;

/// A function's name without what differs between builds: a compiler's suffix, or the address that
/// stands for the name in `[libfoo.so+0x1a40]`.
pub fn lasting_name(name: &str) -> String {
    if let Some((file, _)) = name.rsplit_once("+0x").filter(|_| name.starts_with('[')) {
        return format!("{file}]");
    }
    let is_end = |at: &usize, suffix: &str| {
        !suffix.ends_with(char::is_alphabetic)
            || !name[at + suffix.len()..].starts_with(char::is_alphanumeric)
    };
    let ends =
        SUFFIXES.iter().filter_map(|suffix| name.find(suffix).filter(|at| is_end(at, suffix)));
    name[..ends.min().unwrap_or(name.len())].into()
}

/// Fails unless both count the same thing.
pub fn check_events([old, new]: [&Totals; 2]) -> Result<(), Error> {
    let [a, b] = [old, new].map(|totals| &totals.event[..]);
    let is_same =
        without_modifiers(a) == without_modifiers(b) || counts_cpu_time(a) && counts_cpu_time(b);
    if is_same {
        Ok(())
    } else {
        Err(Error::OtherEvents(OneLine(a).to_string(), OneLine(b).to_string()))
    }
}

/// A tracepoint has a colon too, but a longer word after it.
fn without_modifiers(event: &str) -> &str {
    event.rsplit_once(':').filter(|(_, letters)| letters.len() <= 4).map_or(event, |(name, _)| name)
}

/// Tells a change from chance.
pub struct Noise {
    weight: Weight,
    /// How many standard deviations chance can reach in any of the things that are compared.
    deviations: f64,
    drift: f64,
    largest_step: f64,
}

impl Noise {
    /// For `count` comparisons. By Hoeffding's inequality, each passes z deviations by chance with
    /// a probability under 2 exp(-z² / 2).
    pub fn new(totals: &Totals, count: usize) -> Self {
        let has_waits = [WAITING_TIME, WALL_TIME].contains(&&totals.event[..]);
        Self {
            weight: totals.weight,
            deviations: (2.0 * (2.0 * count.max(1) as f64 / FALSE_ALARMS).ln()).sqrt(),
            drift: if totals.is_time() || totals.event.contains("cycles") { DRIFT } else { 0.0 },
            largest_step: if has_waits { LONGEST_SAMPLE } else { f64::INFINITY },
        }
    }

    /// Whether chance can explain the difference between the two.
    pub fn covers(&self, both: [Amount; 2]) -> bool {
        let [old, new] = both.map(|amount| amount.get(self.weight) as f64);
        let variance = |amount: Amount| {
            let sum = amount.get(self.weight) as f64;
            sum * self.largest_step.min(sum / amount.samples.max(1) as f64)
        };
        let deviation = both.into_iter().map(variance).sum::<f64>().sqrt();
        (new - old).abs() <= self.deviations * deviation + self.drift * old.min(new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_loses_only_what_a_build_has_added() {
        for (name, lasting) in [
            ("parse.constprop.0.isra.0", "parse"),
            ("parse.cold", "parse"),
            ("ns::parse [clone .cold]", "ns::parse"),
            ("main.coldStart", "main.coldStart"),
            ("[libc.so.6+0x1a40]", "[libc.so.6]"),
        ] {
            assert_eq!(lasting_name(name), lasting);
        }
    }
}
