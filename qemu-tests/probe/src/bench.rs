//! What a sample costs, in instructions.
//!
//! Under QEMU's `-icount shift=0` the guest's clock advances with each instruction, so the time of
//! some rounds with an event, less their time without it, is the cost of their samples.

use std::error::Error;
use std::io::Write;

use perf_regs_uapi::RegMask;
use perf_regs_uapi::sample::field;

use crate::cases::skid::Source;
use crate::cases::values::FAULT;
use crate::machine::Machine;
use crate::outcome::{Result, ensure};
use crate::perf::{Attr, pmu};
use crate::workload::{Command, Plant, Task, action};

/// Few enough that most runs fall between two ticks, and that none is throttled.
const ROUNDS: usize = 200;
const RUNS: usize = 7;
const STACK_BYTES: u32 = 8192;

pub fn run(out: &mut impl Write, machine: &Machine) -> std::result::Result<(), Box<dyn Error>> {
    let (numbering, all) = (machine.kernel.numbering, machine.kernel.mask());
    let native = &machine.workloads[0];
    let mut task = native.spawn()?;
    task.plant(Plant::store(task.hello.scratch))?;
    let scale = instructions_per_nanosecond(&mut task)?;
    let mut row = |name: &str, (nanoseconds, words): (f64, usize)| {
        writeln!(out, "{name} {:.0} {words}", nanoseconds * scale / ROUNDS as f64)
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
        let mut task = compat.spawn()?;
        task.plant(Plant::store(task.hello.scratch))?;
        row("compat-task", cost(&mut task, FAULT, plain.regs_user(all))?)?;
    }
    if let Ok(source) = Source::in_call() {
        let (mut task, _) = source.spawn(native)?;
        row("skidded", cost(&mut task, action::SYSCALL, source.attr.dumps(all))?)?;
    }
    row("dwarf-sample", cost(&mut task, FAULT, plain.regs_user(all).stack(STACK_BYTES))?)?;

    // Where entry leaves registers out, saving them costs every system call something.
    if !native.abi.call.unsaved.is_empty() {
        task.plant(Plant::call(task.hello.nr_getppid, &[task.hello.scratch]))?;
        let mut time = |actions| best(|| Ok(task.run(actions, ROUNDS)?.nanoseconds));
        row("syscall", (time(action::SYSCALL)? - time(action::STORE)?, 0))?;
    }
    Ok(())
}

/// The shortest of several runs is the one that no interrupt disturbed.
fn best(mut run: impl FnMut() -> Result<u64>) -> Result<f64> {
    (0..RUNS).try_fold(f64::MAX, |best, _| Ok(best.min(run()? as f64)))
}

/// It is 1 on most machines, but Malta measures its own clock rate at boot.
fn instructions_per_nanosecond(task: &mut Task) -> Result<f64> {
    const TURNS: u64 = 250_000;
    let mut time = |turns| best(|| Ok(task.ask(Command::Count { turns })?.nanoseconds));
    let nanoseconds = time(2 * TURNS)? - time(TURNS)?;
    ensure!(
        nanoseconds.is_normal() && nanoseconds > 0.0,
        "no clock",
        "the clock is too coarse: run under -icount shift=0"
    );
    Ok(2.0 * TURNS as f64 / nanoseconds)
}

/// The nanoseconds that an event adds to [`ROUNDS`] rounds, and the register words in its samples.
fn cost(task: &mut Task, actions: u64, attr: Attr) -> Result<(f64, usize)> {
    let without = best(|| Ok(task.run(actions, ROUNDS)?.nanoseconds))?;
    // Under half of the ring is used, so the kernel wakes nobody.
    let record = 1024 + if attr.sample_type & field::STACK_USER == 0 { 0 } else { STACK_BYTES };
    let mut words = 0;
    let with = best(|| {
        let event = task.target().open(&attr, None)?;
        let mut sampler = event.map(2 * ROUNDS * record as usize)?.enabled()?;
        let nanoseconds = task.run(actions, ROUNDS)?.nanoseconds;
        let samples = sampler.drain(|taken| {
            words = taken.dumps().map(|(_, dump)| 1 + dump.mask().len()).sum();
            let copied = taken.stack_user.map_or(STACK_BYTES as usize, |stack| stack.bytes.len());
            ensure!(copied == STACK_BYTES as usize, "a short copy", "{copied} bytes of stack");
            Ok(())
        })?;
        ensure!(samples == ROUNDS, "samples are missing", "{ROUNDS} rounds gave {samples} samples");
        Ok(nanoseconds)
    })?;
    Ok((with - without, words))
}
