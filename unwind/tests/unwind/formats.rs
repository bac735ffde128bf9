//! The formats that are text.

use perf_regs_uapi::sample::field;
use perf_regs_uapi::x86::Reg;
use perf_regs_unwind::{Error, Format};
use serde_json::{Value, json};

use crate::builder::{Attr, Builder, DUMPS, PID, flag};
use crate::{
    WHOLE, X86_64, addresses, fixtures, line_of, options, printed, program, unwinder, write,
};

fn text(b: &Builder, format: Format) -> String {
    write(&b.bytes(), options(&fixtures()), format).unwrap()
}

#[test]
fn script_is_laid_out_as_perfs() {
    let mut b = Builder::new();
    let offset = b.leaf.ip - b.code[0] + b.code[2];
    let script = text(b.at(12_345_678_000).leaf(), Format::Script { registers: true });
    let lines: Vec<_> = script.lines().collect();
    assert_eq!(lines[0], "tiny   100    12.345678:       1000 cpu-clock: ");
    assert!(lines[1].starts_with(&format!("\t{offset:16x} leaf+0x")), "{script}");
    assert!(lines[5].contains(" _start+0x") && lines[5].ends_with(" (/opt/x86_64-x86-64)"));
    assert!(
        lines[6].starts_with(" ABI:2    AX:0x")
            && lines[6].contains(&format!(" IP:{:#x} ", b.leaf.ip))
    );
    assert_eq!(lines[7..], [""]);
    assert!(!text(&b, Format::Script { registers: false }).contains("ABI"));
}

#[test]
fn json_has_a_sample_on_each_line() {
    let mut b = Builder::new();
    b.leaf().sample(|s| s.stack.truncate(8));
    let lines = text(&b, Format::Json { registers: true });
    let samples: Vec<Value> =
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [whole, short] = &samples[..] else { panic!("{lines}") };
    let pick =
        |sample: &Value| json!([sample["tid"], sample["abi"], sample["whole"], sample["stop"]]);
    assert_eq!(pick(whole), json!([PID, "x86-64", true, null]));
    assert_eq!(pick(short), json!([PID, "x86-64", false, "stack dump too small"]));
    assert_eq!(whole["frames"][4]["symbol"], "_start");
    assert_eq!(whole["frames"][0]["address"], format!("{:#x}", b.leaf.ip));
    assert_eq!(whole["regs"]["sp"], format!("{:#x}", b.leaf.register(Reg::Sp)));
}

#[test]
fn folded_and_svg_count_samples() {
    let mut b = Builder::new();
    assert_eq!(text(&b, Format::Folded), "");
    assert!(matches!(write(&b.bytes(), options(&fixtures()), Format::Svg), Err(Error::NoSamples)));
    b.leaf().sample(|s| s.stack.truncate(8)).leaf().leaf();
    assert_eq!(text(&b, Format::Folded), format!("tiny;{WHOLE} 3\ntiny;inner;leaf 1\n"));
    assert!(text(&b, Format::Svg).contains("<title>outer (3 samples, 75.00%)</title>"));
}

#[test]
fn odd_names_stay_text() {
    let (root, mut binary) = (tempfile::tempdir().unwrap(), program(X86_64));
    while let Some(at) = binary.windows(5).position(|bytes| bytes == b"leaf\0") {
        binary[at..][..4].copy_from_slice(b"&; 7");
    }
    std::fs::write(root.path().join(X86_64), binary).unwrap();
    let data = Builder::new().comm(PID, b"# <a>\"\n\x1b\xff", false).leaf().bytes();
    let text = |format| write(&data, options(root.path()), format).unwrap();

    let script = text(Format::Script { registers: false });
    assert!(script.starts_with("# <a>\"\\n\\u{1b}\u{fffd}   100 ") && script.contains(" &; 7+0x"));
    assert_eq!(
        text(Format::Folded),
        "_# <a>\"\\n\\u{1b}\u{fffd};_start;outer;middle;inner;&:_7 1\n"
    );
    let sample: Value = serde_json::from_str(&text(Format::Json { registers: false })).unwrap();
    assert_eq!(sample["comm"], "# <a>\"\n\x1b\u{fffd}");
    assert_eq!(sample["frames"][0]["symbol"], "&; 7");
    let svg = text(Format::Svg);
    assert!(svg.contains("<title>_# &lt;a&gt;") && svg.contains("<title>&amp;:_7 (1 samples"));
    assert!(!svg.contains("<a>") && !svg.contains('\x1b'));
}

