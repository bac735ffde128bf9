//! What a sample costs, in instructions.
//!
//! Under QEMU's `-icount shift=0` the guest's clock advances with each instruction, so the time of
//! some rounds with an event, less their time without it, is the cost of their samples.
//! Rounds with a timer tick in them are left out. That matters on Malta, which measures its clock
//! against the host's at boot, and then ticks every few ten thousand instructions.

use std::error::Error;
use std::io::Write;

use perf_regs_uapi::RegMask;
use perf_regs_uapi::sample::field;
use perf_regs_uapi::vector::{Request, Selection};

use crate::cases::live::{self, Parameter};
use crate::cases::records::STRAY_FAULT;
use crate::cases::skid::Source;
use crate::cases::values::FAULT;
use crate::cases::vectors;
use crate::machine::Machine;
use crate::outcome::{Result, Stop, ensure};
use crate::perf::{Attr, HEADER, LONGEST, pmu};
use crate::workload::{COUNT_INSTRUCTIONS, Command, Plant, Stack, Task, Workload, action};

const RUNS: usize = 7;
const ROUNDS: usize = 200;
const STACK_BYTES: u32 = 8192;
const IN_USE: usize = 2 << 10;
/// The rows that ask for the longest stack dump, with how much of the stack is in use.
const DEPTHS: [(&str, usize); 2] = [("shallow-stack", IN_USE), ("deep-stack", 16 << 10)];
/// The rows that start a child.
const STARTS: [(&str, u64); 3] =
    [("fork", action::FORK), ("clone", action::CLONE), ("exec", action::EXEC)];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Columns {
    Instructions,
    BytesToo,
}

/// What a round costs. All but the time is 0 where it takes no sample.
#[derive(Default)]
struct Cost {
    nanoseconds: f64,
    /// The words of its register dumps.
    words: usize,
    /// The size of its record.
    bytes: usize,
}

pub fn run(
    out: &mut impl Write,
    machine: &Machine,
    columns: Columns,
) -> std::result::Result<(), Box<dyn Error>> {
    let (numbering, all) = (machine.kernel.numbering, machine.kernel.mask());
    let native = &machine.workloads[0];
    let mut task = faulting(native)?;
    let nanoseconds = time(&mut task, action::COUNT)? - time(&mut task, 0)?;
    let scale = f64::from(COUNT_INSTRUCTIONS) / nanoseconds;
    let mut row = |name: &str, Cost { nanoseconds, words, bytes }| {
        write!(out, "{name} {:.0} {words}", nanoseconds * scale)?;
        if columns == Columns::BytesToo { writeln!(out, " {bytes}") } else { writeln!(out) }
    };
    // Before any event, since those leave work for the scheduler and the allocators.
    let starts = STARTS.map(|(name, actions)| (name, shortest_round(native, actions)));
    // A stock kernel has no such parameter, and is measured as it is.
    let parameter = Parameter::take().ok();

    let plain = pmu::page_faults().fields(field::IP);
    let three: RegMask = [numbering.pc, numbering.sp, numbering.fp].into_iter().collect();
    for (name, attr) in [
        ("no-registers", plain),
        ("one-register", plain.regs_user(RegMask::bit(numbering.pc))),
        ("pc-sp-fp", plain.regs_user(three)),
        ("alternate", plain.regs_user(all.iter().step_by(2).collect())),
        ("dwarf-mask", plain.regs_user(all)),
        ("user-and-intr", plain.dumps(all)),
    ] {
        row(name, cost(&mut task, FAULT, attr, 0)?)?;
    }
    // NEON or YMM: the widest registers that have a fixed length.
    if let Some(request) = vectors::widest(machine.kernel) {
        let words = numbering.vector_banks.iter().map(|bank| bank.words).max().unwrap_or(0);
        let words =
            if words == 0 { request.vectors.words } else { words.min(request.vectors.words) };
        let request = Request { vectors: Selection { words, ..request.vectors }, ..Request::NONE };
        let attr = plain.regs_user(all).vectors(field::REGS_USER, &request);
        row("vectors", cost(&mut task, FAULT, attr, 0)?)?;
    }
    if let Some(compat) = machine.workloads.iter().find(|it| it.abi.width != native.abi.width) {
        row("compat-task", cost(&mut faulting(compat)?, FAULT, plain.regs_user(all), 0)?)?;
    }
    if let Ok(source) = Source::in_call() {
        let (mut task, _) = source.spawn(native)?;
        row("skidded", cost(&mut task, action::SYSCALL, source.attr.dumps(all), 0)?)?;
    }
    let dwarf = plain.regs_user(all).stack(STACK_BYTES);
    row("dwarf-sample", cost(&mut task, FAULT, dwarf, STACK_BYTES as usize)?)?;

    // What `--call-graph dwarf` costs for one task, whichever kernel and mode it runs under.
    let (mut main, mut thread) = (native.spawn()?, native.spawn()?);
    thread.hand_over(live::THREAD, Stack::Own)?;
    let (main_top, thread_top) = (main.first_sp()?, thread.hello.thread_stack);
    let at_depth = |task: &mut Task, top: u64, depth: usize, request: u32| {
        task.plant(Plant::store(task.hello.scratch).stray_sp(top - depth as u64))?;
        cost(task, STRAY_FAULT, plain.regs_user(all).stack(request), depth)
    };
    for (mode, suffix) in [("requested", ""), ("live", "-live")] {
        parameter.as_ref().map(|parameter| parameter.set(mode)).transpose()?;
        row(&format!("main-thread{suffix}"), at_depth(&mut main, main_top, IN_USE, STACK_BYTES)?)?;
        row(
            &format!("other-thread{suffix}"),
            at_depth(&mut thread, thread_top, IN_USE, STACK_BYTES)?,
        )?;
    }
    for (name, depth) in DEPTHS {
        row(name, at_depth(&mut thread, thread_top, depth, LONGEST as u32)?)?;
    }
    for (name, nanoseconds) in starts {
        row(name, Cost { nanoseconds: nanoseconds?, ..Cost::default() })?;
    }

    // Where entry leaves registers out, saving them costs every system call something.
    if !native.abi.call.unsaved.is_empty() {
        task.plant(Plant::call(task.hello.nr_getppid, &[task.hello.scratch]))?;
        let nanoseconds = time(&mut task, action::SYSCALL)? - time(&mut task, action::BARE_STORE)?;
        row("syscall", Cost { nanoseconds, ..Cost::default() })?;
    }
    Ok(())
}

