//! What cleaning must leave alone. A stock kernel passes all of these.

use std::fs::File;
use std::io::Read;
use std::time::Duration;

use perf_regs_uapi::sample::field;

use super::Source;
use super::subject::{Subject, each_source};
use crate::case::{Context, Observed};
use crate::cases::{Budget, contexts, values};
use crate::outcome::{Attempt, PATIENCE, Result, ensure};
use crate::perf::{Taken, flag};
use crate::sys::{self, Control, Unprivileged};
use crate::workload::action;

const POLL_HUP: i32 = 6;

/// Both kinds of sample come from one event, and those that did not skid are as ever.
pub fn share(cx: &mut Context) -> Observed {
    const SAMPLES: usize = 200;
    const OF_EACH: usize = 5;
    let _user = Unprivileged::new().attempt("give up root")?;
    for source in Source::all(Source::timer())? {
        let Subject { mut task, judge, .. } = Subject::new(cx, source)?;
        let mut sampler = task.target().sample(&source.attr.dumps(cx.mask()))?;
        let (mut budget, mut total, mut skidded, mut spinning) = (Budget::new(), 0, 0, 0);
        while total < SAMPLES || skidded.min(spinning) < OF_EACH {
            // In one round with a system call, the spin would hardly ever be sampled: an emulated
            // CPU takes most interrupts just after it has entered or left the kernel.
            task.run(action::SPIN, 2000)?;
            task.run(action::SYSCALL, 500)?;
            let samples = sampler.drain(|taken| {
                skidded += usize::from(judge.skidded(taken));
                let row = values::check_spinning(taken, &judge.hello, &judge.rows)?;
                spinning += usize::from(row.is_some());
                Ok(())
            })?;
            total += samples;
            budget.spend(samples, skidded.min(spinning), OF_EACH)?;
            budget.spend(0, total, SAMPLES)?;
        }
        let name = source.name;
        cx.note(format_args!("{name}: of {total} samples, {skidded} skidded and {spinning} spun"));
    }
    Ok("kept, and the others are unchanged".into())
}

/// The `si_code` of the next overflow signal, if one comes within `patience`.
fn next_signal(signals: &mut File, patience: Duration) -> Result<Option<i32>> {
    if !sys::readable(signals, patience).attempt("wait for a signal")? {
        return Ok(None);
    }
    let mut info = [[0; 4]; size_of::<libc::signalfd_siginfo>() / 4];
    signals.read_exact(info.as_flattened_mut()).attempt("read a signal")?;
    Ok(Some(i32::from_ne_bytes(info[2])))
}

/// It takes each signal before the next overflow, since a CPU that cannot interrupt itself sends
/// one signal for all the overflows of a tick.
pub fn signal(cx: &mut Context) -> Observed {
    each_source(cx, |mut subject| {
        let attr = subject.source.attr.fields(field::IP);
        let mut sampler = subject.task.target().open(&attr, None)?.map(64 << 10)?;
        let mut signals = sampler.event.overflow_signals()?;
        sampler.event.control(Control::Enable)?;
        let mut take = |_: &Taken| {
            let signalled = next_signal(&mut signals, PATIENCE)?.is_some();
            ensure!(signalled, "signals are missing", "an overflow sent no signal");
            Ok(())
        };
        subject.until_few(&mut sampler, 0, |judge, taken| {
            take(taken).map(|()| judge.skidded(taken))
        })?;
        sampler.event.control(Control::Disable)?;
        sampler.drain(take)?;
        let extra = next_signal(&mut signals, Duration::ZERO)?.is_some();
        ensure!(!extra, "samples are missing", "there were more signals than samples");
        Ok(())
    })?;
    Ok("a signal for each overflow".into())
}

