//! What a report says of its recording as a whole.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use crate::profile::collect::Totals;
use crate::profile::filter::Seconds;
use crate::schedule::{Split, State};
use crate::text::OneLine;
use crate::{Summary, Weight};

#[derive(Debug, Serialize)]
pub struct Header {
    command: String,
    event: String,
    samples: u64,
    weight: Weight,
    pub unit: &'static str,
    /// The sum of all weights, of which the shares are.
    pub total: u64,
    first_time_ns: Option<u64>,
    last_time_ns: Option<u64>,
    #[serde(flatten)]
    split: Option<Split>,
    lost_records: u64,
    throttles: u64,
    /// The samples but those that cannot have one, such as idle's.
    user_stacks: u64,
    whole_stacks: u64,
    whole_percent: f64,
}

impl Header {
    pub fn new(totals: &Totals, summary: &Summary) -> Self {
        Self {
            command: totals.command.clone(),
            event: totals.event.clone(),
            samples: totals.amount.samples,
            weight: totals.weight,
            unit: totals.unit(),
            total: totals.amount.get(totals.weight),
            first_time_ns: totals.times.map(|(first, _)| first),
            last_time_ns: totals.times.map(|(_, last)| last),
            split: summary.split,
            lost_records: summary.lost(),
            throttles: summary.throttles(),
            user_stacks: summary.user_stacks(),
            whole_stacks: summary.whole(),
            whole_percent: summary.whole_percent(),
        }
    }
}

impl Display for Header {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "Command:  {}", OneLine(&self.command))?;
        writeln!(f, "Event:    {}", OneLine(&self.event))?;
        write!(f, "Samples:  {}", self.samples)?;
        if self.weight == Weight::Period {
            write!(f, ", weighed by period ({} {})", self.total, self.unit)?;
        }
        writeln!(f)?;
        if let (Some(first), Some(last)) = (self.first_time_ns, self.last_time_ns) {
            let seconds = (last - first) as f64 / 1e9;
            writeln!(f, "Time:     {seconds:.3} s, from {} to {}", Seconds(first), Seconds(last))?;
        }
        if let Some(Split { on_cpu_ns, blocked_ns, preempted_ns, other_off_cpu_ns }) = self.split {
            let mut parts = vec![
                (on_cpu_ns, State::Running),
                (blocked_ns, State::Blocked),
                (preempted_ns, State::Preempted),
            ];
            parts.extend(Some((other_off_cpu_ns, State::Off)).filter(|part| part.0 > 0));
            let all = parts.iter().map(|part| part.0 as f64).sum::<f64>().max(1.0);
            let text = |&(time, state): &(u64, State)| {
                format!(
                    "{:.3} s {} ({:.1}%)",
                    time as f64 / 1e9,
                    state.name(),
                    100.0 * time as f64 / all
                )
            };
            writeln!(f, "Threads:  {}", Vec::from_iter(parts.iter().map(text)).join(", "))?;
        }
        writeln!(f, "Lost:     {} records", self.lost_records)?;
        if self.throttles > 0 {
            writeln!(f, "Throttled: {} times, so samples are missing", self.throttles)?;
        }
        match self.user_stacks {
            0 => writeln!(f, "Whole:    no sample has a user stack"),
            _ => writeln!(f, "Whole:    {:.1}% of the stacks", self.whole_percent),
        }
    }
}
