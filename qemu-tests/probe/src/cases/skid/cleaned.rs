//! What a skidded sample must no longer say. A stock kernel fails all of these.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use perf_regs_uapi::RegMask;
use perf_regs_uapi::sample::field;

use super::Source;
use super::subject::{Judge, Subject, each_source};
use crate::case::{Context, Observed};
use crate::cases::{Budget, contexts};
use crate::outcome::{Attempt, Result, Stop, ensure};
use crate::perf::pmu::{self, Pmu};
use crate::perf::{Attr, Taken, Target, flag};
use crate::sys::Pinned;
use crate::workload::{Command, Plant, ROW_BYTES, Task, action};

const READ_TIMES_ID_AND_GROUP: u64 = 0xf;
const ANY_USER_BRANCH: u64 = 1 << 0 | 1 << 3;
const NOTHING: &str = "IP 0, ABI 0 in both dumps";

/// The source's event with every field that an ordinary user may have of it.
pub fn all_fields(cx: &Context, source: &Source) -> Attr {
    use field::*;
    let mut attr = source.attr.with(flag::EXCLUDE_CALLCHAIN_KERNEL).stack(ROW_BYTES as u32);
    attr = attr.fields(IDENTIFIER | TID | TIME | ADDR | READ | CALLCHAIN | ID | CPU | PERIOD);
    attr = attr.fields(STREAM_ID | RAW | WEIGHT | DATA_SRC | TRANSACTION);
    attr = attr.fields(DATA_PAGE_SIZE | CODE_PAGE_SIZE).dumps(cx.mask());
    if source.on_request() {
        attr.branch_sample_type = ANY_USER_BRANCH;
        attr = attr.fields(BRANCH_STACK).with(flag::PRECISE);
    } else if (cx.kernel.extended)(Pmu::Hardware) == Some(Ok(())) {
        attr = attr.dumps(cx.mask() | cx.kernel.numbering.extended);
    }
    attr
}

/// Runs `check` for each source, and reports what a cleaned sample looks like here.
fn observe(cx: &Context, mut check: impl FnMut(&mut Subject, Attr) -> Result) -> Observed {
    let mut observed = String::new();
    each_source(cx, |mut subject| {
        let attr = all_fields(cx, &subject.source);
        check(&mut subject, attr).map(|()| observed = subject.judge.observed())
    })?;
    Ok(observed)
}

fn check_event(subject: &mut Subject, attr: Attr) -> Result {
    let mut sampler = subject.task.target().sample(&attr)?;
    subject.until_few(&mut sampler, 0, Judge::check).map(drop)
}

pub fn every_field(cx: &mut Context) -> Observed {
    observe(cx, check_event)
}

/// The kernel's call chain and the physical address, which only a privileged user may ask for.
pub fn privileged_fields(cx: &mut Context) -> Observed {
    let mut observed = String::new();
    for source in Source::all(Source::in_call())? {
        let attr = all_fields(cx, &source).without(flag::EXCLUDE_CALLCHAIN_KERNEL);
        let mut subject = Subject::new(cx, source)?;
        // The PMU collects a precise event's call chain, and the perf core any other's.
        for attr in [attr, attr.without(flag::PRECISE)] {
            check_event(&mut subject, attr.fields(field::PHYS_ADDR))?;
        }
        observed = subject.judge.observed();
    }
    Ok(observed)
}

/// The event as a group's leader, then as a member.
pub fn group(cx: &mut Context) -> Observed {
    observe(cx, |subject, mut attr| {
        attr.read_format = READ_TIMES_ID_AND_GROUP;
        let mut other = pmu::page_faults().without(flag::DISABLED);
        other.period = 0;
        let target = subject.task.target();
        for leads in [true, false] {
            let leader = target.open(if leads { &attr } else { &other }, None)?;
            let member = target.open(if leads { &other } else { &attr }, Some(&leader))?;
            let (sampled, _counted) = if leads { (leader, member) } else { (member, leader) };
            let mut sampler = sampled.map(64 << 10)?.enabled()?;
            subject.until_few(&mut sampler, 0, |judge, taken| {
                // Two times, then a value and an id for each event.
                let words = taken.read.map_or(0, |read| read.len());
                ensure!(words == 6, "wrong group", "READ: expected 6 words, actual {words}");
                judge.check(taken)
            })?;
        }
        Ok(())
    })
}

pub fn inherited(cx: &mut Context) -> Observed {
    let pinned = Pinned::here().attempt("stay on one CPU")?;
    observe(cx, |subject, mut attr| {
        // Older kernels refuse it on an inherited event.
        attr.sample_type &= !field::READ;
        let parent = subject.task.pid();
        let target = subject.task.target().on_cpu(pinned.cpu);
        let mut sampler = target.sample(&attr.with(flag::INHERIT))?;
        let in_child =
            |judge: &Judge, taken: &Taken| Ok(judge.check(taken)? && taken.pid != Some(parent));
        subject.until_few(&mut sampler, action::IN_CHILD, in_child).map(drop)
    })
}

