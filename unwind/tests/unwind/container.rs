//! The `perf.data` container: order, tasks, compression, and files that are not as they should be.

use std::fs;
use std::io::{self, Cursor, Read, Seek, SeekFrom};

use perf_regs_uapi::sample::field;
use perf_regs_unwind::{Format, Options, Stop, Unwinder};
use zstd_safe::{CCtx, InBuffer, OutBuffer};

use crate::builder::{
    Attr, Builder, DUMPS, PID, USER_ONLY, pair, record, records, sized_text, words,
};
use crate::{Unwound, WHOLE, X86_64, addresses, fixtures, options, printed, recording, write};

fn whole(comm: &str) -> String {
    format!("{comm};{WHOLE}")
}

#[track_caller]
fn assert_refused(data: &[u8], message: &str) {
    let error = write(data, options(&fixtures()), Format::Folded).unwrap_err().to_string();
    assert!(error.contains(message), "{error}");
}

/// A pipe: it cannot seek, and gives what `next` gives.
struct Pipe<F>(F);

impl<F: FnMut(&mut [u8]) -> io::Result<usize>> Read for Pipe<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0(buffer)
    }
}

impl<F> Seek for Pipe<F> {
    fn seek(&mut self, _: SeekFrom) -> io::Result<u64> {
        Err(io::ErrorKind::NotSeekable.into())
    }
}

#[test]
fn records_are_followed_in_time_order_across_rounds() {
    let mut b = Builder::empty();
    b.at(500).leaf().at(300).leaf().end_round();
    b.at(100).comm(PID, b"early", true).program(PID).at(400).comm(PID, b"late", false).end_round();
    assert_eq!(Unwound::of(&b.bytes()).names(), [whole("early"), whole("late")]);
}

#[test]
fn a_child_copies_its_parents_code_a_thread_shares_it_and_exec_drops_it() {
    let mut b = Builder::empty();
    b.comm(PID, b"parent", true).fork(PID, 101).fork(200, 200).program(PID).fork(300, 300);
    b.leaf_of(PID, 101).leaf_of(200, 200).leaf_of(300, 300);
    b.comm(300, b"other", true).leaf_of(300, 300).exit(PID).leaf().leaf_of(PID, 102);
    let unknown = |comm| format!("{comm};[unknown]");
    assert_eq!(
        Unwound::of(&b.bytes()).names(),
        [
            whole("parent"),
            unknown("parent"),
            whole("parent"),
            unknown("other"),
            whole("parent"),
            whole(":102")
        ],
    );
}

#[test]
fn one_of_several_events_can_be_chosen() {
    let data = Builder::new().leaf().sample(|s| s.event = USER_ONLY).leaf().bytes();
    let only = |name: &str| {
        let mut options = options(&fixtures());
        options.event = Some(name.into());
        write(&data, options, Format::Folded).map_err(|error| error.to_string())
    };
    assert_eq!(only("cpu-clock"), Ok(format!("{} 2\n", whole("tiny"))));
    assert_eq!(only(" Cycles "), Ok(format!("{} 1\n", whole("tiny"))));
    assert!(only("cpu").unwrap_err().contains("has: cpu-clock, cycles:u, branches"));
}

/// As perf does it: one stream that is flushed but never ended, cut anywhere.
#[test]
fn compressed_records_are_unpacked() {
    let mut b = Builder::new();
    (0..1000).for_each(|_| _ = b.leaf());
    let mut packed = Vec::with_capacity(b.records.len());
    let (mut context, mut output) = (CCtx::create(), OutBuffer::around(&mut packed));
    context.compress_stream(&mut output, &mut InBuffer::around(&b.records)).unwrap();
    assert_eq!(context.flush_stream(&mut output), Ok(0));

    let old = |piece: &[u8]| record(81, 0, piece);
    let new =
        |piece: &[u8]| record(83, 0, &[&words(&[piece.len() as u64]), piece, &[0; 3]].concat());
    for wrap in [old, new] {
        b.records = packed.chunks(333).flat_map(wrap).collect();
        let unwound = Unwound::of(&b.bytes());
        assert_eq!(unwound.summary.to_string(), "1000 of 1000 stacks whole (100.0%)\n");
    }
    b.records = old(b"this is not zstd");
    Unwound::of(&b.bytes()).assert_reports("compressed data is damaged");
}

