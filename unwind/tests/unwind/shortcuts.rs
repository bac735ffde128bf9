//! What one sample teaches the unwinder must never change another's stack.
//!
//! Shortcuts are learnt from earlier frames, so a sample that is unwound alone takes the general
//! way.

use std::io::Cursor;

use perf_regs_unwind::{Format, Options, Stop, Unwinder};
use proptest::prelude::*;

use crate::builder::{Builder, PID, Sample};
use crate::{PAIRS, Unwound, WHOLE, fixtures, options, recording, returns, write};

const JSON: Format = Format::Json { registers: false };

fn only_at(nanoseconds: u128) -> Options {
    let time = format!("{}.{:09}", nanoseconds / 1_000_000_000, nanoseconds % 1_000_000_000);
    let mut options = options(&fixtures());
    options.filter.times = Some(format!("{time},{time}").parse().unwrap());
    options
}

/// The JSON of every sample, each from an unwinder of its own.
fn one_by_one(data: &[u8]) -> String {
    let mut unwinder = Unwinder::new(Cursor::new(data.to_vec()), options(&fixtures())).unwrap();
    let mut json = String::new();
    while let Some(trace) = unwinder.next_trace().unwrap() {
        json += &write(data, only_at(trace.time().unwrap().as_nanos()), JSON).unwrap();
    }
    json
}

#[test]
fn real_samples_unwind_together_as_they_do_alone() {
    for pair in PAIRS {
        let data = recording(pair);
        assert_eq!(write(&data, options(&fixtures()), JSON).unwrap(), one_by_one(&data), "{pair}");
    }
}

#[test]
fn an_address_means_something_else_after_a_new_mapping_and_in_another_process() {
    let mut b = Builder::new();
    // Where `middle` returns to, in `outer`.
    let replaced = [returns()[2], 1, 0];
    b.leaf().fork(200, 200).mmap(200, replaced, b"/opt/other").leaf_of(200, 200).leaf();
    b.mmap(PID, replaced, b"/opt/other").leaf();

    let whole = (format!("tiny;{WHOLE}"), None);
    let stopped = ("tiny;[other];middle;inner;leaf".to_string(), Some(Stop::BinaryNotFound));
    assert_eq!(Unwound::of(&b.bytes()).stacks, [whole.clone(), stopped.clone(), whole, stopped]);
}

#[test]
fn data_that_is_mapped_over_code_ends_its_shortcuts() {
    let mut b = Builder::new();
    b.leaf().mmap_data(PID, [1 << 40, 4096]).leaf().mmap_data(PID, [returns()[2], 1]).leaf();
    let whole = (format!("tiny;{WHOLE}"), None);
    let stopped = ("tiny;middle;inner;leaf".to_string(), Some(Stop::Unmapped));
    assert_eq!(Unwound::of(&b.bytes()).stacks, [whole.clone(), whole, stopped]);
}

/// What can be wrong with a dump. The index of a word wraps around.
#[derive(Clone, Debug)]
enum Flaw {
    Cut {
        bytes: usize,
    },
    Word {
        index: usize,
        value: u64,
    },
    /// A word gets one of the stack's return addresses.
    Return {
        index: usize,
        which: usize,
    },
    Register {
        index: usize,
        change: i64,
    },
}

impl Flaw {
    fn any() -> impl Strategy<Value = Self> {
        let words = 0..64usize;
        prop_oneof![
            (1..64usize).prop_map(|words| Self::Cut { bytes: 8 * words }),
            (words.clone(), prop_oneof![Just(0), any::<u64>()])
                .prop_map(|(index, value)| Self::Word { index, value }),
            (words, 0..4usize).prop_map(|(index, which)| Self::Return { index, which }),
            // bp and sp, after the ABI word
            (7..=8usize, -64..64i64).prop_map(|(index, change)| Self::Register { index, change }),
        ]
    }

    fn apply(&self, sample: &mut Sample, returns: &[u64]) {
        let mut set = |index: usize, value: u64| {
            let (words, _) = sample.stack.as_chunks_mut();
            words[index % words.len()] = value.to_le_bytes();
        };
        match *self {
            Self::Word { index, value } => set(index, value),
            Self::Return { index, which } => set(index, returns[which]),
            Self::Cut { bytes } => sample.stack.truncate(bytes),
            Self::Register { index, change } => {
                sample.registers[index] = sample.registers[index].wrapping_add_signed(change);
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn flawed_dumps_unwind_together_as_they_do_alone(
        samples in prop::collection::vec(prop::collection::vec(Flaw::any(), 1..4), 8),
    ) {
        let (mut b, returns) = (Builder::new(), returns());
        b.leaf();
        for flaws in samples {
            b.sample(|sample| flaws.iter().for_each(|flaw| flaw.apply(sample, &returns)));
        }
        let data = b.bytes();
        prop_assert_eq!(write(&data, options(&fixtures()), JSON).unwrap(), one_by_one(&data));
    }
}
