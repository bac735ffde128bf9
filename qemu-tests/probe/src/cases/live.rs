//! With `perf_regs.stack=live`, a stack dump ends at the top of the stack in use.
//!
//! Each task here is started while the parameter is off.

use std::fs;

use libc::{CLONE_SIGHAND, CLONE_THREAD, CLONE_VFORK, CLONE_VM, SIGCHLD};
use perf_regs_uapi::sample::field;

use super::records::{STRAY_FAULT, at_stray_sp};
use super::{Case, Context, Observed};
use crate::outcome::{Attempt, Result, Stop, ensure};
use crate::perf::{LONGEST, Sampler, flag, pmu};
use crate::sys::{Control, Pinned};
use crate::workload::{Plant, Stack, Task, action};

const DIFFERENCE: &str = "live-stack";
const PARAMETER: &str = "/sys/module/perf_regs/parameters/stack";
/// What a dump has above the top.
pub const MARGIN: usize = 160;
const REQUEST: usize = 16 << 10;
pub const THREAD: i32 = CLONE_VM | CLONE_SIGHAND | CLONE_THREAD;

pub const CASES: &[Case] = &[
    Case::each_abi("live_exec", exec).difference(DIFFERENCE),
    Case::each_abi("live_thread", |cx| child(cx, &[(THREAD, Stack::Own)])).difference(DIFFERENCE),
    Case::each_abi("live_clone", |cx| child(cx, &[(SIGCHLD, Stack::Own)])).difference(DIFFERENCE),
    Case::each_abi("live_fork", |cx| child(cx, &[(SIGCHLD, Stack::Parents)]))
        .difference(DIFFERENCE),
    Case::each_abi("live_fork_in_thread", |cx| {
        child(cx, &[(THREAD, Stack::Own), (SIGCHLD, Stack::Parents)])
    })
    .difference(DIFFERENCE),
    Case::each_abi("live_vfork_in_thread", |cx| {
        child(cx, &[(THREAD, Stack::Own), (CLONE_VM | CLONE_VFORK | SIGCHLD, Stack::Parents)])
    })
    .difference(DIFFERENCE),
    Case::each_abi("live_signal_stack", signal_stack).difference(DIFFERENCE),
    Case::each_abi("live_unknown_stack", unknown_stack).difference(DIFFERENCE),
    Case::once("live_parameter", parameter).difference(DIFFERENCE),
    Case::each_abi("live_one_event", one_event).difference(DIFFERENCE),
];

/// The kernel parameter. Dropping it restores the value that it had.
pub struct Parameter {
    before: String,
}

impl Parameter {
    /// Turns live stacks off.
    pub fn take() -> Result<Self> {
        let before = fs::read_to_string(PARAMETER)
            .map_err(|_| Stop::skip("this kernel has no perf_regs.stack"))?;
        let parameter = Self { before };
        parameter.set("requested").map(|()| parameter)
    }

    pub fn set(&self, value: &str) -> Result {
        fs::write(PARAMETER, value).attempt("set perf_regs.stack")
    }
}

impl Drop for Parameter {
    fn drop(&mut self) {
        let _ = self.set(&self.before);
    }
}

/// Checks that a live dump at `sp` has the `expected` size, and is the start of the whole one.
fn check_size(
    cx: &Context,
    parameter: &Parameter,
    task: &mut Task,
    sp: u64,
    expected: usize,
) -> Result {
    let mut dump = |mode| {
        parameter.set(mode)?;
        let attr = pmu::page_faults().dumps(cx.mask()).stack(REQUEST as u32);
        at_stray_sp(task, attr, sp, |taken| {
            let stack = taken.stack_user.unwrap_or_default();
            Ok((stack.reserved, stack.bytes.to_vec()))
        })
    };
    let ((size, live), (whole_size, whole)) = (dump("live")?, dump("requested")?);
    ensure!(size == expected, "wrong size", "sp {sp:#x}: expected {expected} bytes, actual {size}");
    ensure!(whole_size >= size, "wrong size", "sp {sp:#x}: only {whole_size} bytes when not live");
    let (copied, readable) = (live.len(), whole.len().min(size));
    ensure!(copied == readable, "wrong dyn_size", "sp {sp:#x}: {copied} bytes of {readable}");
    // Below the margin the task's own frames change from one command to the next.
    let quiet = ..copied.saturating_sub(2048);
    ensure!(live[quiet] == whole[quiet], "wrong bytes", "sp {sp:#x}: the two dumps differ");
    Ok(())
}

