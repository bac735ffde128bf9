//! Names for code that was made at run time.

use std::fs;

use perf_regs_uapi::x86::Reg;
use proptest::prelude::*;

use crate::builder::{Builder, PID, sized_text, words};
use crate::made::{Place, frames, function, in_detail};
use crate::{Unwound, folder_with, options, returns};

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

#[test]
fn all_that_perf_takes_for_anonymous_memory_is_named_from_the_map() {
    let mut builder = Builder::new();
    for path in
        ["/anon_hugepage (deleted)", "/SYSV00000000 (deleted)", "/dev/zero (deleted)", "[heap]"]
    {
        sample_at(builder.mmap(PID, [CODE, 4096, 0], path.as_bytes()), PID, 0);
    }
    // MAP_HUGETLB, and simpleperf's mark for JIT code.
    for (protection, flags) in [(7, 0x4_0002), (0x4000, 0)] {
        sample_at(builder.mmap_with([CODE, 4096], protection, flags, b"/marked"), PID, 0);
    }
    sample_at(builder.mmap(PID, [CODE, 4096, 0], b"/mnt/huge/code"), PID, 0);
    let unwound = with_file(&builder, "perf-100.map", b"70000000 8 f\n");
    assert_eq!(leaves(&unwound), ["f", "f", "f", "f", "f", "f", "[code]"]);
}

#[test]
fn the_map_names_what_a_jitdump_lacks_under_the_id_in_its_name() {
    for inner in [PID, 7] {
        let mut builder = started();
        builder.mmap(PID, [CODE + 4096, 4096, 0], format!("/jit-{inner}.dump").as_bytes());
        [0, 16].into_iter().for_each(|offset| sample_at(&mut builder, PID, offset));
        let dump = jitdump(&[load(0, 0, 1, "dumped"), load(0, 16, 2, "cut")]);
        let root = folder_with(&format!("jit-{inner}.dump"), &dump[..dump.len() - 1]);
        fs::write(root.path().join(format!("perf-{inner}.map")), "70000000 20 mapped\n").unwrap();
        assert_eq!(
            leaves(&Unwound::with(&builder.bytes(), options(root.path()))),
            ["dumped", "mapped"]
        );
    }
}

#[test]
#[ignore = "needs the right to make namespaces: make test runs it"]
fn a_running_containers_map_is_found_by_the_id_that_it_sees() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    // /proc is still the host's, so it gives the outer id.
    let script = "mount -t tmpfs none /tmp; echo 70000000 8 contained >/tmp/perf-$$.map
                  read -r pid _ </proc/self/stat; echo $pid; read -r _";
    let mut unshare = Command::new("unshare");
    unshare.args(["--map-root-user", "--mount", "--pid", "--kill-child", "sh", "-ec", script]);
    let mut child = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let (pid, mut builder) = (line.parse().unwrap(), Builder::empty());
    sample_at(builder.mmap(pid, [CODE, 4096, 0], b"//anon"), pid, 0);
    assert_eq!(leaves(&Unwound::of(&builder.bytes())), ["contained"]);
    child.wait().unwrap();
    assert_eq!(leaves(&Unwound::of(&builder.bytes())), ["[anon]"]);
}

/// A table for 16 bytes of code that it follows, with the return address `depth` words up the
/// stack.
fn unwinding_info(depth: u8) -> (u32, u64, Vec<u8>) {
    let cie = [
        20, 0, 0, 0, 0, 0, 0, 0, 1, b'z', b'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0,
    ];
    let fde = [20, 28, -(16 + 32), 16].map(i32::to_le_bytes).concat();
    let (rows, header) = ([0, 0x0e, 8 * (depth + 1), 0, 0, 0, 0, 0], [0xff; 8]);
    (4, 0, [&words(&[56, 8, 56])[..], &cie, &fde, &rows, &header].concat())
}

