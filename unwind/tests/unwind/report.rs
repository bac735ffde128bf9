//! The hottest entries, and the paths to one.

use perf_regs_uapi::sample::{field, misc};
use perf_regs_unwind::{By, Error, Query, Report, Weight};
use serde_json::{Value, json};

use crate::builder::{Attr, Builder, PID, words};
use crate::{addresses, line_of, unwinder};

/// 60% in the leaf, 30% in a recursion of `inner` in a second thread, and 10% in a short stack.
fn recording() -> Builder {
    let [leaf, inner, middle, outer, start] = addresses();
    let mut b = Builder::new();
    let event = b.event("page-faults", Attr::with(field::PERIOD));
    b.fork(PID, 101).raw(2, 0, &words(&[1, 42]));
    for (millisecond, tid, period, chain) in [
        (1000, PID, 600, &[leaf, inner, middle, outer, start][..]),
        (1100, 101, 300, &[inner - 1, inner, inner, outer, start]),
        (1250, PID, 100, &[leaf, inner]),
    ] {
        (b.leaf.tid, b.leaf.period) = (tid, period);
        b.at(millisecond * 1_000_000 - 1).chain(event, chain);
    }
    b
}

fn report(change: impl FnOnce(&mut Query)) -> Result<Report, Error> {
    let mut query = Query::default();
    change(&mut query);
    unwinder(&recording(), |_| {}).report(&query)
}

/// The lines under the header.
fn body(change: impl FnOnce(&mut Query)) -> Vec<String> {
    let text = report(change).unwrap().to_string();
    let single_spaced = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    text.split_once("\n\n").unwrap().1.lines().map(single_spaced).collect()
}

#[test]
fn functions_have_self_and_total_shares_and_recursion_counts_once() {
    assert_eq!(
        report(|query| query.limit = Some(4)).unwrap().to_string(),
        "\
Command:  tiny
Event:    page-faults
Samples:  3, weighed by period (1000 events)
Time:     0.250 s, from 1.000000000 to 1.250000000
Lost:     42 records
Whole:    90.0% of the stacks

   Self    Total  Module         Function
 70.00%   70.00%  x86_64-x86-64  leaf
 30.00%  100.00%  x86_64-x86-64  inner
  0.00%   90.00%  x86_64-x86-64  _start
  0.00%   90.00%  x86_64-x86-64  outer
and 1 more; --limit 0 shows all
"
    );
    assert!(body(|query| query.sorts_by_total = true)[1].ends_with(" inner"));
}

#[test]
fn rows_can_be_lines_modules_or_threads() {
    let call = format!("30.00% 100.00% x86_64-x86-64 tiny.c:{} inner", line_of("leaf();"));
    assert_eq!(body(|query| query.by = By::Line)[2], call);
    let hottest = &body(|query| query.by = By::Address)[1];
    assert!(
        hottest.starts_with("70.00% 70.00% x86_64-x86-64 0x") && hottest.contains(" leaf+0x"),
        "{hottest}"
    );
    assert_eq!(body(|query| query.by = By::Module)[1..], ["100.00% 100.00% /opt/x86_64-x86-64"]);
    assert_eq!(
        body(|query| query.by = By::Thread)[1..],
        ["70.00% 70.00% 100 100 tiny", "30.00% 30.00% 100 101 tiny"]
    );
}

/// The same, with its own spaces.
fn tree(change: impl FnOnce(&mut Query)) -> String {
    report(change).unwrap().to_string().split_once(":\n").unwrap().1.into()
}

#[test]
fn a_tree_of_paths_indents_only_where_it_forks_and_keeps_its_limits() {
    assert_eq!(
        tree(|query| query.callers = Some("inner".into())),
        "\
100.00%  inner
 60.00%  ├─ middle
 60.00%  │  outer
 60.00%  │  _start
 30.00%  ├─ outer
 30.00%  │  _start
 10.00%  └─ ? (the stack stopped early)
"
    );
    assert_eq!(
        tree(|query| {
            query.callers = Some("inner".into());
            (query.depth, query.limit, query.width) = (Some(1), Some(2), Some(19));
        }),
        "100.00%  inner\n 60.00%  ├─ middle…\n 30.00%  └─ outer …\nand 1 more branches; --limit 0 shows all\n"
    );
    assert_eq!(
        tree(|query| query.callees = Some("outer".into())),
        " 90.00%  outer\n 60.00%  ├─ middle\n 60.00%  │  inner\n 60.00%  │  leaf\n 30.00%  └─ inner\n"
    );
}

