//! Filters on tasks, CPUs and time.

use perf_regs_uapi::sample::field;
use perf_regs_unwind::{Error, Filter, Numbers, Times};

use crate::builder::{Attr, Builder, DUMPS, PID, words};
use crate::unwinder;

const SECOND: u64 = 1_000_000_000;

/// Four samples, at 1 to 4 seconds: two of the main thread, a thread's and a child's.
fn recording() -> Builder {
    let mut b = Builder::new();
    b.leaf.event = b.event("faults", Attr::with(DUMPS | field::CPU));
    b.fork(PID, 101).fork(200, 200).comm(200, b"a-very-long-nam", false);
    for (second, (pid, tid)) in (1..).zip([(PID, PID), (PID, PID), (PID, 101), (200, 200)]) {
        b.at(second * SECOND - 1).sample(|s| (s.pid, s.tid, s.cpu) = (pid, tid, second as u32));
    }
    b
}

/// The seconds of the samples that pass.
fn passing(b: &Builder, change: impl FnOnce(&mut Filter)) -> Result<Vec<u64>, Error> {
    let mut unwinder = unwinder(b, |options| change(&mut options.filter));
    let mut seconds = Vec::new();
    while let Some(trace) = unwinder.next_trace()? {
        seconds.push(trace.time().unwrap().as_secs());
    }
    assert_eq!(unwinder.summary().samples(), seconds.len() as u64);
    Ok(seconds)
}

fn numbers(text: &str) -> Option<Numbers> {
    Some(text.parse().unwrap())
}

fn times(text: &str) -> Option<Times> {
    Some(text.parse().unwrap())
}

#[test]
fn a_sample_must_pass_every_filter() {
    let b = recording();
    assert_eq!(passing(&b, |it| it.pids = numbers("100")).unwrap(), [1, 2, 3]);
    assert_eq!(passing(&b, |it| it.tids = numbers(" 101, 200,")).unwrap(), [3, 4]);
    assert_eq!(passing(&b, |it| it.cpus = numbers("1,3-4")).unwrap(), [1, 3, 4]);
    assert_eq!(passing(&b, |it| it.comms = vec![" Tiny".into()]).unwrap(), [1, 2, 3]);
    assert_eq!(passing(&b, |it| it.comms = vec!["a-very-long-name".into()]).unwrap(), [4]);
    assert_eq!(
        passing(&b, |it| (it.pids, it.cpus) = (numbers("100"), numbers("3-4"))).unwrap(),
        [3]
    );
}

#[test]
fn times_are_spelled_as_in_perf() {
    let mut b = recording();
    assert!(matches!(passing(&b, |it| it.times = times("0%-10%")), Err(Error::NoLength)));
    // HEADER_SAMPLE_TIME
    b.feature(21, &words(&[SECOND, 4 * SECOND]));
    for (text, seconds) in [
        ("2,3", &[2, 3][..]),
        ("2.000000001,", &[3, 4]),
        (", 1.5", &[1]),
        (".5,1.5 3.5,4", &[1, 4]),
        ("0%-10%,90%-100%", &[1, 4]),
        ("25%/2", &[2]),
    ] {
        assert_eq!(passing(&b, |it| it.times = times(text)).unwrap(), seconds, "{text}");
    }
}

#[test]
fn a_filter_that_matches_nothing_lists_what_there_is() {
    let error = passing(&recording(), |it| {
        (it.pids, it.tids, it.cpus) = (numbers("7"), numbers("7"), numbers("7"));
        (it.comms, it.times) = (vec!["other".into()], times("9,"));
    });
    assert_eq!(
        error.unwrap_err().to_string(),
        "no sample matches the filter; the samples have:
  --pid 100 (tiny), 200 (a-very-long-nam)
  --tid 100 (tiny), 101 (tiny), 200 (a-very-long-nam)
  --comm a-very-long-nam, tiny
  --cpu 1, 2, 3, 4
  --time 1.000000000,4.000000000"
    );
    let error = passing(Builder::new().leaf(), |it| it.cpus = numbers("0")).unwrap_err();
    assert!(error.to_string().ends_with("record with --sample-cpu"), "{error}");
}

#[test]
fn a_bad_value_is_refused() {
    for text in ["", ",", "x", "3-1", "-1", "1.5", "4294967296"] {
        assert!(text.parse::<Numbers>().is_err(), "{text}");
    }
    for text in ["", "1", "2,1", "a,b", "-1,2", "1,2,3", ".,", "0.1234567891,", "9%-1%", "60%/2"] {
        assert!(text.parse::<Times>().is_err(), "{text}");
    }
}