fn faulting(workload: &Workload) -> Result<Task> {
    let mut task = workload.spawn()?;
    task.plant(Plant::store(task.hello.scratch)).map(|_| task)
}

/// The mean nanoseconds of a round in one run, unless every round had a tick.
fn one_run(task: &mut Task, actions: u64) -> Result<Option<f64>> {
    let reply = task.ask(Command::Time { actions, rounds: ROUNDS })?;
    Ok((reply.result > 0).then(|| reply.nanoseconds as f64 / reply.result as f64))
}

/// Not the shortest: a run that waits for a timer can be short by chance.
fn median(mut run: impl FnMut() -> Result<Option<f64>>) -> Result<f64> {
    let mut runs = (0..RUNS).filter_map(|_| run().transpose()).collect::<Result<Vec<_>>>()?;
    runs.sort_by(f64::total_cmp);
    runs.get(runs.len() / 2).copied().ok_or_else(|| {
        Stop::fail(
            "too many ticks",
            "no round fits between two ticks: boot again on a quieter host",
        )
    })
}

fn time(task: &mut Task, actions: u64) -> Result<f64> {
    median(|| one_run(task, actions))
}

/// For rounds that vary with the state of the kernel's allocators, and may be longer than a tick.
/// All of one task's rounds can be up to 4% dearer than another's, so each run has a new task. The
/// earlier ones stay, or it would get their memory.
fn shortest_round(workload: &Workload, actions: u64) -> Result<f64> {
    let (mut tasks, mut shortest) = (Vec::new(), f64::INFINITY);
    for _ in 0..RUNS {
        let mut task = workload.spawn()?;
        let reply = task.ask(Command::Shortest { actions, rounds: ROUNDS / RUNS })?;
        shortest = shortest.min(reply.nanoseconds as f64);
        tasks.push(task);
    }
    Ok(shortest)
}

/// What an event adds to a round. Each sample must have the `in_use` bytes of the stack.
fn cost(task: &mut Task, actions: u64, attr: Attr, in_use: usize) -> Result<Cost> {
    let unsampled = time(task, actions)?;
    let stack = attr.stack_bytes();
    let (mut words, mut bytes) = (0, 0);
    let sampled = median(|| {
        let event = task.target().open(&attr, None)?;
        let mut sampler = event.map(ROUNDS * (2048 + stack))?.enabled()?;
        let nanoseconds = one_run(task, actions)?;
        let samples = sampler.drain(|taken| {
            words = taken.dumps().map(|(_, dump)| 1 + dump.mask().len()).sum();
            words += attr.vector_request(field::REGS_USER).map_or(0, |it| it.block_words());
            let copied = taken.stack_user.unwrap_or_default().bytes.len();
            bytes = HEADER + taken.body.len();
            ensure!(copied >= in_use, "a short copy", "{copied} of {in_use} stack bytes came");
            Ok(())
        })?;
        ensure!(samples == ROUNDS, "samples are missing", "{samples} of {ROUNDS} samples came");
        Ok(nanoseconds)
    })?;
    Ok(Cost { nanoseconds: sampled - unsampled, words, bytes })
}
