//! A thread's waits, which the profiler draws as bars along its timeline.

use serde::Serialize;
use serde_json::{Value, json};

use super::samples::{List, NANOS_PER_MILLI, Sample, Samples};
use crate::schedule::{Span, State};

/// A marker with a start and an end.
const INTERVAL: u8 = 1;
const KIND: &str = "Wait";

/// Each is kept as a sample whose stack is its place in [`State::WAITS`].
#[derive(Default)]
pub struct Waits(Samples);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct MarkerTable<Names, Starts, Ends, Phases, Categories, Data> {
    length: usize,
    name: Names,
    start_time: Starts,
    end_time: Ends,
    phase: Phases,
    category: Categories,
    data: Data,
}

#[derive(Serialize)]
struct Payload {
    #[serde(rename = "type")]
    kind: &'static str,
}

impl Waits {
    /// They must come in order.
    pub fn push(&mut self, wait: &Span) {
        let stack = State::WAITS.iter().position(|&state| state == wait.state).unwrap_or(0) as u32;
        self.0.push(Sample { time: wait.start, stack, period: wait.end - wait.start });
    }

    pub fn first_time(&self) -> Option<u64> {
        self.0.iter().next().map(|wait| wait.time)
    }

    /// Times count from `zero`. The thread's strings must start with the names of [`State::WAITS`].
    pub fn table(&self, zero: u64, category: u8) -> impl Serialize {
        let waits = || self.0.iter();
        let time = move |time: u64| time.saturating_sub(zero) as f64 / NANOS_PER_MILLI;
        MarkerTable {
            length: self.0.len,
            name: List(waits().map(|wait| wait.stack)),
            start_time: List(waits().map(move |wait| time(wait.time))),
            end_time: List(waits().map(move |wait| time(wait.time + wait.period))),
            phase: List(waits().map(|_| INTERVAL)),
            category: List(waits().map(move |_| category)),
            data: List(waits().map(|_| Payload { kind: KIND })),
        }
    }
}

/// Where the profiler shows them.
pub fn schema() -> Value {
    json!({
        "name": KIND, "chartLabel": "{marker.name}", "fields": [],
        "display": ["marker-chart", "marker-table", "timeline-overview"],
    })
}
