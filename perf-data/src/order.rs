//! Puts records from several CPUs' buffers back in time order.
//!
//! perf drains every buffer in turn and then marks the end of a round. No later record is older
//! than the newest one of the round before, so everything up to that time may go. Nothing may go
//! sooner, however large a round is: its last buffer can hold the `exec` that its first one needs.

use std::collections::VecDeque;
use std::{io, mem};

use crate::buffer::{Pool, Raw};
use crate::spill::Spill;

#[derive(Default)]
pub struct Order {
    /// Those that wait in memory. They came after all in `spill`.
    queue: VecDeque<(u64, Raw)>,
    spill: Spill,
    /// Records up to this time may go. While it is set, `queue` is sorted.
    limit: Option<u64>,
    newest: u64,
    newest_of_last_round: u64,
}

impl Order {
    /// Queues a record. One without a time follows all that came before it.
    pub fn push(&mut self, time: Option<u64>, raw: Raw) {
        let time = time.unwrap_or(self.newest);
        self.newest = self.newest.max(time);
        self.queue.push_back((time, raw));
        self.limit = None;
    }

    #[inline]
    pub fn pop(&mut self, pool: &mut Pool) -> io::Result<Option<(u64, Raw)>> {
        let Some(limit) = self.limit else { return Ok(None) };
        let in_memory = self.queue.front().map_or(limit, |&(time, _)| time.min(limit));
        if self.spill.oldest().is_some_and(|time| time <= in_memory) {
            return self.spill.pop(pool);
        }
        Ok(self.queue.pop_front_if(|&mut (time, _)| time <= limit))
    }

    /// How many wait in memory.
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    pub fn end_round(&mut self) {
        let limit = mem::replace(&mut self.newest_of_last_round, self.newest);
        self.release(limit);
        self.spill.close_file();
    }

    /// No more records come.
    pub fn finish(&mut self) {
        self.release(u64::MAX);
    }

    /// Frees the memory of all that wait.
    pub fn make_room(&mut self, pool: &mut Pool) -> io::Result<()> {
        // Records without times are in their order already.
        if self.newest == 0 && self.spill.oldest().is_none() {
            self.release(0);
            return Ok(());
        }
        self.sort();
        self.spill.add(self.queue.drain(..), pool)
    }

    fn release(&mut self, limit: u64) {
        self.sort();
        self.limit = Some(limit);
    }

    fn sort(&mut self) {
        self.queue.make_contiguous().sort_by_key(|&(time, _)| time);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A record's time past the newest of the round before the last, its size, and whether memory
    /// is full after it.
    fn round() -> impl Strategy<Value = Vec<(u64, usize, bool)>> {
        let size = prop_oneof![8 => 0..20usize, 1 => 65_500..65_528usize];
        prop::collection::vec((1..9u64, size, prop::bool::weighted(0.2)), 0..12)
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn records_come_as_a_stable_sort_gives_them(rounds in prop::collection::vec(round(), 1..5)) {
            let (mut order, mut pool) = (Order::default(), Pool::default());
            let (mut given, mut taken) = (Vec::new(), Vec::new());
            let mut take = |order: &mut Order, pool: &mut Pool| {
                while let Some((time, raw)) = order.pop(pool).unwrap() {
                    taken.push((time, raw.kind, pool.body(raw).to_vec()));
                    pool.release(raw);
                }
            };
            let (mut floor, mut last, mut newest) = (0, 0, 0);
            for round in rounds {
                for (later, size, is_full) in round {
                    let (time, number) = (floor + later, given.len() as u32);
                    let body = vec![number as u8; size];
                    order.push(Some(time), pool.copy(number, 0, &body));
                    given.push((time, number, body));
                    newest = time.max(newest);
                    if is_full {
                        order.make_room(&mut pool).unwrap();
                        prop_assert_eq!(pool.held(), 0);
                    }
                    take(&mut order, &mut pool);
                }
                order.end_round();
                (floor, last) = (last, newest);
                take(&mut order, &mut pool);
            }
            order.finish();
            take(&mut order, &mut pool);
            given.sort_by_key(|&(time, ..)| time);
            prop_assert!(taken == given);
        }
    }
}
