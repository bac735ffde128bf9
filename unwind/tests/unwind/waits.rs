//! Time off the CPU.

use perf_regs_unwind::{Error, Format, Measure, Query};
use serde_json::{Value, json};

use crate::builder::{Attr, BLOCKED, Builder, DWARF, PID, PREEMPTED, SWITCH_IN, flag};
use crate::{addresses, printed, unwinder};

/// Makes the next record one of this microsecond after the program's start.
fn at(b: &mut Builder, microsecond: u64) -> &mut Builder {
    b.at(1001 + microsecond * 1000 - 1)
}

/// In microseconds, the thread runs for 1000, is blocked in `middle` for 6000, runs for 500, is
/// preempted in `outer` for 2000, runs for 400 and ends.
fn recording(has_records: bool) -> Builder {
    let [_, _, middle, outer, start] = addresses();
    let mut b = Builder::new();
    let flags = if has_records { flag::CONTEXT_SWITCH } else { 0 };
    let switches =
        b.event("sched:sched_switch", Attr { flags, period: Some(1), ..Attr::default() });
    at(&mut b, 600).leaf();
    for (out, chain, how, back) in [
        (1000, &[middle - 1, outer, start][..], BLOCKED, 7000),
        (7500, &[outer - 1, start], PREEMPTED, 9500),
    ] {
        at(&mut b, out).chain(switches, chain);
        if has_records {
            at(&mut b, out).switch(PID, how);
            at(&mut b, back).switch(PID, SWITCH_IN);
        }
        at(&mut b, back + 200).leaf();
    }
    at(&mut b, 9900).exit(PID);
    b
}

fn folded(b: &Builder, measure: Measure, times: Option<&str>) -> String {
    let unwinder = unwinder(b, |options| {
        (options.measure, options.filter.times) = (measure, times.map(|it| it.parse().unwrap()));
    });
    printed(unwinder, Format::Folded).0
}

#[test]
fn a_stack_weighs_the_time_until_its_thread_runs_again() {
    let waits =
        "tiny;_start;outer;[preempted] 2000000\ntiny;_start;outer;middle;[blocked] 6000000\n";
    assert_eq!(folded(&recording(true), Measure::OffCpu, None), waits);
    assert_eq!(
        folded(&recording(true), Measure::Wall, None),
        format!("tiny;[unsampled] 200000\n{waits}tiny;_start;outer;middle;inner;leaf 1700000\n")
    );
}

#[test]
fn running_time_goes_to_the_first_event_that_has_samples() {
    let [_, _, middle, outer, start] = addresses();
    let mut b = Builder::new();
    let first = b.event("instructions", Attr { flags: flag::CONTEXT_SWITCH, ..Attr::default() });
    let second = b.event("page-faults", Attr::default());
    at(&mut b, 1000).chain(first, &[outer - 1, start]);
    at(&mut b, 1500).chain(second, &[middle - 1, outer, start]);
    at(&mut b, 2000).chain(first, &[outer - 1, start]);
    assert_eq!(folded(&b, Measure::Wall, None), "tiny;_start;outer 2000000\n");
}

#[test]
fn a_time_filter_cuts_a_wait() {
    assert_eq!(
        folded(&recording(true), Measure::OffCpu, Some("0.006001001,0.008001001")),
        "tiny;_start;outer;[preempted] 500000\ntiny;_start;outer;middle;[blocked] 1000000\n"
    );
}

#[test]
fn without_switch_records_a_wait_ends_at_the_next_sample() {
    assert_eq!(
        folded(&recording(false), Measure::OffCpu, None),
        "tiny;_start;outer;[off CPU] 2200000\ntiny;_start;outer;middle;[off CPU] 6200000\n"
    );
}

#[test]
fn lost_records_and_open_waits_leave_no_gap() {
    let mut b = Builder::new();
    b.event("dummy", Attr { flags: flag::CONTEXT_SWITCH, ..Attr::default() });
    at(&mut b, 1000).switch(PID, BLOCKED);
    // An NMI that comes as the thread leaves does not end its wait, but a later sample does.
    at(&mut b, 1001).leaf();
    at(&mut b, 3000).leaf();
    at(&mut b, 4000).switch(PID, SWITCH_IN);
    at(&mut b, 4500).switch(PID, PREEMPTED);
    at(&mut b, 9000).sample(|s| (s.event, s.pid, s.tid) = (DWARF, 0, 0));
    assert_eq!(
        folded(&b, Measure::OffCpu, None),
        "tiny;[blocked] 2000000\ntiny;[off CPU] 1000000\ntiny;[preempted] 4500000\n"
    );
}

#[test]
fn every_header_has_the_split_and_a_wait_counts_for_its_function() {
    let split =
        "Threads:  0.002 s on CPU (19.2%), 0.006 s blocked (60.6%), 0.002 s preempted (20.2%)\n";
    for (measure, row) in [(Measure::Events, "leaf"), (Measure::OffCpu, "middle")] {
        let mut unwinder = unwinder(&recording(true), |options| options.measure = measure);
        let report = unwinder.report(&Query::default()).unwrap();
        assert!(report.to_string().contains(split), "{report}");
        assert_eq!(serde_json::to_value(report).unwrap()["rows"][0]["function"], row);
    }
}

#[test]
fn firefox_shows_when_a_thread_waited() {
    let text = printed(unwinder(&recording(true), |_| {}), Format::Firefox).0;
    let thread = &serde_json::from_str::<Value>(&text).unwrap()["threads"][0];
    let markers = &thread["markers"];
    let name = |row: usize| &thread["stringArray"][markers["name"][row].as_u64().unwrap() as usize];
    assert_eq!([name(0), name(1)], ["blocked", "preempted"]);
    assert_eq!(
        (&markers["startTime"], &markers["endTime"]),
        (&json!([0.4, 6.9]), &json!([6.4, 8.9]))
    );
}

#[test]
fn a_recording_without_switches_is_refused() {
    let mut unwinder = unwinder(Builder::new().leaf(), |options| options.measure = Measure::Wall);
    assert!(matches!(unwinder.report(&Query::default()), Err(Error::NoSwitches)));
}

#[test]
fn cycles_end_a_wait_as_a_clock_does() {
    let mut b = recording(false);
    b.name_event(DWARF, "cpu-cycles");
    assert_eq!(folded(&b, Measure::OffCpu, None), folded(&recording(false), Measure::OffCpu, None));
}

#[test]
fn code_that_is_older_than_the_recording_starts_no_wait() {
    let mut b = Builder::empty();
    b.event("dummy", Attr { flags: flag::CONTEXT_SWITCH, ..Attr::default() });
    at(&mut b, 0).mmap(PID, [0x7000_0000, 4096, 0], b"[JIT app cache]");
    at(&mut b, 9000).switch(PID, SWITCH_IN);
    at(&mut b, 9500).switch(PID, BLOCKED);
    at(&mut b, 9700).switch(PID, SWITCH_IN);
    let waits = folded(&b, Measure::OffCpu, None);
    assert!(waits.ends_with(";[blocked] 200000\n") && waits.lines().count() == 1, "{waits}");
}