#[test]
fn both_forms_come_through_a_pipe_in_pieces() {
    for data in [recording(X86_64), Builder::new().leaf().bytes()] {
        let mut rest = Cursor::new(data.clone());
        let pipe = Pipe(move |buffer: &mut [u8]| rest.by_ref().take(13).read(buffer));
        let mut out = Vec::new();
        Unwinder::new(pipe, options(&fixtures())).unwrap().write(Format::Folded, &mut out).unwrap();
        assert_eq!(out, write(&data, options(&fixtures()), Format::Folded).unwrap().as_bytes());
        assert!(String::from_utf8(out).unwrap().contains(WHOLE));
    }
}

/// The first CPU's buffer is larger than what may wait in memory, and the last one's has the
/// `exec`.
#[test]
fn a_round_of_any_size_is_put_in_order() {
    let mut b = Builder::new();
    let start = Cursor::new(b.bytes());
    b.records.clear();
    b.at(5000).sample(|sample| sample.stack.resize(60_000, 0));
    let samples = Cursor::new(b.records.repeat(1700));
    b.records.clear();
    b.at(4000).comm(PID, b"second", true).program(PID).at(3000).leaf().end_round();
    let mut all = start.chain(samples).chain(Cursor::new(b.records));

    let pipe = Pipe(move |buffer: &mut [u8]| all.read(buffer));
    let (folded, _) = printed(Unwinder::new(pipe, options(&fixtures())).unwrap(), Format::Folded);
    assert_eq!(folded, format!("{} 1700\n{} 1\n", whole("second"), whole("tiny")));
}

#[test]
fn branch_counters_are_in_every_sample_of_a_group_if_one_member_asks() {
    const COUNTERS: u64 = 1 << 19;
    let mut b = Builder::new();
    let leader = b.event("leader", Attr::with(DUMPS));
    b.event("member", Attr { branch_sample_type: COUNTERS, ..Attr::default() });
    let group = words(&[pair(leader as u32 - 1, 2)]);
    b.feature(17, &[&1u32.to_le_bytes()[..], &sized_text("{anon_group}"), &group].concat());
    b.sample(|s| (s.event, s.calls, s.branch_counters) = (leader, vec![1, 2], vec![0, 7]));
    b.sample(|s| s.calls = vec![1, 2]);
    assert_eq!(Unwound::of(&b.bytes()).names(), [whole("tiny"), whole("tiny")]);
}

#[test]
fn a_file_cut_short_gives_every_complete_sample() {
    let data = recording(X86_64);
    let ends: Vec<usize> = records(&data).iter().filter(|r| r.0 == 9).map(|r| r.1).collect();
    for (before, &end) in ends.iter().enumerate() {
        for (cut, complete) in [(end - 1, before), (end, before + 1)] {
            let unwound = Unwound::of(&data[..cut]);
            assert_eq!(unwound.stacks.len(), complete);
            unwound.assert_reports("cut short");
        }
    }
    let pipe = Builder::new().leaf().leaf().bytes();
    let unwound = Unwound::of(&pipe[..pipe.len() - 1]);
    assert_eq!(unwound.names(), [whole("tiny")]);
    unwound.assert_reports("cut short");
}

#[test]
fn unknown_records_and_payloads_are_skipped() {
    let mut b = Builder::new();
    b.raw(55, 0, &[0xff; 24]).raw(9999, 0, &[]).raw(66, 0, &words(&[16])).records.extend([0; 16]);
    b.raw(71, 0, &words(&[300_000, 0, 0, 0, 0])).records.extend(vec![0; 300_000]);
    assert_eq!(
        Unwound::of(&b.leaf().bytes()).summary.to_string(),
        "1 of 1 stacks whole (100.0%)\n"
    );
}