#[test]
fn callers_are_the_paths_that_lead_to_a_function() {
    let json = serde_json::to_value(report(|query| query.callers = Some("inner".into())).unwrap())
        .unwrap();
    let frames =
        ["leaf", "inner"].map(|name| json!({ "function": name, "module": "/opt/x86_64-x86-64" }));
    assert_eq!((&json["callers_of"], &json["total_percent"]), (&json!("inner"), &json!(100.0)));
    assert_eq!(
        json["paths"][2],
        json!({ "weight": 100, "percent": 10.0, "whole": false, "frames": frames[1..] })
    );
    let with_lines = body(|query| (query.callers, query.by) = (Some("outer".into()), By::Line));
    let [own, caller] = ["middle();", "outer();"].map(line_of);
    assert_eq!(
        with_lines[1..],
        [format!("90.00% outer (tiny.c:{own})"), format!("90.00% _start (tiny.c:{caller})")]
    );

    let error = report(|query| query.callers = Some("ER".into())).unwrap_err();
    assert!(error.to_string().ends_with("similar names: inner, outer"), "{error}");
}

#[test]
fn json_has_the_header_and_exact_weights() {
    let json: Value = serde_json::to_value(report(|query| query.limit = Some(1)).unwrap()).unwrap();
    assert_eq!(
        json,
        json!({
            "command": "tiny", "event": "page-faults", "samples": 3,
            "weight": "period", "unit": "events", "total": 1000,
            "first_time_ns": 1_000_000_000, "last_time_ns": 1_250_000_000,
            "lost_records": 42, "throttles": 0,
            "user_stacks": 3, "whole_stacks": 2, "whole_percent": 90.0,
            "by": "function", "omitted": 4,
            "rows": [{
                "function": "leaf", "module": "/opt/x86_64-x86-64",
                "self": 700, "self_percent": 70.0, "total": 700, "total_percent": 70.0,
            }],
        })
    );
}

#[test]
fn the_whole_share_is_of_the_user_stacks_and_weighed_as_the_rows_are() {
    let mut b = recording();
    let (event, kernel) = (4, misc::KERNEL);
    b.sample(|s| (s.event, s.mode, s.pid, s.tid, s.period) = (event, kernel, 0, 0, 5000));
    b.sample(|s| (s.event, s.mode, s.pid, s.tid) = (event, kernel, 2, 2));
    for (weight, share, line) in [
        (None, "90.0%", "2 of 3 stacks whole (90.0% by period)\n       1 (10.0%) end of"),
        (Some(Weight::Samples), "66.6%", "2 of 3 stacks whole (66.6%)\n       1 (33.3%) end of"),
    ] {
        let mut unwinder = unwinder(&b, |options| options.weight = weight);
        let report = unwinder.report(&Query::default()).unwrap().to_string();
        assert!(report.contains(&format!("Whole:    {share} of")), "{report}");
        let summary = unwinder.summary().to_string();
        assert!(summary.contains(line) && summary.contains("2 samples are of idle"), "{summary}");
    }
}

#[test]
fn the_header_says_if_sampling_was_throttled() {
    let mut b = recording();
    for kind in [5, 6, 5] {
        b.raw(kind, 0, &words(&[1000, 4, 4]));
    }
    let mut unwinder = unwinder(&b, |_| {});
    let report = unwinder.report(&Query::default()).unwrap().to_string();
    assert!(report.contains("\nThrottled: 2 times"), "{report}");
    assert!(unwinder.summary().to_string().contains("kernel.perf_event_max_sample_rate"));
}
