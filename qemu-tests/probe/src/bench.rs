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

use crate::cases::skid::Source;
use crate::cases::values::FAULT;
use crate::machine::Machine;
use crate::outcome::{Result, Stop, ensure};
use crate::perf::{Attr, pmu};
use crate::workload::{COUNT_INSTRUCTIONS, Command, Plant, Task, Workload, action};

const RUNS: usize = 7;
const ROUNDS: usize = 200;
const STACK_BYTES: u32 = 8192;

pub fn run(out: &mut impl Write, machine: &Machine) -> std::result::Result<(), Box<dyn Error>> {
    let (numbering, all) = (machine.kernel.numbering, machine.kernel.mask());
    let native = &machine.workloads[0];
    let mut task = faulting(native)?;
    let nanoseconds = time(&mut task, action::COUNT)? - time(&mut task, 0)?;
    let scale = f64::from(COUNT_INSTRUCTIONS) / nanoseconds;
    let mut row = |name: &str, (nanoseconds, words): (f64, usize)| {
        writeln!(out, "{name} {:.0} {words}", nanoseconds * scale)
    };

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
        row(name, cost(&mut task, FAULT, attr)?)?;
    }
    if let Some(compat) = machine.workloads.iter().find(|it| it.abi.width != native.abi.width) {
        row("compat-task", cost(&mut faulting(compat)?, FAULT, plain.regs_user(all))?)?;
    }
    if let Ok(source) = Source::in_call() {
        let (mut task, _) = source.spawn(native)?;
        row("skidded", cost(&mut task, action::SYSCALL, source.attr.dumps(all))?)?;
    }
    row("dwarf-sample", cost(&mut task, FAULT, plain.regs_user(all).stack(STACK_BYTES))?)?;

    // Where entry leaves registers out, saving them costs every system call something.
    if !native.abi.call.unsaved.is_empty() {
        task.plant(Plant::call(task.hello.nr_getppid, &[task.hello.scratch]))?;
        row("syscall", (time(&mut task, action::SYSCALL)? - time(&mut task, action::STORE)?, 0))?;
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

fn best(mut run: impl FnMut() -> Result<Option<f64>>) -> Result<f64> {
    let runs = (0..RUNS).map(|_| run()).collect::<Result<Vec<_>>>()?;
    runs.into_iter().flatten().reduce(f64::min).ok_or_else(|| {
        Stop::fail(
            "too many ticks",
            "no round fits between two ticks: boot again on a quieter host",
        )
    })
}

fn time(task: &mut Task, actions: u64) -> Result<f64> {
    best(|| one_run(task, actions))
}

/// The nanoseconds that an event adds to a round, and the register words in its samples.
fn cost(task: &mut Task, actions: u64, attr: Attr) -> Result<(f64, usize)> {
    let unsampled = time(task, actions)?;
    let stack = if attr.sample_type & field::STACK_USER == 0 { 0 } else { STACK_BYTES as usize };
    let mut words = 0;
    let sampled = best(|| {
        let event = task.target().open(&attr, None)?;
        let mut sampler = event.map(ROUNDS * (2048 + stack))?.enabled()?;
        let nanoseconds = one_run(task, actions)?;
        let samples = sampler.drain(|taken| {
            words = taken.dumps().map(|(_, dump)| 1 + dump.mask().len()).sum();
            let copied = taken.stack_user.unwrap_or_default().bytes.len();
            ensure!(copied == stack, "a short copy", "{copied} of {stack} stack bytes came");
            Ok(())
        })?;
        ensure!(samples == ROUNDS, "samples are missing", "{samples} of {ROUNDS} samples came");
        Ok(nanoseconds)
    })?;
    Ok((sampled - unsampled, words))
}
