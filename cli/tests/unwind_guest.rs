//! Records known call chains with the real perf in guests, and unwinds them on the host.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use perf_regs_kernel_build::Target;
use perf_regs_kernel_build::process::output;
use perf_regs_kernel_build::target::UserAbi;
use serde_json::Value;
use tempfile::{TempDir, tempdir};

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../unwind/tests/programs");

/// The stack in each leaf of `scenes.c`. `*` is any run of the C library's frames.
const SCENES: [&str; 10] = [
    "* main play outer middle inner chain_leaf",
    "* main play recursion recurse*20 recursion_leaf",
    "* main play sort * compare qsort_leaf",
    "* main play signals * sigreturn on_signal signal_leaf",
    "* main play signals * sigreturn on_siginfo siginfo_leaf",
    "* main play variable_frame alloca_leaf",
    "* thread play thread_leaf",
    "* coroutine play context_leaf",
    "* main play child_leaf",
    "* main finish play noreturn_leaf",
];
const SVE_SCENE: &str = "* main vector_lengths play scalable_frame sve_leaf";

/// Its builds: the ABI unless it is for all, a name, and flags after `-O2 -fomit-frame-pointer`.
const BUILDS: [(Option<&str>, &str, &str); 6] = [
    (None, "static", "-static"),
    (None, "pie", "-fPIE -pie -g"),
    (None, "fp", "-fno-omit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables"),
    (Some("aarch64"), "sve", "-march=armv8.3-a+sve -mbranch-protection=pac-ret+leaf"),
    (Some("aarch32"), "thumb", "-mthumb -funwind-tables"),
    (Some("aarch32"), "arm", "-marm -funwind-tables"),
];

