//! Random damage to recordings and binaries, from a fixed seed. Overflow checks are on, so wrong
//! arithmetic panics too. `PROPTEST_CASES` sets the number of tries.

use perf_regs_unwind::{Error, Format};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::builder::Builder;
use crate::{PAIRS, Unwound, fixtures, options, program, recording, write};

/// Bytes to overwrite: noise, or the extremes that sizes and offsets go wrong at.
fn damage() -> impl Strategy<Value = Vec<(Index, Vec<u8>)>> {
    let noise = prop::collection::vec(any::<u8>(), 1..8);
    let extreme =
        (select(&[0, 0x7f, 0x80, 0xff][..]), 1..=8usize).prop_map(|(byte, n)| vec![byte; n]);
    prop::collection::vec((any::<Index>(), prop_oneof![noise, extreme]), 1..24)
}

fn damaged(mut bytes: Vec<u8>, damage: &[(Index, Vec<u8>)]) -> Vec<u8> {
    for (place, new) in damage {
        let at = place.index(bytes.len());
        bytes[at..].iter_mut().zip(new).for_each(|(old, new)| *old = *new);
    }
    bytes
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_recording_gives_valid_json_or_an_error(pair in 0..=PAIRS.len(), damage in damage()) {
        let pipe = || Builder::new().machine("x86_64").fork(7, 7).leaf().end_round().exit(7).leaf().bytes();
        let data = damaged(PAIRS.get(pair).map_or_else(pipe, |pair| recording(pair)), &damage);
        match write(&data, options(&fixtures()), Format::Json { registers: true }) {
            Ok(lines) => for line in lines.lines() {
                let sample: serde_json::Value = serde_json::from_str(line).unwrap();
                prop_assert!(sample["frames"][0].is_object());
            },
            Err(error) => prop_assert!(!matches!(error, Error::Read(_) | Error::Write(_))),
        }
    }

    #[test]
    fn a_damaged_binary_loses_no_sample(pair in select(&PAIRS[..]), damage in damage()) {
        let root = tempfile::tempdir().unwrap();
        std::fs::write(root.path().join(pair), damaged(program(pair), &damage)).unwrap();
        let mut options = options(root.path());
        options.inline = true;
        let data = recording(pair);
        prop_assert_eq!(Unwound::with(&data, options).stacks.len(), Unwound::of(&data).stacks.len());
    }
}
