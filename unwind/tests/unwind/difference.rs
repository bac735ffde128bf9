//! What changed between two recordings.

use perf_regs_uapi::sample::field;
use perf_regs_unwind::{Error, Query};
use serde_json::Value;

use crate::builder::{Attr, Builder};
use crate::{addresses, unwinder};

/// About so many milliseconds in `leaf`, `inner` and `middle`, sampled at random every `period`.
fn recording(event: &str, milliseconds: [u64; 3], period: u64, seed: u64) -> Builder {
    let (mut b, addresses, mut state) = (Builder::new(), addresses(), seed);
    let event = b.event(event, Attr::with(field::PERIOD));
    b.leaf.period = period * 1_000_000;
    for (depth, time) in milliseconds.into_iter().enumerate() {
        let mut chain = addresses[depth..].to_vec();
        chain[0] -= u64::from(depth > 0);
        for _ in 0..time * 8 / period {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            if state >> 61 == 0 {
                b.chain(event, &chain);
            }
        }
    }
    b
}

fn changes(old: &Builder, new: &Builder, query: &Query) -> Vec<(String, f64)> {
    let difference = unwinder(old, |_| {}).diff(&mut unwinder(new, |_| {}), query).unwrap();
    let json = serde_json::to_value(difference).unwrap();
    let real = json["rows"].as_array().unwrap().iter().filter(|row| row["noise"] == false);
    let change = |row: &Value| row["change"].as_f64().unwrap() / 1e6;
    real.map(|row| (row["function"].as_str().unwrap().into(), change(row))).collect()
}

#[test]
fn runs_of_one_program_differ_only_by_noise_at_any_rate() {
    let old = recording("task-clock", [600, 60, 6], 1, 0);
    for seed in 1..30 {
        let new = recording("task-clock:u", [600, 60, 6], 1 + seed % 4, seed);
        assert_eq!(changes(&old, &new, &Query::default()), [], "seed {seed}");
    }
}

#[test]
fn a_function_that_takes_longer_is_the_only_change_though_every_share_moves() {
    let [old, new] = [300, 1500].map(|leaf| recording("task-clock", [leaf, 600, 300], 1, leaf));
    let mut query = Query::default();
    let [(name, change)] = &changes(&old, &new, &query)[..] else { panic!() };
    assert!(name == "leaf" && (1050.0..1350.0).contains(change), "{name} {change}");
    query.callees = Some("inner".into());
    assert_eq!(changes(&old, &new, &query), [(name.clone(), *change)]);

    let mut svg = Vec::new();
    unwinder(&old, |_| {}).draw_diff(&mut unwinder(&new, |_| {}), &mut svg).unwrap();
    let svg = String::from_utf8(svg).unwrap();
    let fill = |name: &str| {
        svg.split(&format!("<title>{name} (")).nth(1)?.split("fill=\"").nth(1)?.split('"').next()
    };
    assert_eq!(["leaf", "inner"].map(fill), [Some("rgb(255,100,100)"), Some("rgb(250,250,250)")]);
}

#[test]
fn different_events_are_not_compared() {
    let [mut old, mut new] =
        ["task-clock", "page-faults"].map(|it| unwinder(&recording(it, [99; 3], 1, 0), |_| {}));
    assert!(matches!(old.diff(&mut new, &Query::default()), Err(Error::OtherEvents(..))));
}