/// A folder to work in.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempdir().unwrap())
    }

    fn compile(&self, abi: &UserAbi, source: &str, name: &str, flags: &str) {
        let mut gcc = abi.gcc();
        gcc.args(["-O2", "-fomit-frame-pointer", "-Wall", "-Wextra", "-Werror", "-o", name]);
        gcc.args(flags.split_whitespace()).arg(Path::new(PROGRAMS).join(source));
        output(gcc.current_dir(&self.0)).unwrap();
    }

    /// Runs a command line that must succeed, and returns its output.
    fn run(&self, line: &str) -> String {
        let (program, arguments) = line.split_once(' ').unwrap();
        let program =
            if program == "perf-regs" { env!("CARGO_BIN_EXE_perf-regs") } else { program };
        let mut command = Command::new(program);
        let done = command.args(arguments.split(' ')).current_dir(&self.0).output().unwrap();
        eprint!("$ {line}\n{}", String::from_utf8_lossy(&done.stderr));
        assert!(done.status.success(), "{}", done.status);
        String::from_utf8(done.stdout).unwrap()
    }

    fn unwind(&self, file: &str) -> Vec<Value> {
        let lines = self.run(&format!("perf-regs unwind {file} --format json --regs"));
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

fn frames(sample: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    sample["frames"].as_array().unwrap().iter()
}

/// A sample's user stack, written as in [`SCENES`].
fn outline(sample: &Value) -> String {
    let is_own = |name: &&str| {
        SCENES
            .iter()
            .chain([&SVE_SCENE])
            .flat_map(|scene| scene.split([' ', '*']))
            .any(|own| own == *name)
    };
    let names = frames(sample).rev().filter_map(|frame| match frame["kind"].as_str().unwrap() {
        "user" => Some(frame["symbol"].as_str().filter(is_own).unwrap_or("*")),
        "sigreturn" => Some("sigreturn"),
        _ => None,
    });
    let names: Vec<&str> = names.collect();
    let runs = names.chunk_by(|a, b| a == b).map(|run| match run {
        [name] | [name @ "*", ..] => name.to_string(),
        _ => format!("{}*{}", run[0], run.len()),
    });
    runs.collect::<Vec<_>>().join(" ")
}

/// That kernel cannot read a task's memory until the very end of the switch to it.
fn is_switching_on_s390(sample: &Value) -> bool {
    let mut names = frames(sample).filter_map(|frame| frame["symbol"].as_str());
    sample["abi"] == "s390x"
        && sample["stop"] == "stack not readable"
        && names.any(|name| name.starts_with("finish_task_switch"))
}

/// Every sample in a leaf is whole and right, and every leaf was sampled.
fn check_scenes(samples: &[Value], program: &str, abi: &str) {
    let mut seen = BTreeSet::new();
    for sample in samples.iter().filter(|sample| sample["comm"] == program) {
        let outline = outline(sample);
        if outline.ends_with("_leaf") && !is_switching_on_s390(sample) {
            assert!(
                sample["whole"] == true && sample["abi"] == abi,
                "{program}: {outline}: {sample}"
            );
            seen.insert(outline);
        }
    }
    let sve = program.ends_with("sve").then_some(SVE_SCENE);
    assert_eq!(seen, SCENES.into_iter().chain(sve).map(String::from).collect(), "{program}");
}

/// Records every build for every ABI of the target into one file. The dump must hold a signal
/// frame.
fn check_target(name: &str, stack_size: u32) -> Vec<Value> {
    let (folder, target) = (Folder::new(), Target::named(name).unwrap());
    folder.compile(target.native(), "launch.c", "launch", "-static");
    let mut programs = BTreeMap::new();
    for abi in target.abis {
        for (_, build, flags) in
            BUILDS.iter().filter(|build| build.0.is_none_or(|only| only == abi.name))
        {
            let program = format!("{}-{build}", abi.name);
            folder.compile(abi, "scenes.c", &program, flags);
            programs.insert(program, abi.name);
        }
    }
    let list: Vec<&str> = programs.keys().map(String::as_str).collect();
    folder.run(&format!(
        "perf-regs record {name} -e cpu-clock --stack-size {stack_size} -o all.data -- launch {}",
        list.join(" ")
    ));
    let samples = folder.unwind("all.data");

    for (program, abi) in &programs {
        check_scenes(&samples, program, abi);
    }
    let any_frame = |test: fn(&Value) -> bool| {
        samples.iter().any(|s| s["whole"] == true && frames(s).any(test))
    };
    assert!(any_frame(|frame| frame["kind"] == "kernel" && frame["symbol"].is_string()));
    assert!(any_frame(|frame| frame["kind"] == "user" && frame["module"] == "[vdso]"));

    // Outside the leaves too: in the C library, the loader, the vDSO and system calls. The other
    // causes come with exec and exit, when a task has no stack to dump.
    let causes = ["binary not found", "wrong build id", "no unwind table", "bad unwind table"];
    let failed: Vec<_> =
        samples.iter().filter(|s| causes.iter().any(|stop| s["stop"] == *stop)).collect();
    assert!(failed.len() * 100 <= samples.len(), "{} samples, such as {}", failed.len(), failed[0]);
    samples
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn x86_64_stacks_are_whole() {
    check_target("x86_64", 8192);
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn i386_stacks_are_whole() {
    check_target("i386", 8192);
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn arm64_stacks_are_whole_at_three_vector_lengths() {
    let samples = check_target("arm64", 8192);
    let in_sve = samples.iter().filter(|sample| outline(sample) == SVE_SCENE);
    let lengths: BTreeSet<_> =
        in_sve.map(|sample| sample["regs"]["vg"].as_str().unwrap()).collect();
    assert_eq!(lengths, ["0x2", "0x4", "0x8"].into());
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn mips64el_stacks_are_whole() {
    check_target("mips64el", 2048);
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn mips_stacks_are_whole() {
    check_target("mips", 2048);
}

#[test]
#[ignore = "boots the other targets: make test-all runs it"]
fn extended_stacks_are_whole_on_the_other_targets() {
    for target in Target::OTHERS {
        check_target(target.name, 8192);
    }
}

/// The emulated PMU really skids.
#[test]
#[ignore = "boots guests: make test runs it"]
fn arm64_skidded_samples_unwind() {
    let folder = Folder::new();
    folder.compile(Target::named("arm64").unwrap().native(), "calls.c", "calls", "-static");
    folder.run("perf-regs record arm64 -e cycles:u -- calls");
    let folded = folder.run("perf-regs unwind --format folded");
    let skidded = |line: &str| {
        line.starts_with("calls;_start;") && line.contains(";main;") && line.contains(";[skid] ")
    };
    assert!(folded.lines().any(skidded), "{folded}");
}

/// The host's perf records, in a guest so that it needs no privilege. Unlike ours it has zstd and
/// an unwinder, and on Debian 12 it is version 6.1.
#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "boots guests: make test runs it"]
fn x86_64_frames_agree_with_perf_script() {
    let folder = Folder::new();
    folder.compile(Target::named("x86_64").unwrap().native(), "scenes.c", "scenes", "-fPIE -pie");
    // With -z, perf notes no build ids of its own.
    let perf = "/usr/bin/perf record -N -z --buildid-mmap -e cpu-clock:u -F 499 --call-graph dwarf \
                -o packed.data";
    folder
        .run(&format!("perf-regs run x86_64 --copy scenes --fetch packed.data -- {perf} ./scenes"));
    let samples = folder.unwind("packed.data");
    check_scenes(&samples, "scenes", "x86-64");

    // A frame's line starts with its offset in the binary, and ends with the binary.
    let places = |script: String| -> Vec<Vec<String>> {
        let place = |line: &str| {
            let words: Vec<&str> = line.split_whitespace().collect();
            format!("{} {}", words[0], words[words.len() - 1])
        };
        script
            .split_terminator("\n\n")
            .map(|sample| sample.lines().skip(1).map(place).collect())
            .collect()
    };
    let ours = places(folder.run("perf-regs unwind packed.data"));
    let perfs = places(folder.run("perf script --no-inline -i packed.data"));
    assert_eq!((ours.len(), perfs.len()), (samples.len(), samples.len()));
    for ((ours, perfs), sample) in ours.iter().zip(&perfs).zip(&samples) {
        // Neither has this guest's vDSO, so some other samples stop there.
        if outline(sample).ends_with("_leaf") {
            assert_eq!(ours, perfs, "{sample}");
        }
    }
}
