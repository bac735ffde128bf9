//! A thread's samples. The format lists every one, so they are kept in a few bytes each.

use std::iter;

use prost::encoding::{decode_varint, encode_varint};
use serde::{Serialize, Serializer};

pub const NANOS_PER_MILLI: f64 = 1e6;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    pub time: u64,
    pub stack: u32,
    pub period: u64,
}

#[derive(Default)]
pub struct Samples {
    /// Three numbers for each: the time since the one before, the stack, and the bits in which the
    /// period differs from that one's.
    packed: Vec<u8>,
    last: Sample,
    /// The few that came after a newer one.
    late: Vec<Sample>,
    pub len: usize,
}

impl Samples {
    pub fn push(&mut self, sample: Sample) {
        self.len += 1;
        let Some(since) = sample.time.checked_sub(self.last.time) else {
            return self.late.push(sample);
        };
        for number in [since, sample.stack.into(), sample.period ^ self.last.period] {
            encode_varint(number, &mut self.packed);
        }
        self.last = sample;
    }

    /// Puts the late ones in order, as [`Self::iter`] needs.
    pub fn sort(&mut self) {
        self.late.sort_by_key(|sample| sample.time);
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = Sample> + Clone {
        let (mut packed, mut last) = (&self.packed[..], Sample::default());
        let timely = iter::from_fn(move || {
            let mut number = || decode_varint(&mut packed).ok();
            let (since, stack, bits) = (number()?, number()? as u32, number()?);
            last = Sample { time: last.time + since, stack, period: last.period ^ bits };
            Some(last)
        });
        let (mut timely, mut late) = (timely.peekable(), self.late.iter().copied().peekable());
        iter::from_fn(move || {
            let is_older = |late: &Sample| timely.peek().is_none_or(|next| late.time < next.time);
            late.next_if(is_older).or_else(|| timely.next())
        })
    }
}

/// Writes an iterator as a list, without collecting it.
pub struct List<I>(pub I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for List<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn samples_come_back_in_time_order(
            given in prop::collection::vec((prop_oneof![0..5u64, any::<u64>()], any::<(u32, u64)>()), 0..9),
        ) {
            let sample = |(time, (stack, period))| Sample { time, stack, period };
            let (mut given, mut samples) = (Vec::from_iter(given.into_iter().map(sample)), Samples::default());
            given.iter().for_each(|&sample| samples.push(sample));
            samples.sort();
            given.sort_by_key(|sample| sample.time);
            prop_assert_eq!(Vec::from_iter(samples.iter()), given);
        }
    }
}
