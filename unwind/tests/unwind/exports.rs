//! The profiles for other viewers, read back by those viewers' own code where it can be had.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use perf_regs_uapi::sample::{context, field, misc};
use perf_regs_unwind::Format;
use serde_json::{Value, json};

use crate::builder::{Attr, Builder, DUMPS, PID};
use crate::{addresses, line_of, unwinder};

const IN_KERNEL: u64 = 0xffff_ffff_9000_0000;

/// 3 ms in the kernel under `inner`, and 5 ms in a second thread's stack that stops early.
fn export(format: Format) -> Vec<u8> {
    let [_, inner, middle, outer, start] = addresses();
    let mut b = Builder::new();
    b.leaf.event = b.event("task-clock", Attr::with(DUMPS | field::PERIOD));
    (b.leaf.registers, b.leaf.stack) = (vec![0], vec![]);
    b.fork(PID, 101).comm(101, b"worker", false);
    b.at(999_999_999).sample(|s| {
        (s.mode, s.ip, s.period) = (misc::KERNEL, IN_KERNEL, 3_000_000);
        s.callchain =
            vec![context::KERNEL, IN_KERNEL, context::USER, inner - 1, middle, outer, start];
    });
    (b.leaf.tid, b.leaf.period) = (101, 5_000_000);
    let event = b.leaf.event;
    b.at(1_249_999_999).chain(event, &[outer - 1]);

    let mut out = Vec::new();
    unwinder(&b, |_| {}).write(format, &mut out).unwrap();
    out
}

/// The functions of the first sample, innermost first, each with the line of its call.
fn calls() -> [(&'static str, usize); 5] {
    let callees =
        ["leaf", "inner", "inlined", "middle", "outer"].map(|it| line_of(&format!("{it}();")));
    std::array::from_fn(|index| {
        (["inner", "inlined", "middle", "outer", "_start"][index], callees[index])
    })
}

#[track_caller]
fn stdout(command: &mut Command) -> String {
    let done = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap()
}

#[test]
#[ignore = "needs Go: make test runs it"]
fn go_tool_pprof_reads_threads_periods_lines_and_marks() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("profile.pb.gz"), export(Format::Pprof)).unwrap();
    let mut pprof = Command::new("go");
    pprof.args(["tool", "pprof", "-symbolize=none", "-traces", "-lines", "profile.pb.gz"]);
    let text = stdout(pprof.current_dir(&folder));

    let plain = |line: &str| {
        let words = line.split_whitespace().map(|word| word.rsplit('/').next().unwrap());
        words.collect::<Vec<_>>().join(" ")
    };
    let lines: Vec<_> = text.lines().filter(|line| !line.starts_with("---")).map(plain).collect();
    let [inner, inlined, middle, outer, start] =
        calls().map(|(name, line)| format!("{name} tiny.c:{line}"));
    let id = crate::id_path()[".build-id/".len()..].replace('/', "");
    let expected = format!(
        "File: x86_64-x86-64
Build ID: {id}
worker and 1 other
Type: task-clock
Duration: 250ms, Total samples = 8ms ( 3.20%)
pid: 100
tid: 100
thread: tiny
3ms [kernel.kallsyms]_[k]
{inner}
{inlined} (inline)
{middle}
{outer}
{start}
pid: 100
tid: 101
stop: end of the recorded call chain
thread: worker
5ms {outer}
[stopped: end of the recorded call chain]"
    );
    assert_eq!(lines.join("\n"), expected);
}

/// The frames of a thread's only sample, innermost first: name, line, inline depth and category.
fn firefox_frames(profile: &Value, thread: &Value) -> Vec<Value> {
    let at = |column: &Value, row: &Value| column[row.as_u64().unwrap() as usize].clone();
    let (stacks, frames) = (&thread["stackTable"], &thread["frameTable"]);
    let (mut stack, mut all) = (thread["samples"]["stack"][0].clone(), Vec::new());
    while !stack.is_null() {
        let frame = at(&stacks["frame"], &stack);
        let name = at(&thread["funcTable"]["name"], &at(&frames["func"], &frame));
        let category = at(&profile["meta"]["categories"], &at(&frames["category"], &frame));
        let [line, depth] = ["line", "inlineDepth"].map(|column| at(&frames[column], &frame));
        all.push(json!([at(&thread["stringArray"], &name), line, depth, category["name"]]));
        stack = at(&stacks["prefix"], &stack);
    }
    all
}

