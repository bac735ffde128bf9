//! Samples that carry counter values, as those of a group's leader do (`-e '{a,b}:S'`).
//!
//! As in perf, such a sample stands for one sample of each counter that has moved since its last
//! one, with the difference as its period.

use foldhash::HashMap;
use perf_regs_uapi::sample::Sample;

use crate::event::{Event, Events};

/// `PERF_FORMAT_*`.
const FORMAT_TIMES: u64 = 1 << 0 | 1 << 1;
const FORMAT_ID: u64 = 1 << 2;
const FORMAT_GROUP: u64 = 1 << 3;
const FORMAT_LOST: u64 = 1 << 4;

/// One event's part in a sample.
#[derive(Clone, Copy)]
pub struct Share {
    /// An index into [`Events::all`].
    pub event: usize,
    /// How many events the sample stands for.
    pub period: Option<u64>,
}

/// The last value of each counter, by its id. An inherited counter has a value for each thread.
#[derive(Default)]
pub struct Counters(HashMap<(u64, Option<u32>), u64>);

impl Counters {
    /// `None` if the sample does not say whose values it has, or has none.
    pub fn split(
        &mut self,
        sample: &Sample,
        leader: &Event,
        events: &Events,
    ) -> Option<Vec<Share>> {
        let format = leader.layout.read_format;
        let words: Vec<u64> = sample.read.filter(|_| format & FORMAT_ID != 0)?.iter().collect();
        let times = (format & FORMAT_TIMES).count_ones() as usize;
        let ids_and_values: Vec<(u64, u64)> = if format & FORMAT_GROUP != 0 {
            let each = if format & FORMAT_LOST != 0 { 3 } else { 2 };
            words[times..].chunks_exact(each).map(|member| (member[1], member[0])).collect()
        } else {
            vec![(words[1 + times], words[0])]
        };

        let thread = sample.tid.filter(|_| leader.is_inherited);
        let share = |(id, value): (u64, u64)| {
            let event = events.with_id(id)?;
            let last = self.0.insert((id, thread), value).unwrap_or(0);
            // A counter that went back belongs to a new thread with an old one's id.
            let period = value.checked_sub(last).unwrap_or(value);
            (period != 0).then_some(Share { event, period: Some(period) })
        };
        Some(ids_and_values.into_iter().filter_map(share).collect())
    }
}
