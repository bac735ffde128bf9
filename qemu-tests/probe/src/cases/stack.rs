//! `STACK_USER`, and the dump that follows it in the record.

use perf_regs_uapi::sample::field;

use super::{Budget, Case, Context, Observed, collect, values};
use crate::outcome::{Attempt, ensure};
use crate::perf::pmu;
use crate::sys::Pinned;
use crate::workload::{Command, Plant, ROW_BYTES, ROWS, action};

pub const CASES: &[Case] = &[
    Case::each_abi("stack_user", at_sp).every_reader(),
    Case::once("stack_at_switches", at_switches).difference("armv5-stack"),
    Case::each_abi("stack_sp_zero", |cx| empty(cx, 0)).difference("empty-stack"),
    Case::each_abi("stack_sp_out_of_range", |cx| empty(cx, !0xf)).difference("empty-stack"),
];

fn at_sp(cx: &mut Context) -> Observed {
    let (mut task, rows) = values::faulting(cx)?;
    let hello = task.hello;
    let attr = pmu::page_faults().fields(field::ADDR).dumps(cx.mask()).stack(ROW_BYTES as u32);
    let mut sampler = task.target().sample(&attr)?;
    collect(&mut task, &mut sampler, values::FAULT, |taken| {
        let Some(expect) = values::at_fault(taken, &hello, &rows)? else { return Ok(None) };
        expect.check_user(taken)?;
        expect.check_dumps(taken).map(Some)
    })?;
    Ok("the bytes that sp points at".into())
}

/// Two tasks with different rows at the same addresses take turns on a CPU. A timer that comes as
/// a switch ends must not copy the memory of the task before.
fn at_switches(cx: &mut Context) -> Observed {
    const WANTED: usize = 300;
    let _pinned = Pinned::here().attempt("stay on one CPU")?;
    let (mut task, mut other) = (cx.workload.spawn()?, cx.workload.spawn()?);
    let (hello, pc) = (task.hello, task.abi.numbering.pc);
    let nap = Plant::call(hello.nr_nanosleep, &[hello.nap, 0]);
    let rows = task.plant(nap)?;
    other.plant(nap.low())?;
    // It is killed long before these rounds are over.
    other.send(Command::Run { actions: action::SYSCALL, rounds: i32::MAX as usize })?;
    let mut attr = pmu::cpu_clock().in_kernel().regs_user(cx.mask()).stack(ROW_BYTES as u32);
    attr.period /= 4;
    let mut sampler = task.target().sample(&attr)?;
    let (mut budget, mut found) = (Budget::new(), 0);
    while found < WANTED {
        task.run(action::SYSCALL, ROWS)?;
        let samples = sampler.drain(|taken| {
            let is_napping = taken.user(pc).is_some_and(|pc| hello.syscall.contains(pc));
            let copy = taken.stack_user.unwrap_or_default().bytes;
            if is_napping && !(cx.kernel.switches_blind && copy.is_empty()) {
                let is_own = (0..ROWS).any(|row| copy.starts_with(&rows.bytes(row)));
                ensure!(
                    is_own,
                    "another task's stack",
                    "STACK_USER starts with {:02x?}",
                    copy.get(..16)
                );
                found += 1;
            }
            Ok(())
        })?;
        budget.spend(samples, found, WANTED)?;
    }
    Ok("the task's own memory".into())
}

fn empty(cx: &mut Context, sp: u64) -> Observed {
    let mut task = cx.workload.spawn()?;
    let (hello, abi) = (task.hello, task.abi);
    let rows = task.plant(Plant::store(hello.scratch).stray_sp(sp))?;
    let expect = rows.at(hello.stray.start).with(abi.numbering.sp, abi.width.extend(sp));
    let mut sampler = task.target().sample(&pmu::page_faults().dumps(cx.mask()).stack(64))?;
    collect(&mut task, &mut sampler, action::DISCARD | action::STRAY, |taken| {
        if taken.ip() != hello.stray.start {
            return Ok(None);
        }
        let size = taken.stack_user.map_or(0, |stack| stack.reserved);
        ensure!(size == 0, "a stack copy", "STACK_USER: size: expected 0, actual {size}");
        expect.clone().check_dumps(taken).map(Some)
    })?;
    Ok("size 0, and nothing more".into())
}
