//! Filters on samples, spelled as perf spells them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::str::FromStr;

use crate::Error;
use crate::text::OneLine;
use crate::trace::Stamp;

/// The kernel keeps this many bytes of a thread's name.
const COMM_LEN: usize = 15;
const NANOS: u64 = 1_000_000_000;
/// How many values of each kind an error lists.
const LISTED: usize = 40;
const NO_IDS: &str = "record with PERF_SAMPLE_TID, as perf does";

/// Which samples to keep. A sample must pass every part that is set.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Filter {
    /// Process ids.
    pub pids: Option<Numbers>,
    /// Thread ids.
    pub tids: Option<Numbers>,
    /// Names of threads at the time of the sample, in any letter case. Empty means all.
    pub comms: Vec<String>,
    /// CPU numbers.
    pub cpus: Option<Numbers>,
    /// Times on the recording's clock.
    pub times: Option<Times>,
}

/// A set of numbers, parsed from a list such as `1,4-6`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Numbers(Vec<RangeInclusive<u32>>);

impl FromStr for Numbers {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
            (!range.is_empty()).then_some(range)
        };
        let items = text.split(',').filter(|item| !item.trim().is_empty());
        let ranges: Option<Vec<_>> = items.map(range).collect();
        let expected = "a list of numbers, such as 1,4-6";
        let ranges = ranges.filter(|ranges| !ranges.is_empty());
        ranges.map(Self).ok_or_else(|| Error::BadFilter { text: text.into(), expected })
    }
}

/// Spans of time, parsed from `FROM,TO` in seconds. Either end may be left out, and spaces part
/// several spans. Parts of the whole are `0%-10%,30%-40%`, or `10%/2` for the second tenth.
#[derive(Clone, Debug, PartialEq)]
pub struct Times(Spans);

#[derive(Clone, Debug, PartialEq)]
enum Spans {
    Nanoseconds(Vec<RangeInclusive<u64>>),
    Percent(Vec<(f64, f64)>),
}

impl FromStr for Times {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let spans = if text.contains('%') {
            text.split(',').map(percent_span).collect::<Option<_>>().map(Spans::Percent)
        } else if text.matches(',').count() <= 1 {
            span(text).map(|only| Spans::Nanoseconds(vec![only]))
        } else {
            text.split_whitespace().map(span).collect::<Option<_>>().map(Spans::Nanoseconds)
        };
        let expected =
            "a span of time: FROM,TO in seconds with FROM first, or a part such as 0%-10%";
        spans.map(Self).ok_or_else(|| Error::BadFilter { text: text.into(), expected })
    }
}

fn span(text: &str) -> Option<RangeInclusive<u64>> {
    let (from, to) = text.split_once(',')?;
    let end = |text: &str, open| if text.is_empty() { Some(open) } else { nanoseconds(text) };
    Some(end(from.trim(), 0)?..=end(to.trim(), u64::MAX)?).filter(|span| !span.is_empty())
}

/// A float would lose the last digits of a long uptime.
fn nanoseconds(text: &str) -> Option<u64> {
    let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits = format!("{seconds}{fraction:0<9}");
    (fraction.len() <= 9 && text != ".").then(|| digits.parse().ok())?
}

fn percent_span(text: &str) -> Option<(f64, f64)> {
    let percent = |text: &str| text.trim().strip_suffix('%')?.trim().parse::<f64>().ok();
    let (from, to) = match text.split_once('-') {
        Some((from, to)) => (percent(from)?, percent(to)?),
        None => {
            let (size, nth) = text.split_once('/').unwrap_or((text, "1"));
            let (size, nth) = (percent(size)?, f64::from(nth.trim().parse::<u32>().ok()?));
            (size * (nth - 1.0), size * nth)
        }
    };
    (0.0 <= from && from < to && to <= 100.0).then_some((from, to))
}

impl Times {
    /// `whole` has the times of the recording's first and last sample.
    fn contain(&self, time: u64, whole: Option<(u64, u64)>) -> Result<bool, Error> {
        match &self.0 {
            Spans::Nanoseconds(spans) => Ok(spans.iter().any(|span| span.contains(&time))),
            Spans::Percent(spans) => {
                let (first, last) = whole.ok_or(Error::NoLength)?;
                let at = 100.0 * time.saturating_sub(first) as f64 / (last - first).max(1) as f64;
                Ok(spans.iter().any(|&(from, to)| from <= at && (at < to || to == 100.0)))
            }
        }
    }

    /// How many of the nanoseconds in `time` it contains.
    fn overlap(&self, time: Range<u64>, whole: Option<(u64, u64)>) -> Result<u64, Error> {
        let mut spans: Vec<(u64, u64)> = match &self.0 {
            Spans::Nanoseconds(spans) => spans.iter().map(|it| (*it.start(), *it.end())).collect(),
            Spans::Percent(spans) => {
                let (first, last) = whole.ok_or(Error::NoLength)?;
                let at = |percent: f64| {
                    first.saturating_add(((last - first) as f64 * percent / 100.0) as u64)
                };
                spans.iter().map(|&(from, to)| (at(from), at(to))).collect()
            }
        };
        spans.sort_unstable();
        let (mut reached, mut sum) = (time.start, 0);
        for (from, to) in spans {
            sum += to.min(time.end).saturating_sub(from.max(reached));
            reached = reached.max(to);
        }
        Ok(sum)
    }
}

