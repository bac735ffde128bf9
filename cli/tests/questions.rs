//! The examples of `docs/questions.md`, on this machine, over a link and in guests.

mod support;

use perf_regs_kernel_build::Target;
use serde_json::Value;
use support::recorded::Folder;

fn folder(target: &str, flags: &str) -> Folder {
    let abi = Target::named(target).unwrap().native();
    // The kernel cannot probe Thumb code.
    let mode = if abi.name == "aarch32" { "-marm" } else { "" };
    let folder = Folder::with_sources(&["service.c"]);
    for own in ["-o service", "-DSLOW -o service-new"] {
        folder.compile(abi, &format!("-D_GNU_SOURCE -pthread service.c {mode} {flags} {own}"));
    }
    folder
}

fn json(folder: &Folder, arguments: &str) -> Value {
    let ran = folder.run(&format!("perf-regs {arguments} --json --limit 0"));
    serde_json::from_str(&ran.is(0, "").stdout).unwrap()
}

fn list<'a>(report: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    report[key].as_array().unwrap().iter()
}

fn check_waits(folder: &Folder, record: &str) {
    let ran = folder.run(&format!("{record} -- ./service wait"));
    let own: Vec<f64> =
        ran.is(0, "").stdout.split_whitespace().map(|it| it.parse().unwrap()).collect();
    let [tid, life, _, lock, sleep] = own[..] else { panic!("{own:?}") };
    let wall = json(folder, &format!("report --wall --tid {tid}"));
    // The program's own clock starts when the thread first runs, and stops before it prints.
    let is_outside = |row: &&Value| {
        row["function"].as_str().unwrap().starts_with('[') || row["function"] == "printf"
    };
    let outside: f64 =
        list(&wall, "rows").filter(is_outside).map(|row| row["self"].as_f64().unwrap()).sum();
    let all = wall["total"].as_f64().unwrap();
    assert!(all > 0.97 * life && all - outside < 1.03 * life, "{record}: {all} of {life}");

    let off = json(folder, &format!("report --off-cpu --tid {tid}"));
    let total = |report: &Value, name: &str| {
        list(report, "rows")
            .find(|row| row["function"] == name)
            .map_or(0.0, |row| row["total"].as_f64().unwrap())
    };
    // The program cannot tell how much of a call it spent on the CPU.
    let running = off["on_cpu_ns"].as_f64().unwrap();
    // On s390x a sample at the end of a context switch has no stack dump.
    let is_blind = record.contains("s390x");
    let blind = if is_blind { total(&wall, "finish_task_switch.isra.0") } else { 0.0 };
    for (name, time) in [("take_lock", lock), ("doze", sleep)] {
        let lack = time - total(&off, name);
        assert!(
            lack > -0.03 * life && lack - running < 0.03 * life,
            "{record}: {name} has {time}: {off:#}"
        );
        let lack = time - total(&wall, name);
        assert!(
            lack > -0.03 * life && lack - blind < 0.03 * life,
            "{record}: {name} has {time}: {wall:#}"
        );
    }
    assert!(total(&off, "[blocked]") > 0.9 * total(&off, "take_lock"), "{record}: {off:#}");
}

fn values(folder: &Folder, options: &str) -> Vec<String> {
    let report = json(folder, &format!("report {options} --weight period"));
    let text = |it: &Value| {
        format!("{}: {}", it.get("symbol").unwrap_or(&it["value"]).as_str().unwrap(), it["weight"])
    };
    list(&report, "values").map(text).collect()
}

fn check_values(folder: &Folder, record: &str, has_memcpy: bool) {
    let memcpy = if has_memcpy { "--at memcpy" } else { "" };
    folder
        .run(&format!("{record} --at submit --at submit%return {memcpy} -- ./service copy"))
        .is(0, "wrote ");
    assert_eq!(values(folder, "--values arg2"), ["copy_body: 1000"], "{record}");
    assert_eq!(values(folder, "--values arg3"), ["buffer+0x1000: 1000"], "{record}");
    for number in 4..10 {
        assert_eq!(
            values(folder, &format!("--values arg{number}")),
            [format!("{number}: 1000")],
            "{record}"
        );
    }
    assert_eq!(values(folder, "--values ARG10"), ["10: 800", "2989: 200"], "{record}");
    assert_eq!(values(folder, "--values ret"), ["-10: 800", "-2989: 200"], "{record}");
    let first = json(folder, "report --values arg1");
    let last_range = list(&first, "histogram").last().unwrap();
    assert_eq!((&last_range["range"], &last_range["weight"]), (&"256 to 511".into(), &488.into()));
    if has_memcpy {
        // The C library calls it too.
        let paths = json(folder, "report --values arg3 --callers memcpy");
        for (caller, size, calls) in
            [("copy_header", "16", 700), ("copy_body", "256", 200), ("copy_body", "4096", 100)]
        {
            let own = list(&paths, "paths")
                .filter(|it| it["value"] == size && it["frames"][1]["function"] == caller);
            assert_eq!(
                own.map(|it| it["weight"].as_u64().unwrap()).sum::<u64>(),
                calls,
                "{record}: {paths:#}"
            );
        }
    }
}

