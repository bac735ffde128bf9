//! Stacks whose addresses are in the recording: `perf record -g`, deferred chains, and simpleperf.

use perf_regs_uapi::sample::{context, misc};
use perf_regs_unwind::{Format, Method, Stop};

use crate::builder::{Attr, Builder, DWARF, PID, flag, pair, words};
use crate::{Unwound, WHOLE, addresses, options, printed, unwinder};

const IN_KERNEL: u64 = 0xffff_ffff_9000_0000;

/// A recording with an event that has only call chains, and that event.
fn with_chains(flags: u64) -> (Builder, u64) {
    let mut b = Builder::new();
    b.leaf.event = b.event("task-clock", Attr { flags, ..Attr::default() });
    let event = b.leaf.event;
    (b, event)
}

fn stack(names: &str, stop: Option<Stop>) -> (String, Option<Stop>) {
    (format!("tiny;{names}"), stop)
}

#[test]
fn a_recorded_chain_gives_the_same_frames_as_a_dump_and_says_so() {
    let (mut b, event) = with_chains(0);
    b.chain(event, &addresses()).sample(|s| s.event = DWARF);
    let mut unwinder = unwinder(&b, |_| {});
    let [chain, dump] = [Method::CallChain, Method::StackDump].map(|method| {
        let trace = unwinder.next_trace().unwrap().unwrap();
        assert_eq!((trace.method(), trace.stop()), (Some(method), None));
        format!("{:?}", trace.frames().collect::<Vec<_>>())
    });
    assert_eq!(chain, dump);

    let (json, summary) = printed(crate::unwinder(&b, |_| {}), Format::Json { registers: false });
    assert!(json.contains(r#""method":"call chain""#) && json.contains(r#""method":"stack dump""#));
    assert!(summary.contains("user stacks by method: stack dump 1, call chain 1"), "{summary}");
}

#[test]
fn words_past_the_end_of_a_chain_are_no_frames() {
    let [leaf, inner, middle, ..] = addresses();
    let (mut b, event) = with_chains(0);
    b.chain(event, &[leaf, inner, middle, 0x1234, 0]);
    b.chain(event, &[&addresses()[..], &[middle]].concat());
    assert_eq!(
        Unwound::of(&b.bytes()).stacks,
        [stack("middle;inner;leaf", Some(Stop::ChainEnded)), stack(WHOLE, None)]
    );
}

#[test]
fn a_chain_serves_where_the_dump_gives_less() {
    let mut b = Builder::new();
    b.leaf.callchain = [&[context::USER], &addresses()[..]].concat();
    b.sample(|s| s.stack.truncate(8)).sample(|s| s.stack.clear());
    b.sample(|s| (s.callchain, s.stack) = (s.callchain[..2].to_vec(), s.stack[..8].to_vec()));
    assert_eq!(
        Unwound::of(&b.bytes()).stacks,
        [
            stack(WHOLE, None),
            stack(WHOLE, None),
            stack("inner;leaf", Some(Stop::StackDumpTooSmall))
        ]
    );
}

#[test]
fn a_chain_keeps_its_frames_without_the_binary() {
    let (mut b, event) = with_chains(0);
    let empty = tempfile::tempdir().unwrap();
    let unwound = Unwound::with(&b.chain(event, &addresses()).bytes(), options(empty.path()));
    let names = ["[x86_64-x86-64]"; 5].join(";");
    assert_eq!(unwound.stacks, [stack(&names, Some(Stop::BinaryNotFound))]);
}

/// A sample in the kernel, whose user chain is to come with this cookie.
fn deferring(b: &mut Builder, tid: u32, cookie: u64) {
    let callchain = vec![context::KERNEL, IN_KERNEL, context::USER_DEFERRED, cookie];
    b.sample(|s| (s.mode, s.ip, s.tid, s.callchain) = (misc::KERNEL, IN_KERNEL, tid, callchain));
}

fn deferred(b: &mut Builder, tid: u32, cookie: u64, chain: &[u64]) {
    b.time += 1;
    let trailer = [pair(PID, tid), b.time, b.leaf.event];
    b.raw(22, misc::USER, &words(&[&[cookie, chain.len() as u64], chain, &trailer].concat()));
}

#[test]
fn a_deferred_chain_joins_the_samples_of_its_thread_and_cookie() {
    let (mut b, _) = with_chains(flag::DEFER_CALLCHAIN);
    b.fork(PID, 101);
    // The first cookie's record is lost, and the last one's never comes.
    for (tid, cookie) in [(PID, 1), (PID, 2), (101, 2), (PID, 2)] {
        deferring(&mut b, tid, cookie);
        b.end_round();
    }
    deferred(&mut b, PID, 2, &addresses());
    deferred(&mut b, 101, 2, &addresses()[2..]);
    deferring(&mut b, PID, 2);
    deferring(&mut b, PID, 3);

    let missing = stack("[kernel.kallsyms]", Some(Stop::ChainMissing));
    let whole = stack(&format!("{WHOLE};[kernel.kallsyms]"), None);
    let other = stack("_start;outer;middle;[kernel.kallsyms]", None);
    assert_eq!(
        Unwound::of(&b.bytes()).stacks,
        [&missing, &whole, &whole, &other, &whole, &missing].map(Clone::clone)
    );
}

#[test]
fn simpleperf_has_its_own_event_names_ids_and_return_addresses() {
    let mut b = Builder::new();
    let event = b.event("", Attr::default());
    let names = "cpu-clock,0,0\ncycles:u,0,0\nbranches,0,0\ncpu-cycles,0,0";
    b.feature(129, format!("version\01\0event_type_info\0{names}\0").as_bytes());
    b.raw(32774, 0, &words(&[1, event - 1, 77]));

    let mut chain = addresses();
    chain[1..].iter_mut().for_each(|address| *address -= 1);
    let id_at = b.records.len() + 8;
    b.chain(event, &chain).records[id_at] = 77;

    let frames = |b: &Builder| {
        let mut unwinder = unwinder(b, |_| {});
        let trace = unwinder.next_trace().unwrap().unwrap();
        (trace.event().to_owned(), trace.frames().map(|frame| frame.offset).collect::<Vec<_>>())
    };
    assert_eq!(frames(&b), ("cpu-cycles".into(), frames(Builder::new().leaf()).1));
}
