//! Programs as other compilers, C libraries and runtimes make them, recorded in a guest.

mod support;

use serde_json::Value;
use support::{perf_regs, run, shell};

/// Runs `script`, which makes `program`, then records that. Returns each sample's stop, if it has
/// one, and its user frames, outermost first.
fn stacks_of(script: &str) -> Vec<(Option<String>, Vec<String>)> {
    let folder = tempfile::tempdir().unwrap();
    run(&mut shell(folder.path(), script)).is(0, "");
    let output = |line: &str| perf_regs(folder.path(), line.split(' ')).is(0, "").stdout.clone();
    output("record x86_64 -e cpu-clock:u -- ./program");

    let stack = |line: &str| {
        let sample: Value = serde_json::from_str(line).unwrap();
        let frames = sample["frames"].as_array().unwrap().iter().rev();
        let names = frames.map(|frame| frame["symbol"].as_str().unwrap_or("?").to_owned());
        (sample["stop"].as_str().map(str::to_owned), names.collect())
    };
    output("unwind --format json --inline").lines().map(stack).collect()
}

const HOT_LOOP: &str = r#"
    echo 'extern volatile long sink;
        static inline void hot_loop(long n) { while (n--) sink += n; }' > hot.h
    for name in program other; do
        echo '#include "hot.h"
            #include <stdio.h>
            volatile long sink;
            int main(int count) { hot_loop(count * 30000000L); return !stdout; }' > $name.c
    done
"#;

/// Most samples are in `hot_loop`, and each of those has a whole stack.
fn check_hot_loop(build: &str) {
    let stacks = stacks_of(&format!("{HOT_LOOP}{build}"));
    let hot: Vec<_> =
        stacks.iter().filter(|(_, names)| names.contains(&"hot_loop".into())).collect();
    assert!(hot.len() * 2 > stacks.len(), "{stacks:?}");
    for (stop, names) in hot {
        assert!(
            stop.is_none() && names.ends_with(&["main", "hot_loop"].map(String::from)),
            "{stop:?}: {names:?}"
        );
    }
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn stacks_on_musl_are_whole() {
    check_hot_loop("musl-gcc -O2 -g program.c -o program");
    check_hot_loop("musl-gcc -O2 -g -static program.c -o program");
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn a_function_that_dwz_moved_to_a_shared_file_keeps_its_name() {
    for options in ["-M $PWD/shared", "--relative", "--dwarf-5 --relative"] {
        check_hot_loop(&format!(
            "gcc -O2 -g program.c -o program; gcc -O2 -g other.c -o other
            dwz -m shared {options} program other
            grep -q hot_loop shared"
        ));
    }
}

/// It allocates, so that the runtime works on its threads' own stacks as well as on goroutines'.
const GO_PROGRAM: &str = "
    echo 'package main
        var kept [][]int
        func allocate(n int) { kept = append(kept[:n%20000], make([]int, 20)) }
        func main() { for n := 0; n < 600000; n++ { allocate(n) } }' > main.go
    go build -o program main.go
";

#[test]
#[ignore = "boots guests: make test runs it"]
fn go_stacks_stop_where_the_runtime_changed_stacks() {
    let stacks = stacks_of(GO_PROGRAM);
    let with = |name: &'static str| {
        let found = stacks.iter().filter(move |(_, names)| names.iter().any(|it| it == name));
        assert!(found.clone().count() > 0, "no sample is in {name}");
        found
    };
    // Its caller is on the goroutine's stack, which the dump does not have.
    for (stop, names) in with("runtime.systemstack.abi0") {
        assert_eq!(names[0], "runtime.systemstack.abi0", "{names:?}");
        assert_eq!(stop.as_deref(), Some("continues on another stack"));
    }
    let goroutine = ["runtime.goexit.abi0", "runtime.main", "main.main"].map(String::from);
    for (stop, names) in with("main.allocate") {
        // The runtime preempts a goroutine with a signal, whose handler has a stack of its own.
        let in_handler = names.iter().any(|name| name.starts_with("runtime.sig"));
        let is_whole = stop.is_none() && names.starts_with(&goroutine);
        assert!(is_whole || (in_handler && stop.is_some()), "{stop:?}: {names:?}");
    }
}

/// It runs in the guest, with Debian's Node.js and perf. `perf inject` makes a file of each
/// function.
const RECORD_NODE: &str = r#"
    mkdir out; cd out
    perf record -o perf.data -N -k 1 -e cpu-clock:u -F 199 --call-graph dwarf,65528 node --perf-prof -e '
        function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) }
        for (let i = 0; i < 12; i++) fib(30)'
    perf inject --jit -i perf.data -o injected.data
    perf script --no-inline --max-stack 8192 -i injected.data > perfs.txt
"#;

#[test]
#[ignore = "downloads a Debian root: make test-all runs it"]
fn extended_node_has_names_and_whole_stacks_with_and_without_perf_inject() {
    let folder = tempfile::tempdir().unwrap();
    let make_root = "mmdebstrap --quiet --variant=extract --include=dash,coreutils,nodejs,linux-perf bookworm root.tar";
    run(&mut shell(folder.path(), make_root)).is(0, "");
    let line = "run x86_64 --root root.tar --memory 3G --append perf_regs.stack=live --fetch out -- sh -ec";
    perf_regs(folder.path(), line.split(' ').chain([RECORD_NODE])).is(0, "");

    let perfs = std::fs::read_to_string(folder.path().join("out/perfs.txt")).unwrap();
    let whole_in_perf = perfs.split("\n\n").filter(|sample| sample.contains(" _start+")).count();
    assert!(whole_in_perf >= 100, "{perfs}");
    for file in ["perf.data", "injected.data"] {
        let line = format!("unwind out/{file} --sysroot root.tar --sysroot out --format json");
        let json = perf_regs(folder.path(), line.split(' ')).is(0, "").stdout.clone();
        let count = |text: &str| json.lines().filter(|sample| sample.contains(text)).count();
        let (whole, named) = (count(r#""symbol":"_start""#), count("fib "));
        println!("{file}: {whole} reach _start, and {whole_in_perf} in perf; {named} name fib");
        assert!(whole >= whole_in_perf && named >= 50, "{file}");
        // These lie in Node.js's own library, without a table or a symbol.
        assert!(count("Builtin:JSEntryTrampoline") >= named, "{file}");
    }
}