#[test]
fn a_malformed_empty_stack_does_not_stop_the_run() {
    let unwound = Unwound::of(&Builder::new().sample(|s| s.stack.clear()).leaf().bytes());
    assert_eq!(
        unwound.stacks,
        [("tiny;leaf".into(), Some(Stop::StackUnreadable)), (whole("tiny"), None)]
    );
}

#[test]
fn damaged_and_lost_records_are_counted() {
    let mut b = Builder::new();
    b.raw(9, 0, &words(&[1, 2])).raw(2, 0, &words(&[1, 42])).leaf().records.extend([0; 8]);
    let unwound = Unwound::of(&b.leaf().bytes());
    assert_eq!(unwound.names(), [whole("tiny")]);
    for text in ["damaged records skipped: 1", "lost while recording: 42", "has a damaged size"] {
        unwound.assert_reports(text);
    }
}

#[test]
fn what_cannot_be_unwound_is_refused_with_the_next_step() {
    for data in [&b""[..], b"PERFILE", b"#!/bin/sh\necho hello, world\n"] {
        assert_refused(data, "not a perf.data file; make one with `perf record --call-graph dwarf");
    }
    let data = recording(X86_64);
    assert_refused(&data[..50], "header is damaged or cut short");
    assert_refused(&data[..150], "list of events is damaged or cut short");
    assert_refused(&Builder::new().machine("sparc64").leaf().bytes(), "recorded on `sparc64`");

    let sample_type = u64::from_le_bytes(data[24..32].try_into().unwrap()) as usize + 24;
    for (lacking, message) in [
        (
            field::REGS_USER,
            "without user registers or stacks; record with `perf record --call-graph dwarf",
        ),
        (
            field::STACK_USER,
            "with user registers, but without stacks; `perf-regs unwind --regs` prints",
        ),
    ] {
        let mut data = data.clone();
        data[sample_type + 1] &= !(lacking >> 8) as u8;
        assert_refused(&data, message);
    }
}

#[test]
fn registers_without_stacks_are_printed() {
    let mut data = recording(X86_64);
    let sample_type = u64::from_le_bytes(data[24..32].try_into().unwrap()) as usize + 24;
    data[sample_type + 1] &= !(field::STACK_USER >> 8) as u8;
    let script = write(&data, options(&fixtures()), Format::Script { registers: true }).unwrap();
    assert!(script.contains(&format!(" IP:{:#x}", addresses()[0])), "{script}");
    assert_eq!(Unwound::of(&data).usual(), ("leaf", Some(Stop::NoStackDump)));
}

#[test]
fn a_path_brings_the_folders_that_were_left_beside_it() {
    let folder = tempfile::tempdir().unwrap();
    let (file, beside) = (folder.path().join("a.data"), folder.path().join("a.data.kernel"));
    fs::write(&file, Builder::new().leaf().bytes()).unwrap();
    let is_whole = || {
        let mut unwinder = Unwinder::open(&file, Options::default()).unwrap();
        unwinder.next_trace().unwrap().unwrap().stop().is_none()
    };
    assert!(!is_whole());
    fs::create_dir(&beside).unwrap();
    fs::write(beside.join("root-path"), format!("{}\r\n", fixtures().display())).unwrap();
    assert!(is_whole());
}

#[test]
fn what_was_learnt_about_an_address_holds_only_while_its_mapping_does() {
    let [_, inner, ..] = addresses();
    let mut b = Builder::new();
    b.leaf().fork(200, 200).mmap(PID, [inner - 1, 2, 0], b"/other").leaf().leaf_of(200, 200);
    assert_eq!(
        Unwound::of(&b.bytes()).names(),
        [&whole("tiny"), "tiny;[other];leaf", &whole("tiny")]
    );
}