/// A free-running counter gets one overflow at a time. An emulated one follows the host's clock, so
/// on a slow guest a signal can take longer than a period, and the task would never get past them.
pub fn sigtrap(cx: &mut Context) -> Observed {
    const WANTED: usize = 6;
    each_source(cx, |mut subject| {
        let attr = subject.source.attr.with(flag::SIGTRAP).with(flag::REMOVE_ON_EXEC);
        let mut sampler = subject
            .task
            .target()
            .open(&attr.fields(field::IP | field::ADDR), None)?
            .map(64 << 10)?;
        let start = if subject.source.on_request() { Control::Enable } else { Control::Refresh(1) };
        let (mut budget, mut samples, mut skidded) = (Budget::new(), 0, 0);
        sampler.event.control(start)?;
        while skidded < WANTED {
            let new = subject.step(&mut sampler, 0, |judge, taken| {
                skidded += usize::from(judge.skidded(taken));
                Ok(())
            })?;
            samples += new;
            budget.spend(new, skidded, WANTED)?;
            if new > 0 {
                // The counter stops at its limit only a moment after the sample.
                sampler.event.control(Control::Disable)?;
                sampler.event.control(start)?;
            }
        }
        sampler.event.control(Control::Disable)?;
        // A trap that is still pending is taken on the way to this reply.
        let reply = subject.task.run(0, 0)?;
        samples += sampler.drain(|_| Ok(()))?;
        let (traps, address) = (reply.traps, reply.trap_addresses);
        ensure!(traps == samples as u64, "traps differ", "{samples} samples, but {traps} SIGTRAPs");
        ensure!(address == 0, "an address in si_addr", "si_addr: expected 0, actual {address:#x}");
        Ok(())
    })?;
    Ok("a SIGTRAP for each overflow".into())
}

/// Skidded samples count towards the limit of `PERF_EVENT_IOC_REFRESH`.
pub fn refresh(cx: &mut Context) -> Observed {
    const LIMIT: usize = 3;
    each_source(cx, |mut subject| {
        let attr = subject.source.attr.fields(field::IP);
        let mut sampler = subject.task.target().open(&attr, None)?.map(64 << 10)?;
        let mut signals = sampler.event.overflow_signals()?;
        let (mut budget, mut skidded) = (Budget::new(), 0);
        while skidded <= LIMIT {
            sampler.event.control(Control::Refresh(LIMIT as u16))?;
            let mut samples = 0;
            while samples < LIMIT {
                samples += subject.step(&mut sampler, 0, |judge, taken| {
                    skidded += usize::from(judge.skidded(taken));
                    Ok(())
                })?;
                budget.spend(0, samples, LIMIT)?;
            }
            let mut code = Some(0);
            while code.is_some_and(|code| code != POLL_HUP) {
                code = next_signal(&mut signals, PATIENCE)?;
            }
            ensure!(code.is_some(), "no POLL_HUP", "no POLL_HUP came after {samples} samples");
            subject.task.run(action::SYSCALL, if subject.source.on_request() { 2 } else { 500 })?;
            samples += sampler.drain(|_| Ok(()))?;
            ensure!(samples == LIMIT, "the limit is missed", "{samples} samples, for {LIMIT}");
            budget.spend(samples, skidded, LIMIT + 1)?;
        }
        Ok(())
    })?;
    Ok("stops at the limit, with POLL_HUP".into())
}

/// An event that includes the kernel cannot skid.
pub fn kernel_included(cx: &mut Context) -> Observed {
    for source in Source::all(Source::in_call())? {
        let mut subject = Subject::new(cx, source)?;
        let attr = source.attr.in_kernel().fields(field::ADDR).dumps(cx.mask());
        let mut sampler = subject.task.target().sample(&attr)?;
        subject.until_few(&mut sampler, 0, |judge, taken| {
            if !judge.skidded(taken) {
                return Ok(false);
            }
            contexts::check_kernel_frame(cx.kernel, taken, judge.rows.abi.width.word())?;
            let address = taken.addr.unwrap_or(0);
            ensure!(
                cx.kernel.may_own(address) || !source.on_request(),
                "wrong ADDR",
                "ADDR: expected the PMU's kernel address, actual {address:#x}"
            );
            Ok(true)
        })?;
    }
    Ok("the kernel's IP and registers".into())
}