/// Checks the dumps at `top`, under it, and too far under it.
fn check_top(cx: &Context, parameter: &Parameter, task: &mut Task, top: u64) -> Observed {
    for depth in [0, 8, 2048, 3001, REQUEST - 8, REQUEST, 2 * REQUEST] {
        let expected = (depth + MARGIN).next_multiple_of(8).min(REQUEST);
        check_size(cx, parameter, task, top - depth as u64, expected)?;
    }
    Ok("as far as the top, and a margin".into())
}

/// A new program has a new top, whichever stack called `exec`.
fn exec(cx: &mut Context) -> Observed {
    let parameter = Parameter::take()?;
    let mut task = cx.workload.spawn()?;
    let top = task.first_sp()?;
    check_top(cx, &parameter, &mut task, top)?;
    task.hand_over(SIGCHLD, Stack::Own)?;
    task.exec(cx.workload)?;
    let top = task.first_sp()?;
    check_top(cx, &parameter, &mut task, top)
}

/// The last of a line of tasks, each made by the one before it with these flags and this stack.
fn child(cx: &Context, line: &[(i32, Stack)]) -> Observed {
    let parameter = Parameter::take()?;
    let mut task = cx.workload.spawn()?;
    let mut top = task.first_sp()?;
    for &(flags, stack) in line {
        task.hand_over(flags, stack)?;
        if stack == Stack::Own {
            top = task.hello.thread_stack;
        }
    }
    check_top(cx, &parameter, &mut task, top)
}

fn signal_stack(cx: &mut Context) -> Observed {
    let parameter = Parameter::take()?;
    let mut task = cx.workload.spawn()?;
    let end = task.hello.signal_stack;
    check_top(cx, &parameter, &mut task, end)
}

/// A coroutine's stack may be anywhere: just above a known top, or far from any.
fn unknown_stack(cx: &mut Context) -> Observed {
    let parameter = Parameter::take()?;
    let mut task = cx.workload.spawn()?;
    task.hand_over(THREAD, Stack::Own)?;
    for sp in [task.hello.thread_stack + 8, task.hello.spin.start] {
        check_size(cx, &parameter, &mut task, sp, REQUEST)?;
    }
    Ok("all that was asked for".into())
}

/// The value as people type it, and the longest request.
fn parameter(cx: &mut Context) -> Observed {
    let parameter = Parameter::take()?;
    let mut task = cx.workload.spawn()?;
    task.hand_over(THREAD, Stack::Own)?;
    let (attr, sp) = (pmu::page_faults().stack(LONGEST as u32), task.hello.thread_stack);
    for (typed, is_live) in [("live\n", true), ("Requested", false), (" LIVE\r\n", true)] {
        parameter.set(typed)?;
        let refused = parameter.set("lively").is_err();
        ensure!(refused, "a wrong value is taken", "perf_regs.stack took `lively`");
        let size =
            at_stray_sp(&mut task, attr, sp, |it| Ok(it.stack_user.unwrap_or_default().reserved))?;
        ensure!((size == MARGIN) == is_live, "wrong size", "{size} bytes after {typed:?}");
    }
    Ok("takes live and requested".into())
}

/// With the parameter off, one event asks by its ioctl. A child's event follows, and no other does.
fn one_event(cx: &mut Context) -> Observed {
    const DEPTH: usize = 2048;
    let _parameter = Parameter::take()?;
    let pinned = Pinned::here().attempt("stay on one CPU")?;
    let mut task = cx.workload.spawn()?;
    task.hand_over(SIGCHLD, Stack::Own)?;
    task.plant(Plant::store(task.hello.scratch).stray_sp(task.hello.thread_stack - DEPTH as u64))?;
    let attr = pmu::page_faults().fields(field::IP).stack(REQUEST as u32).with(flag::INHERIT);
    let open = || task.target().on_cpu(pinned.cpu).open(&attr, None)?.map(32 * REQUEST)?.enabled();
    let (mut asking, mut other) = (open()?, open()?);
    let size = |sampler: &mut Sampler, pc| {
        let mut size = 0;
        sampler.drain(|taken| {
            if taken.ip() == pc {
                size = taken.stack_user.unwrap_or_default().reserved;
            }
            Ok(())
        })?;
        Ok(size)
    };
    for (is_live, actions) in [(true, 0), (true, action::IN_CHILD), (false, 0)] {
        asking.event.control(Control::LiveStack(is_live))?;
        task.run(STRAY_FAULT | actions, 1)?;
        let pc = task.hello.stray.start;
        let sizes = [size(&mut asking, pc)?, size(&mut other, pc)?];
        let expected = [if is_live { DEPTH + MARGIN } else { REQUEST }, REQUEST];
        ensure!(sizes == expected, "wrong size", "expected {expected:?} bytes, actual {sizes:?}");
    }
    Ok("live for the event that asks, and its children".into())
}
