//! Each spelling gives the `perf_event_attr` that the real perf makes of it.

use std::collections::BTreeMap;
use std::process::Command;

use perf_regs_events::flag;
use perf_regs_recorder::spelling::{Rate, Spec, parse};

/// Any machine has the software events and the breakpoints. perf stops at the first that does not
/// open, so the others stand alone.
const SPELLINGS: &str = "cycles cpu-cycles:u instructions:k cache-references:h cache-misses:uk branches:p \
    branch-instructions:ppp branch-misses:G bus-cycles:H idle-cycles-frontend:GH stalled-cycles-backend:I \
    ref-cycles:D cycles:e cycles:uG r1a8 r1A8:u L1-dcache-load-misses L1-icache-loads:u l1d-misses LLC-stores \
    L2-prefetch-miss dTLB-store-misses iTLB-load-misses branch-loads branch-load-misses node-read-access \
    cpu-clock,task-clock,faults,minor-faults,major-faults,cs,migrations,alignment-faults,emulation-faults \
    page-faults/period=1/u,context-switches/freq=9,max-stack=5/,cpu-migrations/no-inherit,period=0x10/k \
    software/config=2/,software/config=1,config1=7,name=mine/u {cs,faults:k}:u named{cs,faults}:D,cs \
    mem:0x1000,mem:4096/8:w,mem:0x1000:x,mem:0x1000/2:rw:u";

const FLAGS: [(&str, u32); 9] = [
    ("inherit", flag::INHERIT),
    ("pinned", flag::PINNED),
    ("exclusive", flag::EXCLUSIVE),
    ("exclude_user", flag::EXCLUDE_USER),
    ("exclude_kernel", flag::EXCLUDE_KERNEL),
    ("exclude_hv", flag::EXCLUDE_HV),
    ("exclude_idle", flag::EXCLUDE_IDLE),
    ("exclude_host", flag::EXCLUDE_HOST),
    ("exclude_guest", flag::EXCLUDE_GUEST),
];
/// What an event without a rate of its own gets, from `-c`.
const COUNT: u64 = 12345;

fn ours(spec: &Spec) -> BTreeMap<&'static str, u64> {
    let attr = &spec.attr;
    let (is_frequency, rate) = match spec.rate.unwrap_or(Rate::Period(COUNT)) {
        Rate::Frequency(frequency) => (1, frequency),
        Rate::Period(period) => (0, period),
    };
    let numbers = [
        ("type", attr.kind.into()),
        ("config", attr.config),
        ("{ bp_addr, config1 }", attr.bp_addr),
        ("{ bp_len, config2 }", attr.bp_len),
        ("bp_type", attr.bp_type.into()),
        ("precise_ip", attr.precision().into()),
        ("sample_max_stack", attr.max_stack.into()),
        ("{ sample_period, sample_freq }", rate),
        ("freq", is_frequency),
        ("disabled", (!spec.is_member).into()),
    ];
    numbers.into_iter().chain(FLAGS.map(|(name, flag)| (name, attr.has(flag).into()))).collect()
}

/// perf prints the fields that are not 0, for each try at opening an event. An event's last try is
/// the one that opens, and the first of the first event is as it was spelled.
fn perfs(spelling: &str) -> Vec<BTreeMap<String, u64>> {
    let options =
        format!("record -vv -N -B --no-bpf-event -m 1 -c {COUNT} -o /dev/null -e {spelling} true");
    let output = Command::new("perf").args(options.split(' ')).output().unwrap();
    let field = |line: &str| {
        let (name, value) = line.trim().rsplit_once(' ')?;
        let value =
            value.strip_prefix("0x").map_or(value.parse(), |hex| u64::from_str_radix(hex, 16));
        Some((name.trim().to_owned(), value.ok()?))
    };
    let text = String::from_utf8_lossy(&output.stderr);
    let attrs = text.split("perf_event_attr:\n").skip(1);
    attrs
        .map(|attr| {
            attr.lines().take_while(|line| line.starts_with("  ")).filter_map(field).collect()
        })
        .collect()
}

fn check(spelling: &str) {
    let (specs, perfs) = (parse(spelling).unwrap(), perfs(spelling));
    assert!(specs.len() <= perfs.len(), "{spelling}: perf has {perfs:?}");
    for (spec, perfs) in specs.iter().zip(perfs) {
        for (name, value) in ours(spec) {
            assert_eq!(
                value,
                perfs.get(name).copied().unwrap_or(0),
                "{name} of {} in {spelling}",
                spec.name
            );
        }
    }
}

#[test]
#[ignore = "needs perf: make test runs it"]
fn every_spelling_means_what_it_means_to_perf() {
    SPELLINGS.split_whitespace().for_each(check);
}

/// These differ between machines, so each PMU's first is taken.
#[test]
#[ignore = "needs perf: make test runs it"]
fn an_event_of_sysfs_has_perfs_type_and_config() {
    for pmu in std::fs::read_dir("/sys/bus/event_source/devices").unwrap().flatten() {
        let events = std::fs::read_dir(pmu.path().join("events")).into_iter().flatten().flatten();
        let names = events.map(|event| event.file_name().into_string().unwrap());
        if let Some(name) = names.filter(|name| !name.contains('.')).min() {
            check(&format!("{}/{name}/", pmu.file_name().display()));
        }
    }
}

#[test]
fn letter_case_and_spaces_do_not_matter() {
    let attrs =
        |text| parse(text).unwrap().iter().map(|spec| (spec.attr, spec.rate)).collect::<Vec<_>>();
    assert_eq!(
        attrs(" CPU-Clock:u , Faults/ Period = 2 /\r\n"),
        attrs("cpu-clock:u,faults/period=2/")
    );
}

#[test]
fn a_wrong_spelling_says_what_is_wrong() {
    for (text, words) in [
        ("", "no event ``"),
        ("cycles,", "no event ``"),
        ("cycles:z", "are not modifiers"),
        ("cycles:pppp", "as precise"),
        ("cycles/period=1", "end with `/`"),
        ("cycles/period=0/", "from 1 to"),
        ("cycles/colour=red/", "no term `colour`"),
        ("{cycles,cs", "ends with `}`"),
        ("cycles}", "left over"),
        ("mem:here", "mem:ADDRESS"),
        ("gr\u{f6}\u{df}e", "no event"),
    ] {
        let failure = parse(text).unwrap_err();
        assert!(failure.text.contains(words), "{text}: {}", failure.text);
    }
}