/// Most kernels do not notice that a task unmaps its vDSO, and then `IP` is where it was.
pub fn vdso_unmapped(cx: &mut Context) -> Observed {
    observe(cx, |subject, attr| {
        let vdso = subject.task.vdso()?.ok_or(Stop::skip("the task has no vDSO to unmap"))?;
        subject.task.ask(Command::Unmap { start: vdso.start, bytes: vdso.end - vdso.start })?;
        subject.judge.vdso.take_if(|_| cx.kernel.forgets_vdso);
        check_event(subject, attr)
    })
}

/// A task that starts while the sysctl at `switch` denies it a vDSO.
pub fn without_vdso(cx: &mut Context, switch: &str) -> Observed {
    let mut observed = String::new();
    for source in Source::all(Source::in_call())? {
        let unusable = |error| Stop::skip(format_args!("cannot use {switch}: {error}"));
        let before = fs::read(switch).map_err(unusable)?;
        fs::write(switch, "0").map_err(unusable)?;
        let subject = Subject::new(cx, source);
        fs::write(switch, before).attempt(format_args!("restore {switch}"))?;
        let mut subject = subject?;
        ensure!(subject.judge.vdso.is_none(), "a vDSO", "{switch} did not take the vDSO away");
        check_event(&mut subject, all_fields(cx, &source))?;
        observed = subject.judge.observed();
    }
    Ok(observed)
}

/// The overflow is an NMI, which does not trust some of the user's registers.
pub fn in_nmi(cx: &Context, untrusted: RegMask) -> Observed {
    let mut subject = Subject::new(cx, Source::in_nmi()?)?;
    subject.judge.untrusted = untrusted;
    let attr = all_fields(cx, &subject.source);
    check_event(&mut subject, attr).map(|()| subject.judge.observed())
}

/// Events that hide the kernel and events that show it are handed the same data in turn.
pub fn shared_data(cx: &mut Context) -> Observed {
    const CALLS: usize = 4;
    let Subject { mut task, judge, source } = Subject::new(cx, Source::sharing()?)?;
    let hiding = source.attr.dumps(cx.mask()).fields(field::CALLCHAIN).stack(ROW_BYTES as u32);
    let showing = source.attr.in_kernel().dumps(cx.mask());
    let open = |attr| Ok((attr, task.target().sample(&attr)?));
    let events = [hiding, showing, hiding, showing.fields(field::CALLCHAIN)].map(open);
    let events = events.into_iter().collect::<Result<Vec<_>>>()?;
    task.run(action::SYSCALL, CALLS)?;
    for (attr, mut sampler) in events {
        let samples = sampler.drain(|taken| match attr.has(flag::EXCLUDE_KERNEL) {
            true => {
                ensure!(judge.check(taken)?, "wrong user state", "REGS_USER is not the call's");
                Ok(())
            }
            false => contexts::check_kernel_frame(cx.kernel, taken, task.abi.width.word()),
        })?;
        ensure!(samples == CALLS, "samples are missing", "{samples} of {CALLS} overflows");
    }
    Ok("cleaned for one event, whole for the next".into())
}

/// Checks what a CPU-wide event records of the overflow that `provoke` requests.
fn check_without_memory(
    cx: &Context,
    source: Source,
    provoke: impl FnOnce(&mut Task) -> Result,
) -> Observed {
    let pinned = Pinned::here().attempt("stay on one CPU")?;
    let Subject { mut task, judge, .. } = Subject::new(cx, source)?;
    let mut sampler = Target::cpu(pinned.cpu).sample(&all_fields(cx, &source))?;
    provoke(&mut task)?;
    let samples = sampler.drain(|taken| judge.check_without_memory(taken))?;
    ensure!(samples == 1, "samples are missing", "one overflow gave {samples} samples");
    Ok(NOTHING.into())
}

pub fn exiting(cx: &mut Context) -> Observed {
    check_without_memory(cx, Source::in_call()?, |task| {
        task.plant(Plant::call(task.hello.nr_exit, &[0]))?;
        task.run_to_exit(action::SYSCALL)
    })
}

pub fn kernel_thread(cx: &mut Context) -> Observed {
    check_without_memory(cx, Source::in_thread()?, |task| task.run(action::SYSCALL, 1).map(drop))
}

pub fn idle(cx: &mut Context) -> Observed {
    let pinned = Pinned::here().attempt("stay on one CPU")?;
    let Subject { judge, source, .. } = Subject::new(cx, Source::timer()?)?;
    let mut sampler = Target::cpu(pinned.cpu).sample(&all_fields(cx, &source))?;
    let (mut budget, mut found) = (Budget::new(), 0);
    while found == 0 {
        sleep(Duration::from_millis(5));
        sampler.drain(|taken| match taken.pid {
            Some(0) => judge.check_without_memory(taken).map(|()| found += 1),
            _ => Ok(()),
        })?;
        budget.spend(0, found, 1)?;
    }
    Ok(NOTHING.into())
}