#[test]
fn a_firefox_profile_has_threads_times_lines_and_marks() {
    let profile: Value = serde_json::from_slice(&export(Format::Firefox)).unwrap();
    let [main, worker] = &profile["threads"].as_array().unwrap()[..] else { panic!("{profile}") };
    let about = |thread: &Value| {
        let samples = &thread["samples"];
        json!([
            thread["name"],
            thread["tid"],
            thread["isMainThread"],
            samples["timeDeltas"],
            samples["weight"],
            samples["threadCPUDelta"]
        ])
    };
    assert_eq!(about(main), json!(["tiny", "100", true, [0.0], [3.0], [3000]]));
    assert_eq!(about(worker), json!(["worker", "101", false, [250.0], [5.0], [5000]]));

    let user = calls().map(|(name, line)| json!([name, line, u8::from(name == "inlined"), "User"]));
    let kernel = json!(["[kernel.kallsyms]", null, 0, "Kernel"]);
    assert_eq!(firefox_frames(&profile, main), [&[kernel][..], &user].concat());
    let stop = json!(["[stopped: end of the recorded call chain]", null, 0, "Stopped early"]);
    assert_eq!(firefox_frames(&profile, worker), [user[3].clone(), stop]);

    for table in main.as_object().unwrap().values().filter(|it| it["length"].is_u64()) {
        let mut columns = table.as_object().unwrap().values().filter_map(Value::as_array);
        assert!(columns.all(|column| table["length"] == column.len()), "{table}");
    }
}

/// A session of `profiler-cli`, which loads a profile with the code of the profiler's web page.
struct Session<'a>(&'a Path);

impl Session<'_> {
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new("profiler-cli");
        command.args(line.split(' ')).current_dir(self.0).env("PROFILER_CLI_SESSION_DIR", self.0);
        command
    }

    /// Its server may still be starting when `load` returns.
    fn wait(&self) {
        let is_up = || self.command("status --session test").output().unwrap().status.success();
        for _ in (0..60).take_while(|_| !is_up()) {
            thread::sleep(Duration::from_secs(1));
        }
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        _ = self.command("stop test").output();
    }
}

#[test]
#[ignore = "needs profiler-cli: make test-all runs it"]
fn extended_the_firefox_profiler_loads_it() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("profile.json"), export(Format::Firefox)).unwrap();
    // In the place of Mozilla's symbol server, which it must not need.
    let symbols = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("--symbol-server http://{}", symbols.local_addr().unwrap());

    let session = Session(folder.path());
    session.command(&format!("load profile.json --session test {server}")).output().unwrap();
    session.wait();
    let ask = |line: &str| stdout(&mut session.command(&format!("{line} --session test")));
    let functions = |thread| {
        let answer = ask(&format!("thread functions --thread {thread} --json"));
        let answer: Value = serde_json::from_str(&answer).unwrap();
        let row = |it: &Value| {
            format!("{} {} {}", it["name"].as_str().unwrap(), it["selfSamples"], it["totalSamples"])
        };
        answer["functions"].as_array().unwrap().iter().map(row).collect::<Vec<_>>()
    };
    assert!(ask("profile info").contains("2 threads across 1 process"));
    assert_eq!(functions("t-1"), ["outer 5 5", "[stopped: end of the recorded call chain] 0 5"]);
    assert_eq!(functions("t-0")[0], "[kernel.kallsyms] 3 3");
    let tree = ask("thread samples-top-down --thread t-0");
    assert!(tree.contains("x86_64-x86-64!inlined (inl)"), "{tree}");

    symbols.set_nonblocking(true).unwrap();
    assert!(symbols.accept().is_err());
}
