//! Names for code that was made at run time.

use std::fs;

use perf_regs_uapi::x86::Reg;
use proptest::prelude::*;

use crate::builder::{Builder, PID, sized_text, words};
use crate::{Unwound, folder_with, options};

const CODE: u64 = 0x7000_0000;
const DUMP: &str = "/home/user/jit-100.dump";

fn started() -> Builder {
    let mut builder = Builder::new();
    builder.mmap(PID, [CODE, 4096, 0], b"//anon");
    builder
}

fn sample_at(builder: &mut Builder, pid: u32, offset: u64) {
    builder.sample(|s| {
        (s.pid, s.tid, s.ip, *s.register(Reg::Ip)) = (pid, pid, CODE + offset, CODE + offset);
    });
}

fn leaves(unwound: &Unwound) -> Vec<&str> {
    unwound.names().into_iter().map(|stack| stack.rsplit(';').next().unwrap()).collect()
}

fn with_file(builder: &Builder, path: &str, contents: &[u8]) -> Unwound {
    Unwound::with(&builder.bytes(), options(folder_with(path, contents).path()))
}

#[test]
fn a_perf_map_names_exactly_what_it_covers() {
    let mut builder = started();
    for offset in [0, 0xf, 0x10, 0x2a] {
        sample_at(&mut builder, PID, offset);
    }
    for map in [
        "70000000 10 JS:*fib /a b.js:1\n7000002a 1 py::f@2\n7000",
        "\u{feff}0x7000002A  0X1\tpy::f@2 \r\n\r\nnonsense\r\n 0x70000000 0x10 JS:*fib /a b.js:1",
    ] {
        let unwound = with_file(&builder, "tmp/perf-100.map", map.as_bytes());
        assert_eq!(
            leaves(&unwound),
            ["JS:*fib /a b.js:1", "JS:*fib /a b.js:1", "[anon]", "py::f@2"]
        );
        assert!(!unwound.summary.to_string().contains("several functions"));
    }
}

#[test]
fn of_two_functions_at_an_address_the_last_is_shown_with_a_warning() {
    let mut builder = started();
    sample_at(&mut builder, PID, 8);
    let unwound = with_file(&builder, "perf-100.map", b"70000008 8 old\n70000000 20 new\n");
    assert_eq!(leaves(&unwound), ["new"]);
    unwound.assert_reports("perf-100.map has several functions at one address");
}

#[test]
fn a_child_has_its_own_map_and_then_its_parents() {
    let mut builder = started();
    builder.fork(200, 200);
    for (pid, offset) in [(PID, 0), (200, 0), (200, 8)] {
        sample_at(&mut builder, pid, offset);
    }
    let root = folder_with("perf-100.map", b"70000000 8 parents\n70000008 8 inherited\n");
    fs::write(root.path().join("perf-200.map"), "70000000 8 childs\n").unwrap();
    let unwound = Unwound::with(&builder.bytes(), options(root.path()));
    assert_eq!(leaves(&unwound), ["parents", "childs", "inherited"]);
}

fn jitdump(records: &[(u32, u64, Vec<u8>)]) -> Vec<u8> {
    let mut file = [b"DTiJ\x01\0\0\0\x28\0\0\0".to_vec(), vec![0; 28]].concat();
    for (kind, time, body) in records {
        file.extend([*kind, 16 + body.len() as u32].map(u32::to_le_bytes).concat());
        file.extend([&time.to_le_bytes()[..], body].concat());
    }
    file
}

fn load(time: u64, offset: u64, index: u64, name: &str) -> (u32, u64, Vec<u8>) {
    let fields = words(&[0, CODE + offset, CODE + offset, 16, index]);
    (0, time, [&fields[..], name.as_bytes(), &[0; 17]].concat())
}

/// A recording with a clock, as from `perf record -k 1`, of a process that has mapped [`DUMP`].
fn with_clock() -> Builder {
    let mut builder = started();
    builder.feature(29, &words(&[1, 0, 0])).mmap(PID, [CODE + 4096, 4096, 0], DUMP.as_bytes());
    builder
}

#[test]
fn a_jitdump_names_what_was_there_at_the_time() {
    let moved = (1, 5000, words(&[0, CODE + 32, CODE, CODE + 32, 16, 1]));
    let dump = jitdump(&[load(3000, 0, 1, "first"), moved, load(6000, 0, 2, "second")]);
    let mut builder = with_clock();
    for (time, offset) in [(2000, 4), (4000, 4), (4100, 36), (5500, 36), (7000, 4)] {
        sample_at(builder.at(time), PID, offset);
    }
    let unwound = with_file(&builder, &DUMP[1..], &dump);
    assert_eq!(leaves(&unwound), ["[anon]", "first", "[anon]", "first", "second"]);
}

#[test]
fn this_machines_file_is_not_used_for_anothers_recording() {
    let folder = folder_with("jit-100.dump", &jitdump(&[load(0, 0, 1, "named")]));
    let path = folder.path().join("jit-100.dump");
    let mut builder = started();
    builder.mmap(PID, [CODE + 4096, 4096, 0], path.to_str().unwrap().as_bytes());
    sample_at(&mut builder, PID, 0);
    assert_eq!(leaves(&Unwound::of(&builder.bytes())), ["named"]);

    builder.feature(3, &sized_text("another-machine"));
    let unwound = Unwound::of(&builder.bytes());
    assert_eq!(leaves(&unwound), ["[anon]"]);
    unwound.assert_reports("jit-100.dump was not used");
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn damage_after_a_jitdump_record_leaves_that_one_whole(at in 0..70usize, byte: u8, cut: bool) {
        let first = load(0, 0, 1, "first");
        let at = at + jitdump(std::slice::from_ref(&first)).len();
        let mut dump = jitdump(&[first, load(u64::MAX / 2, 64, 2, "second")]);
        if cut { dump.truncate(at) } else { dump[at] = byte }
        let mut builder = with_clock();
        sample_at(&mut builder, PID, 0);
        let unwound = with_file(&builder, &DUMP[1..], &dump);
        prop_assert_eq!(leaves(&unwound), ["first"]);
    }
}
