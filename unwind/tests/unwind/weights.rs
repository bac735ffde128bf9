//! What a sample counts for, and which event's samples are added up.

use perf_regs_uapi::sample::field;
use perf_regs_unwind::{Format, Weight};

use crate::builder::{Attr, Builder, DUMPS, DWARF, PID, USER_ONLY, flag};
use crate::{WHOLE, printed, unwinder};

/// `PERF_FORMAT_*`.
const TIME_ENABLED: u64 = 1 << 0;
const ID: u64 = 1 << 2;
const GROUP: u64 = 1 << 3;
const LOST: u64 = 1 << 4;

fn folded(b: &Builder, event: Option<&str>) -> (String, String) {
    printed(unwinder(b, |options| options.event = event.map(String::from)), Format::Folded)
}

fn whole(weight: u64) -> String {
    format!("tiny;{WHOLE} {weight}\n")
}

/// Each trace as `EVENT PERIOD`.
fn periods(b: &Builder) -> Vec<String> {
    let (mut unwinder, mut all) = (unwinder(b, |_| {}), Vec::new());
    while let Some(trace) = unwinder.next_trace().unwrap() {
        assert_eq!(trace.frames().count(), 5);
        all.push(format!("{} {}", trace.event(), trace.period().unwrap()));
    }
    all
}

/// A whole stack with the first period, and a short one with each of the others.
fn with_periods(periods: [u64; 3]) -> Builder {
    let mut b = Builder::new();
    b.leaf.event = b.event("page-faults", Attr::with(DUMPS | field::PERIOD));
    for period in periods {
        b.sample(|s| s.period = period).leaf.stack.truncate(8);
    }
    b
}

#[test]
fn samples_are_weighed_by_period_where_periods_differ() {
    let expected = |first, rest| format!("{}tiny;inner;leaf {rest}\n", whole(first));
    let weighed = |periods, weight| {
        printed(unwinder(&with_periods(periods), |options| options.weight = weight), Format::Folded)
    };
    let (stacks, summary) = weighed([990, 3, 7], None);
    assert_eq!(stacks, expected(990, 10));
    assert!(summary.contains("periods differ, so weights are events of page-faults"), "{summary}");
    assert_eq!(weighed([990, 3, 7], Some(Weight::Samples)).0, expected(1, 2));

    let (stacks, summary) = weighed([5, 5, 5], None);
    assert_eq!(stacks, expected(1, 2));
    assert!(!summary.contains("note"), "{summary}");
    assert_eq!(weighed([5, 5, 5], Some(Weight::Period)).0, expected(5, 10));

    let (svg, _) = printed(unwinder(&with_periods([990, 3, 7]), |_| {}), Format::Svg);
    assert!(svg.contains("<title>outer (990 events, 99.00%)</title>"));
}

#[test]
fn enormous_periods_overflow_no_format() {
    let b = with_periods([u64::MAX, u64::MAX, 1]);
    for format in [Format::Folded, Format::Svg, Format::Firefox, Format::Pprof] {
        let mut out = Vec::new();
        unwinder(&b, |_| {}).write(format, &mut out).unwrap();
        assert!(!out.is_empty());
    }
}

#[test]
fn the_first_event_that_has_samples_is_taken_and_the_others_are_named() {
    let mut b = Builder::new();
    let faults = b.event("page-faults", Attr::with(DUMPS));
    // The order of the events counts, and not that of their samples.
    for event in [faults, faults, USER_ONLY, faults] {
        b.sample(|s| s.event = event);
    }
    let (stacks, summary) = folded(&b, None);
    assert_eq!(stacks, whole(1));
    assert_eq!(
        summary,
        "note: only cycles:u is shown; --event selects another: page-faults (3 samples)\n\
         1 of 1 stacks whole (100.0%)\n"
    );
    assert_eq!(
        folded(&b, Some("page-faults")),
        (whole(3), "3 of 3 stacks whole (100.0%)\n".into())
    );
    // A list of samples names the event of each, so it keeps them all.
    assert_eq!(periods(&b).len(), 4);
}

#[test]
fn the_same_event_on_two_kinds_of_core_is_one() {
    let mut b = Builder::new();
    let names = ["cpu_core/instructions/", "cpu_atom/instructions/", "instructions:k"];
    let [core, atom, kernel] = names.map(|name| b.event(name, Attr::with(DUMPS)));
    for event in [kernel, core, atom, atom] {
        b.sample(|s| s.event = event);
    }
    for (event, samples) in [
        (None, 3),
        (Some("instructions"), 3),
        (Some("cpu_atom/instructions/"), 2),
        (Some("cpu_core/instructions"), 1),
        (Some("instructions:k"), 1),
    ] {
        assert_eq!(folded(&b, event).0, whole(samples), "{event:?}");
    }
}

#[test]
fn an_event_without_a_name_gets_perfs_and_still_answers_to_its_numbers() {
    let mut b = Builder::new();
    b.leaf.event = b.event("", Attr::with(DUMPS));
    assert_eq!(periods(b.leaf()), ["cycles 1000"]);
    assert_eq!(folded(&b, Some("cycles")).0, whole(1));

    b.sample(|s| s.event = DWARF);
    assert_eq!(folded(&b, Some("0:0x0")).0, whole(1));
}

#[test]
fn a_leaders_sample_stands_for_each_member_that_has_counted() {
    for read_format in [GROUP | ID, GROUP | ID | TIME_ENABLED | LOST] {
        let mut b = Builder::new();
        let attr = Attr { read_format, ..Attr::with(DUMPS | field::READ) };
        let ids = ["leader", "member"].map(|name| b.event(name, attr));
        for values in [[100, 7], [250, 7], [300, 9]] {
            let mut read = vec![2];
            read.extend((read_format & TIME_ENABLED != 0).then_some(12345));
            for (value, id) in values.into_iter().zip(ids) {
                read.extend([value, id]);
                read.extend((read_format & LOST != 0).then_some(0));
            }
            b.sample(|s| (s.event, s.read) = (ids[0], read));
        }
        assert_eq!(periods(&b), ["leader 100", "member 7", "leader 150", "leader 50", "member 2"]);
        assert_eq!(folded(&b, None).0, whole(300));
        assert_eq!(folded(&b, Some("member")).0, whole(9));
    }
}

#[test]
fn an_inherited_counter_has_a_value_for_each_thread() {
    let mut b = Builder::new();
    let attr = Attr { read_format: ID, flags: flag::INHERIT, ..Attr::with(DUMPS | field::READ) };
    let event = b.event("alone", attr);
    for (tid, value) in [(PID, 100), (101, 130), (PID, 150)] {
        b.sample(|s| (s.event, s.tid, s.read) = (event, tid, vec![value, event]));
    }
    assert_eq!(periods(&b), ["alone 100", "alone 130", "alone 50"]);
}
