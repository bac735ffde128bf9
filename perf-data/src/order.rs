//! Puts records from several CPUs' buffers back in time order.
//!
//! perf drains every buffer in turn and then marks the end of a round. No later record is older
//! than the newest one of the round before, so everything up to that time may go.

use std::collections::VecDeque;
use std::mem;

use crate::buffer::Raw;

#[derive(Default)]
pub struct Order {
    queue: VecDeque<(u64, Raw)>,
    /// How many at the front of the queue are in their final place.
    ready: usize,
    newest: u64,
    newest_of_last_round: u64,
}

impl Order {
    /// Queues a record. One without a time follows all that came before it.
    pub fn push(&mut self, time: Option<u64>, raw: Raw) {
        let time = time.unwrap_or(self.newest);
        self.newest = self.newest.max(time);
        self.queue.push_back((time, raw));
    }

    pub fn pop(&mut self) -> Option<(u64, Raw)> {
        self.ready = self.ready.checked_sub(1)?;
        self.queue.pop_front()
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }

    pub fn end_round(&mut self) {
        let limit = mem::replace(&mut self.newest_of_last_round, self.newest);
        self.release(0);
        self.ready = self.queue.partition_point(|&(time, _)| time <= limit);
    }

    /// Lets the oldest `count` records go, whatever may still come.
    pub fn release(&mut self, count: usize) {
        self.queue.make_contiguous().sort_by_key(|&(time, _)| time);
        self.ready = count;
    }
}