fn check_guest(target: &str, options: &str) {
    let (folder, record) = (folder(target, ""), format!("perf-regs record {target} {options}"));
    check_waits(&folder, &format!("{record} --off-cpu"));
    check_values(&folder, &record, target != "arm");
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn mips_gives_waits_and_values() {
    check_guest("mips", "");
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn arm64_gives_waits_and_values() {
    check_guest("arm64", "");
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn x86_64_gives_the_values_of_an_indirect_function_in_a_static_program() {
    check_values(&folder("x86_64", "-static"), "perf-regs record x86_64", true);
}

#[test]
#[ignore = "boots guests: make test-all runs it"]
fn extended_other_targets_and_stock_give_waits_and_values() {
    let names = Target::ALL.iter().map(|target| target.name);
    names.filter(|name| !["arm64", "mips"].contains(name)).for_each(|name| check_guest(name, ""));
    check_guest("x86_64", "--backend stock");
}

#[test]
#[ignore = "needs the right to sample the kernel: make test runs it"]
fn this_machine_gives_waits_by_any_way_of_recording() {
    let folder = folder(std::env::consts::ARCH, "");
    if folder.run("perf-regs record host --off-cpu -- true").stderr.contains("is not allowed") {
        return support::skip("this user may not sample context switches");
    }
    let perf = "perf record -qN -o perf.data --switch-events -e cpu-clock -e context-switches/period=1/ --call-graph dwarf";
    for record in
        ["perf-regs record host --off-cpu", "perf-regs record --via 'sh -c' --off-cpu", perf]
    {
        check_waits(&folder, record);
    }
}

#[test]
#[ignore = "boots a guest: make test runs it"]
fn a_probe_that_cannot_be_set_says_why_and_the_program_does_not_run() {
    let folder = folder("mips", "");
    folder.compile(
        Target::named("mips").unwrap().native(),
        "-D_GNU_SOURCE -pthread -mips16 service.c -o compact",
    );
    for (options, words) in [
        ("nonsense -- ./service", "have a symbol for a function `nonsense`"),
        ("submit -- ./compact", "MIPS16 or microMIPS code, which the kernel cannot probe"),
        ("submit -a -- ./service", "needs the function's file too"),
    ] {
        assert_eq!(
            folder.run(&format!("perf-regs record mips --at {options} wait")).is(2, words).stdout,
            ""
        );
    }
    folder
        .run("perf-regs record mips --at ./service:submit -c 10 -- ./service copy")
        .is(0, "wrote ");
    assert!((98..=100).contains(&json(&folder, "report")["samples"].as_u64().unwrap()));
    folder.run("perf-regs report --values ret").is(2, "--at FUNCTION%return");
}

#[test]
#[ignore = "builds the recorder: make test runs it"]
fn a_slower_build_shows_its_function_and_its_line() {
    let folder = folder(std::env::consts::ARCH, "");
    let record =
        |program| format!("perf-regs record host -e cpu-clock:u -F 2000 -- ./{program} work");
    folder.run(&format!("{}; {}", record("service"), record("service-new"))).is(0, "wrote ");
    let change = &json(&folder, "diff")["rows"][0];
    assert!(
        change["function"] == "parse"
            && change["noise"] == false
            && change["change"].as_i64() > Some(0),
        "{change}"
    );
    folder.run("perf-regs diff --format svg -o diff.svg; cat diff.svg").is(0, "<title>parse (");
    folder.run("perf-regs diff -o perf.data.old").is(2, "is the recording itself");
    folder.run("perf-regs report --callees main").is(0, "├─ parse\n");
    folder.run("perf-regs report --by address").is(0, " parse+0x");

    let source = |options: &str| {
        json(&folder, &format!("report --source parse {options}"))["files"][0].clone()
    };
    let listing = source("");
    let texts: Vec<_> =
        list(&listing, "lines").map(|line| line["text"].as_str().unwrap().trim()).collect();
    assert_eq!(
        (texts[0], texts.len(), texts[4]),
        ("KEPT static void parse(unsigned long rounds)", 5, "}")
    );
    let shares: f64 = list(&listing, "lines")
        .skip(2)
        .take(2)
        .map(|line| line["self_percent"].as_f64().unwrap())
        .sum();
    assert!(shares > 80.0, "{listing:#}");

    let (map, problem) =
        ("--source-map $PWD=moved", |options| source(options)["problem"].to_string());
    folder.run("mkdir moved; cp service.c moved; touch -d tomorrow service.c").is(0, "");
    assert!(problem("").contains("written after the binary"));
    assert_eq!(source(map)["lines"], listing["lines"]);
    folder.run("sed -i 1,3d moved/service.c; rm service.c").is(0, "");
    assert!(
        problem("").contains("cannot be read")
            && problem(map).contains("not the file that was compiled")
    );
    assert!(list(&source(map), "lines").all(|line| line.get("text").is_none()));

    let pprof =
        "perf-regs unwind --format pprof -o profile; go tool pprof -symbolize=none -raw profile";
    folder.run(pprof).is(0, &format!(" s={}\n", listing["lines"][0]["line"]));
}

#[test]
#[ignore = "needs clang: make test-all runs it"]
fn extended_a_checksum_tells_an_edited_source() {
    let folder = folder(std::env::consts::ARCH, "");
    let script = "clang-19 -w -O1 -g -D_GNU_SOURCE -fno-inline service.c -o service; touch -d tomorrow service.c
        perf-regs record host -e cpu-clock:u -- ./service work; perf-regs report --source parse";
    folder.run(script).is(0, "has the checksum of the compiled file");
    folder
        .run("sed -i 's/sink +=/sink -=/' service.c; perf-regs report --source parse")
        .is(0, "its checksum is another");
}
