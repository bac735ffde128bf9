//! Tasks that change their ABI, and tasks that have no user registers.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use perf_regs_uapi::sample::field;

use super::{Budget, Case, Context, Observed, collect, contexts, values};
use crate::outcome::{Attempt, Result, Stop, ensure};
use crate::perf::{Attr, Taken, Target, pmu};
use crate::sys::{self, Pinned};
use crate::workload::{Plant, ROW_BYTES, action};

pub const CASES: &[Case] = &[
    Case::each_abi("exec", exec),
    Case::each_abi("migration", migration),
    Case::each_abi("exiting", exiting),
    Case::once("idle", idle),
    Case::once("kernel_thread", kernel_thread),
];

/// One event follows a task from the native ABI to the one under test, and back.
fn exec(cx: &mut Context) -> Observed {
    let native = &cx.machine.workloads[0];
    drop(cx.workload.spawn()?);
    let mut task = native.spawn()?;
    let mut sampler = task.target().sample(&pmu::cpu_clock().dumps(cx.mask()))?;
    let mut words = Vec::new();
    for next in [Some(cx.workload), Some(native), None] {
        let (rows, hello) = (task.plant(Plant::default())?, task.hello);
        collect(&mut task, &mut sampler, action::SPIN, |taken| {
            values::check_spinning(taken, &hello, &rows)
        })?;
        words.push(task.abi.width.word().word().to_string());
        next.map_or(Ok(()), |next| task.exec(next))?;
    }
    Ok(format!("ABI {}", words.join(", then ")))
}

/// Checks that a sample has no user registers and no stack.
pub fn check_no_user_state(taken: &Taken) -> Result {
    let word = taken.regs_user.map_or(0, |dump| dump.abi().word());
    ensure!(word == 0, "wrong ABI word", "REGS_USER: ABI word: expected 0, actual {word}");
    let size = taken.stack_user.map_or(0, |stack| stack.reserved);
    ensure!(size == 0, "a stack copy", "STACK_USER: size: expected 0, actual {size}");
    Ok(())
}

/// A task's last context switch, when its memory is gone. Only a CPU-wide event sees that.
fn exiting(cx: &mut Context) -> Observed {
    let pinned = Pinned::here().attempt("stay on one CPU")?;
    let mut task = cx.workload.spawn()?;
    let (hello, abi, pid) = (task.hello, task.abi, task.pid());
    let rows = task.plant(Plant::call(hello.nr_exit, &[0]))?;
    let attr = pmu::context_switches().fields(field::TID).regs_user(cx.mask());
    let mut sampler = Target::cpu(pinned.cpu).sample(&attr)?;
    task.run_to_exit(action::SYSCALL)?;

    let expect = rows.in_call(hello.syscall.end).ignoring(abi.call.unsaved);
    let mut last = None;
    let switches = sampler.drain(|taken| {
        if taken.pid == Some(pid) {
            // Newer kernels say that a task without memory has no user frame.
            if taken.regs_user.is_some_and(|dump| dump.abi().is_none()) {
                last = Some("ABI 0 once its memory is gone");
            } else if taken.user(abi.numbering.pc) == Some(hello.syscall.end) {
                expect.check_user(taken)?;
                last = Some("the frame of its last system call");
            }
        }
        Ok(())
    })?;
    ensure!(
        last.is_some(),
        "too few samples",
        "none of {switches} samples is of the {} task as it exited",
        abi.name
    );
    Ok(last.unwrap_or_default().into())
}

/// Checks CPU-wide samples of the tasks that `wanted` picks, calling `provoke` until there are
/// some.
fn check_threads(
    cx: &Context,
    attr: Attr,
    provoke: impl Fn() -> Result,
    wanted: impl Fn(u32) -> bool,
    check_frame: impl Fn(&Taken) -> Result,
) -> Observed {
    const WANTED: usize = 3;
    let pinned = Pinned::here().attempt("stay on one CPU")?;
    let attr = attr.in_kernel().fields(field::TID).dumps(cx.mask()).stack(64);
    let mut sampler = Target::cpu(pinned.cpu).sample(&attr)?;
    let (mut budget, mut found) = (Budget::new(), 0);
    while found < WANTED {
        provoke()?;
        sleep(Duration::from_millis(5));
        sampler.drain(|taken| {
            if taken.pid.is_some_and(&wanted) {
                check_no_user_state(taken)?;
                check_frame(taken)?;
                found += 1;
            }
            Ok(())
        })?;
        // Other tasks' samples say nothing about whether the wanted ones will come.
        budget.spend(0, found, WANTED)?;
    }
    Ok(format!("REGS_USER ABI 0, REGS_INTR ABI {}", cx.kernel.thread_word.word()))
}

fn idle(cx: &mut Context) -> Observed {
    let frame =
        |taken: &Taken| contexts::check_kernel_frame(cx.kernel, taken, cx.kernel.thread_word);
    check_threads(cx, pmu::cpu_clock(), || Ok(()), |pid| pid == 0, frame)
}

fn is_kernel_thread(pid: u32) -> bool {
    const PF_KTHREAD: u32 = 0x20_0000;
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let flags = stat.rsplit_once(')').and_then(|(_, rest)| rest.split_whitespace().nth(6));
    flags.and_then(|flags| flags.parse::<u32>().ok()).is_some_and(|flags| flags & PF_KTHREAD != 0)
}

/// A context switch has no interrupt frame, so only the ABI word of `REGS_INTR` is known.
fn kernel_thread(cx: &mut Context) -> Observed {
    let expected = cx.kernel.thread_word.word();
    let word = |taken: &Taken| {
        let actual = taken.regs_intr.map_or(0, |dump| dump.abi().width().word());
        ensure!(
            actual == expected,
            "wrong ABI word",
            "REGS_INTR of a kernel thread: ABI word: expected {expected}, actual {actual}"
        );
        Ok(())
    };
    // The end of a task leaves work for the threads that free memory after a grace period.
    let provoke = || cx.workload.spawn().map(drop);
    check_threads(cx, pmu::context_switches(), provoke, is_kernel_thread, word)
}

/// One event follows a task from CPU to CPU.
fn migration(cx: &mut Context) -> Observed {
    const MOVES: usize = 6;
    let [first, second, ..] = sys::allowed_cpus().attempt("list the CPUs")?[..] else {
        return Err(Stop::skip("this needs two CPUs"));
    };
    let (mut task, rows) = values::faulting(cx)?;
    let hello = task.hello;
    let attr = pmu::page_faults().fields(field::ADDR | field::CPU).dumps(cx.mask());
    let mut sampler = task.target().sample(&attr.stack(ROW_BYTES as u32))?;
    for cpu in [first, second].into_iter().cycle().take(MOVES) {
        sys::move_task(task.pid(), cpu).attempt("move a task to another CPU")?;
        collect(&mut task, &mut sampler, values::FAULT, |taken| {
            let Some(expect) = values::at_fault(taken, &hello, &rows)? else { return Ok(None) };
            ensure!(taken.cpu == Some(cpu), "wrong CPU", "expected {cpu}, actual {:?}", taken.cpu);
            expect.check_user(taken)?;
            expect.check_dumps(taken).map(Some)
        })?;
    }
    Ok("the planted values on each CPU".into())
}