#[test]
fn a_callers_line_is_that_of_its_call_and_inlined_frames_have_theirs() {
    let mut b = Builder::new();
    b.leaf();
    let print = |format, lines| {
        printed(unwinder(&b, |options| (options.inline, options.lines) = (true, lines)), format).0
    };
    let json = Format::Json { registers: false };
    let sample: Value = serde_json::from_str(&print(json, true)).unwrap();
    let callers = &sample["frames"].as_array().unwrap()[1..];
    let calls = [
        ("inner", "leaf();"),
        ("inlined", "inner();"),
        ("middle", "inlined();"),
        ("outer", "middle();"),
        ("_start", "outer();"),
    ];
    assert_eq!(callers.len(), calls.len());
    let script = print(Format::Script { registers: false }, true);
    let script: Vec<&str> = script.lines().skip(3).collect();
    for ((frame, lines), (function, call)) in callers.iter().zip(script.chunks(2)).zip(calls) {
        assert_eq!(json!([frame["symbol"], frame["line"]]), json!([function, line_of(call)]));
        assert!(frame["file"].as_str().unwrap().ends_with("/tiny.c"), "{frame}");
        assert!(lines[0].contains(function), "{lines:?}");
        assert!(lines[1].ends_with(&format!("/tiny.c:{}", line_of(call))), "{lines:?}");
    }
    assert!(!print(json, false).contains("tiny.c"));
}

#[test]
fn a_flame_graphs_title_names_the_command_the_event_and_the_unit() {
    let mut b = Builder::new();
    assert!(text(b.leaf(), Format::Svg).contains(">tiny: cpu-clock in samples</text>"));

    b.event("dummy", Attr { flags: flag::ENABLE_ON_EXEC, ..Attr::with(DUMPS) });
    b.command_line("/usr/bin/perf record -o tiny -- ./tiny <a>&");
    assert!(text(&b, Format::Svg).contains(">./tiny &lt;a&gt;&amp;: cpu-clock in samples</text>"));
}

#[test]
fn reversed_stacks_start_at_the_innermost_function() {
    let mut b = Builder::new();
    b.leaf().sample(|s| s.stack.truncate(8));
    let reversed = |format| printed(unwinder(&b, |options| options.reverse = true), format).0;
    assert_eq!(
        reversed(Format::Folded),
        "leaf;inner;middle;outer;_start;tiny 1\nleaf;inner;tiny 1\n"
    );
    assert_eq!(reversed(Format::Svg).matches("<title>leaf (2 samples, 100.00%)").count(), 1);
}

/// The narrowest box is a ten-thousandth of the whole.
#[test]
fn what_is_too_narrow_to_draw_still_counts_in_the_boxes_below() {
    let [leaf, inner, middle, outer, start] = addresses();
    let mut b = Builder::new();
    let event = b.event("faults", Attr::with(field::PERIOD));
    b.leaf.period = 999_900;
    b.chain(event, &[middle, outer, start]);
    b.leaf.period = 50;
    b.chain(event, &[leaf, inner, outer, start]).chain(event, &[middle, inner, outer, start]);
    let svg = text(&b, Format::Svg);
    let boxes: Vec<&str> =
        svg.split("<title>").skip(1).flat_map(|it| it.split('<').next()).collect();
    for (name, events) in [("outer", "1,000,000"), ("middle", "999,900"), ("inner", "100")] {
        let title = format!("{name} ({events} events, ");
        assert!(boxes.iter().any(|it| it.starts_with(&title)), "{boxes:?}");
    }
    // Those three stand on all, tiny and _start.
    assert_eq!(boxes.len(), 6, "{boxes:?}");
}

#[test]
fn a_flame_graph_colours_each_kind_of_code_and_can_merge_threads() {
    const KERNEL: u64 = 0xffff_ffff_8100_0000;
    let mut b = crate::builder::Builder::new();
    b.mmap(100, [1 << 32, 4096, 0], b"//anon").mmap(100, [1 << 33, 4096, 0], b"/lib/libz.so.1");
    b.leaf().fork(100, 101).comm(101, b"worker", false).leaf_of(100, 101);
    for (mode, ip) in [(2, 1 << 32), (2, 1 << 33), (1, KERNEL)] {
        b.sample(|s| (s.mode, s.ip, s.registers, s.stack) = (mode, ip, vec![0], vec![]));
    }
    let svg =
        |merges| crate::printed(crate::unwinder(&b, |it| it.merge_threads = merges), Format::Svg).0;
    let (apart, merged) = (svg(false), svg(true));
    assert_eq!([&apart, &merged].map(|svg| svg.matches("<title>leaf (").count()), [2, 1]);
    let hue = |name: &str| {
        let fill =
            merged.split(&format!("<title>{name} (")).nth(1).unwrap().split("rgb(").nth(1).unwrap();
        let parts = fill.split([',', ')']).take(3).map(|part| part.parse::<u8>().unwrap() > 155);
        Vec::from_iter(parts)
    };
    assert_eq!(
        ["leaf", "[libz.so.1]", "[anon]", "[kernel.kallsyms]"].map(hue),
        [[true, false, false], [true, true, false], [false, true, false], [false, true, true]]
    );
}
