//! Distinct stacks and their weights, in little memory.
//!
//! A recursive program has about as many distinct stacks as samples. A stack is a list of small
//! numbers, so each is packed into as few bytes as it needs, in a code that sorts as the numbers
//! do.

use std::iter;
use std::ops::Range;

use foldhash::HashMap;

use crate::weight::Amount;

/// A first byte from here on starts a number of two bytes.
const TWO_BYTES: u8 = 0x80;
/// This one comes before a number of four.
const FIVE_BYTES: u8 = 0xff;
/// The first number that does not fit two bytes.
const LARGE: u32 = ((FIVE_BYTES - TWO_BYTES) as u32) << 8;

#[inline]
pub fn pack(number: u32, stack: &mut Vec<u8>) {
    let bytes = number.to_be_bytes();
    if number < TWO_BYTES.into() {
        stack.push(bytes[3]);
    } else if number < LARGE {
        stack.extend([TWO_BYTES + bytes[2], bytes[3]]);
    } else {
        stack.push(FIVE_BYTES);
        stack.extend(bytes);
    }
}

/// The first number of a packed stack, and the rest of it.
#[inline]
pub fn split_first(stack: &[u8]) -> Option<(u32, &[u8])> {
    Some(match *stack {
        [FIVE_BYTES, a, b, c, d, ref rest @ ..] => (u32::from_be_bytes([a, b, c, d]), rest),
        [a @ (TWO_BYTES..), b, ref rest @ ..] => {
            (u32::from_be_bytes([0, 0, a - TWO_BYTES, b]), rest)
        }
        [a, ref rest @ ..] => (a.into(), rest),
        [] => return None,
    })
}

pub fn unpack(mut stack: &[u8]) -> impl Iterator<Item = u32> {
    iter::from_fn(move || {
        let number;
        (number, stack) = split_first(stack)?;
        Some(number)
    })
}

#[derive(Default)]
pub struct Stacks {
    amounts: HashMap<Box<[u8]>, Amount>,
    next: Vec<u8>,
}

impl Stacks {
    /// Adds a number to the next stack.
    #[inline]
    pub fn push(&mut self, number: u32) {
        pack(number, &mut self.next);
    }

    /// Counts that stack, and starts another.
    pub fn add(&mut self, amount: Amount) {
        match self.amounts.get_mut(&self.next[..]) {
            Some(total) => *total += amount,
            None => _ = self.amounts.insert(self.next[..].into(), amount),
        }
        self.next.clear();
    }

    /// In no order.
    pub fn into_vec(self) -> Vec<(Box<[u8]>, Amount)> {
        self.amounts.into_iter().collect()
    }
}

/// The stacks that start with the same `len` bytes. In a sorted list they lie together, so the list
/// is a tree without any more memory.
#[derive(Clone)]
pub struct Node {
    pub stacks: Range<usize>,
    pub len: usize,
}

impl Node {
    pub fn root<T>(sorted: &[(Box<[u8]>, T)]) -> Self {
        Self { stacks: 0..sorted.len(), len: 0 }
    }

    /// Each number that can come next, with the stacks in which it does. The highest is first.
    pub fn children<T>(&self, sorted: &[(Box<[u8]>, T)]) -> impl Iterator<Item = (u32, Self)> {
        let (Range { start: first, mut end }, shared) = (self.stacks.clone(), self.len);
        iter::from_fn(move || {
            let last = &sorted[first..end].last()?.0;
            let (number, rest) = split_first(&last[shared..])?;
            let len = last.len() - rest.len();
            let start =
                first + sorted[first..end].partition_point(|it| it.0[shared..] < last[shared..len]);
            Some((number, Self { stacks: start..std::mem::replace(&mut end, start), len }))
        })
    }
}

/// Sums of neighbouring amounts.
pub struct RunningSums(Vec<Amount>);

impl RunningSums {
    pub fn new(amounts: impl Iterator<Item = Amount>) -> Self {
        let sums = amounts.scan(Amount::default(), |sum, amount| {
            *sum += amount;
            Some(*sum)
        });
        Self(iter::once(Amount::default()).chain(sums).collect())
    }

    pub fn of(&self, node: &Node) -> Amount {
        self.0[node.stacks.end] - self.0[node.stacks.start]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn stack() -> impl Strategy<Value = Vec<u32>> {
        let number = prop_oneof![126..130u32, 254..258u32, LARGE - 2..LARGE + 2, any::<u32>()];
        prop::collection::vec(number, 0..4)
    }

    proptest! {
        #[test]
        fn packed_stacks_come_back_and_sort_as_their_numbers_do(a in stack(), b in stack()) {
            let packed = |stack: &[u32]| {
                let mut bytes = Vec::new();
                stack.iter().for_each(|&number| pack(number, &mut bytes));
                bytes
            };
            prop_assert!(unpack(&packed(&a)).eq(a.iter().copied()));
            prop_assert_eq!(packed(&a).cmp(&packed(&b)), a.cmp(&b));
        }
    }
}