impl Filter {
    pub(crate) fn passes(
        &self,
        sample: Stamp,
        comm: &str,
        whole: Option<(u64, u64)>,
    ) -> Result<bool, Error> {
        let is_in_time = match (&self.times, sample.time) {
            (Some(times), Some(time)) => times.contain(time, whole)?,
            (times, _) => times.is_none(),
        };
        Ok(is_in_time && self.passes_at_any_time(sample, comm))
    }

    /// The nanoseconds that pass of a thread's `time`.
    pub(crate) fn share_of(
        &self,
        time: Range<u64>,
        thread: Stamp,
        comm: &str,
        whole: Option<(u64, u64)>,
    ) -> Result<u64, Error> {
        match &self.times {
            _ if !self.passes_at_any_time(thread, comm) => Ok(0),
            Some(times) => times.overlap(time, whole),
            None => Ok(time.end - time.start),
        }
    }

    pub(crate) fn passes_at_any_time(&self, sample: Stamp, comm: &str) -> bool {
        let has = |set: &Option<Numbers>, number: Option<u32>| {
            set.as_ref().is_none_or(|Numbers(ranges)| {
                number.is_some_and(|number| ranges.iter().any(|range| range.contains(&number)))
            })
        };
        let is_named = |wanted: &String| {
            let wanted = wanted.trim().as_bytes();
            let kept = &wanted[..wanted.len().min(COMM_LEN)];
            [wanted, kept].iter().any(|name| name.eq_ignore_ascii_case(comm.trim().as_bytes()))
        };
        has(&self.pids, sample.pid)
            && has(&self.tids, sample.tid)
            && has(&self.cpus, sample.cpu)
            && (self.comms.is_empty() || self.comms.iter().any(is_named))
    }
}

/// What the samples that did not pass had, to tell the user if none does.
#[derive(Default)]
pub struct Rejected {
    pids: BTreeMap<u32, String>,
    tids: BTreeMap<u32, String>,
    comms: BTreeSet<String>,
    cpus: BTreeSet<u32>,
    times: Option<(u64, u64)>,
}

impl Rejected {
    pub fn add(&mut self, sample: Stamp, comm: &str) {
        let is_leader = sample.pid == sample.tid;
        for (ids, id, renames) in
            [(&mut self.pids, sample.pid, is_leader), (&mut self.tids, sample.tid, true)]
        {
            let Some(id) = id else { continue };
            if ids.get(&id).is_none_or(|name| renames && name != comm) {
                ids.insert(id, comm.into());
            }
        }
        if !self.comms.contains(comm) {
            self.comms.insert(comm.into());
        }
        self.cpus.extend(sample.cpu);
        if let Some(time) = sample.time {
            let (first, last) = self.times.unwrap_or((time, time));
            self.times = Some((first.min(time), last.max(time)));
        }
    }

    /// The error for `filter`, unless there were no samples at all.
    pub fn error(&self, filter: &Filter) -> Option<Error> {
        let named = |(id, comm): (&u32, &String)| format!("{id} ({})", OneLine(comm));
        let times = self.times.map(|(first, last)| format!("{},{}", Seconds(first), Seconds(last)));
        let comms = self.comms.iter().map(|comm| OneLine(comm));
        let parts = [
            (filter.pids.is_some(), "--pid", list(self.pids.iter().map(named), NO_IDS)),
            (filter.tids.is_some(), "--tid", list(self.tids.iter().map(named), NO_IDS)),
            (!filter.comms.is_empty(), "--comm", list(comms, "")),
            (filter.cpus.is_some(), "--cpu", list(self.cpus.iter(), "record with --sample-cpu")),
            (filter.times.is_some(), "--time", list(times.iter(), "record with --timestamp")),
        ];
        let used = parts.into_iter().filter(|&(is_used, ..)| is_used);
        let lines: String = used.map(|(_, flag, values)| format!("\n  {flag} {values}")).collect();
        (!self.comms.is_empty()).then(|| Error::NoMatch(format!("the samples have:{lines}")))
    }
}

fn list(values: impl ExactSizeIterator<Item: fmt::Display>, advice: &str) -> String {
    let count = values.len();
    let shown: Vec<String> = values.take(LISTED).map(|value| value.to_string()).collect();
    match count {
        0 => format!("is not in the samples; {advice}"),
        1..=LISTED => shown.join(", "),
        _ => format!("{}, and {} more", shown.join(", "), count - LISTED),
    }
}

/// Prints nanoseconds as `--time` takes them.
pub struct Seconds(pub u64);

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:09}", self.0 / NANOS, self.0 % NANOS)
    }
}