#[test]
fn a_jitdump_gives_the_table_and_the_lines_of_what_was_there_at_the_time() {
    let entry =
        |offset, line, file: &[u8]| [&words(&[CODE + offset, line])[..], file, &[0]].concat();
    let lines = (2, 0, [words(&[CODE, 2]), entry(0, 7, b"a.py"), entry(12, 9, b"\xff")].concat());
    let moved = (1, 3000, words(&[0, CODE + 32, CODE, CODE + 32, 16, 1]));
    let (first, second) = (load(0, 0, 1, "first"), load(5000, 0, 2, "second"));
    let dump = jitdump(&[lines, unwinding_info(1), first, moved, unwinding_info(2), second]);

    // The leaf returns into the generated code, which returns to `outer` or to `_start`.
    let (mut builder, [.., outer, start]) = (with_clock(), &returns()[..]) else { unreachable!() };
    let entry = crate::made::function(&crate::fixtures().join(crate::X86_64), "leaf").start;
    for (time, offset) in [(2000, 12), (2100, 13), (4000, 45), (6000, 12)] {
        builder.at(time).sample(|s| {
            (s.ip, *s.register(Reg::Ip), *s.register(Reg::Bp)) = (entry, entry, 0);
            s.stack = words(&[CODE + offset, 0, *outer, *start]);
        });
    }
    let root = folder_with(&DUMP[1..], &dump);
    fs::write(root.path().join(crate::X86_64), crate::program(crate::X86_64)).unwrap();
    let samples = frames(&builder, in_detail(root.path().into())).0;
    let expected =
        ["first a.py:7 < outer", "first a.py:9 < outer", "first a.py:9 < outer", "second < _start"];
    assert!(samples.iter().zip(expected).all(|(sample, it)| sample.contains(it)), "{samples:#?}");
}

#[test]
fn the_frame_pointer_is_followed_through_a_file_that_is_no_elf_file() {
    let stack = |name: &str, contents: &[u8]| {
        let mut builder = Builder::new();
        builder.mmap(PID, [CODE, 4096, 0], format!("/app/{name}").as_bytes()).sample(|s| {
            (s.ip, *s.register(Reg::Ip), *s.register(Reg::Bp)) = (CODE, CODE, *s.register(Reg::Sp));
            s.stack = words(&[0, returns()[3]]);
        });
        let root = folder_with("app/present", contents);
        frames(&builder, |options| options.sysroots.push(root.path().into())).0.remove(0)
    };
    assert_eq!(stack("present", b"MZ\0\0"), "[present] < _start");
    assert_eq!(stack("Absent.dll", b""), "[Absent.dll] < _start");
    assert_eq!(
        [stack("present", b"\x7fELF, damaged"), stack("absent", b"")],
        ["[present]", "[absent]"]
    );
}

#[test]
fn code_in_a_binary_is_generated_if_it_has_no_table_and_the_runtime_lists_it() {
    let place = Place::new(
        "echo '.type blob, @function; blob: .fill 64, 1, 0xcc; .size blob, 64
            .type own, @function; own: .cfi_startproc; ret; .cfi_endproc; .size own, 1' > v8.s
        x86_64-linux-gnu-gcc -shared -nostdlib -o libv8.so v8.s",
    );
    let library = place.path("libv8.so");
    let mut builder = Builder::new();
    builder.mmap(PID, [CODE, 8192, 0], b"/libv8.so");
    let [blob, own] = ["blob", "own"].map(|name| CODE + function(&library, name).start);
    for ip in [blob + 24, blob + 56, own] {
        builder.sample(|s| {
            (s.ip, *s.register(Reg::Ip), *s.register(Reg::Bp)) = (ip, ip, *s.register(Reg::Sp));
            s.stack = words(&[returns()[3]; 2]);
        });
    }
    let map = format!("{blob:x} 20 Builtin:Entry\n{own:x} 1 Listed\n");
    fs::write(place.path("perf-100.map"), map).unwrap();
    let (stacks, _) = frames(&builder, |options| options.sysroots.push(place.path("")));
    assert_eq!(stacks, ["Builtin:Entry < _start", "blob", "own < _start"]);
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
