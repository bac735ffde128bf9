//! The summary's advice fits the recording: it never asks for what was done, or cannot help.

use perf_regs_uapi::sample::{context, field, misc};

use crate::builder::{Attr, Builder, DUMPS, PID, words};
use crate::{Unwound, addresses};

/// The one remedy in the summary.
#[track_caller]
fn remedy(b: &Builder) -> String {
    let summary = Unwound::of(&b.bytes()).summary.to_string();
    let remedies: Vec<_> = summary.lines().filter_map(|line| line.split_once("remedy: ")).collect();
    assert_eq!(remedies.len(), 1, "{summary}");
    remedies[0].1.into()
}

/// A dump of `size` bytes, of `asked` for, that the stack goes on beyond.
fn small_dump(size: usize, asked: u64) -> Builder {
    let mut b = Builder::new();
    let event = b.event("faults", Attr { dump_size: asked, ..Attr::with(DUMPS) });
    // The leaf has no frame, so this is the leaf called by itself, again and again.
    let stack = words(&vec![b.leaf.ip + 1; size / 8]);
    b.sample(|s| (s.event, s.stack) = (event, stack));
    b
}

#[test]
fn a_larger_dump_is_advised_only_if_there_can_be_one() {
    let larger = remedy(&small_dump(64, 64));
    assert!(larger.contains("dwarf,65528") && larger.contains("perf_regs.stack=live"), "{larger}");
    assert!(remedy(&small_dump(65_000, 65_528)).starts_with("no dump can be larger"));
    assert!(remedy(&small_dump(64, 8192)).starts_with("none: "));
}

#[test]
fn dwarf_is_advised_only_for_an_event_that_lacks_it() {
    let mut b = Builder::new();
    b.sample(|s| (s.mode, s.registers) = (misc::KERNEL, vec![0]));
    assert!(!Unwound::of(&b.bytes()).summary.to_string().contains("remedy"));

    let mut b = Builder::new();
    b.sample(|s| s.mode = misc::GUEST_KERNEL);
    assert!(remedy(&b).starts_with("record inside the guest"));

    let mut b = Builder::new();
    // exclude_callchain_user
    let event = b.event("faults", Attr { flags: 1 << 22, ..Attr::with(field::REGS_USER) });
    assert!(remedy(b.sample(|s| s.event = event)).ends_with("--call-graph dwarf"));
}

#[test]
fn frame_pointers_are_advised_only_where_they_ended_the_chain() {
    let [leaf, inner, ..] = addresses();
    let ended = |chain: &[u64], recorder| {
        let mut b = Builder::new();
        let event = b.event("faults", Attr::default());
        remedy(b.command_line(recorder).chain(event, chain))
    };
    assert!(ended(&[leaf, inner], "perf record").contains("-fno-omit-frame-pointer"));
    assert!(ended(&[inner; 127], "perf record").contains("kernel.perf_event_max_stack"));
    assert!(ended(&[leaf, inner], "/bin/simpleperf record").starts_with("none"));

    // MIPS's kernel gives no user addresses at all.
    let mut b = Builder::new();
    let event = b.event("faults", Attr::default());
    b.sample(|s| (s.event, s.callchain) = (event, vec![context::USER]));
    assert!(remedy(&b).starts_with("record with --call-graph dwarf"));
}

#[test]
fn a_larger_buffer_is_advised_only_if_records_were_lost() {
    let mut b = Builder::empty();
    b.comm(PID, b"tiny", true).leaf();
    assert!(remedy(&b).starts_with("none: "));
    assert!(remedy(b.raw(2, 0, &words(&[1, 42]))).contains("-m 1024"));
}

#[test]
fn compiler_flags_are_not_advised_for_code_made_at_run_time() {
    let mut b = Builder::new();
    b.mmap(PID, b.code, b"//anon").leaf.stack.fill(0x55);
    assert!(remedy(b.leaf()).starts_with("none: "));
}
