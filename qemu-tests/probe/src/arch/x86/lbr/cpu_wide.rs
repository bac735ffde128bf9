//! An event that watches a CPU, and so every task that runs there.

use libc::SIGCHLD;

use super::players::{BATCH, Duet, Watching};
use super::source::{Source, is_storage_per_task};
use super::walker::Walker;
use super::watch::Watch;
use crate::case::{Context, Observed};
use crate::outcome::{Attempt, Result};
use crate::perf::{Target, pmu};
use crate::sys::Pinned;

const DEPTHS: [usize; 2] = [6, 9];

fn switch(with_own_events: bool) -> Observed {
    let (source, kept) = (Source::find()?, is_storage_per_task());
    let how = if kept { Watching::CpuKept } else { Watching::CpuFlushed };
    let mut duet = Duet::new(&source, &source.call_stack()?, how, DEPTHS)?;
    let tasks = duet.walkers.iter().filter(|_| with_own_events).map(Walker::target);
    let own = tasks.map(|task| task.open(&pmu::page_faults(), None));
    let _own = own.collect::<Result<Vec<_>>>()?;
    duet.play(BATCH)?;
    Ok(if kept { "whole chains" } else { "only the calls since the switch" }.into())
}

pub fn two_tasks(_: &mut Context) -> Observed {
    switch(false)
}

/// Some kernels tell only the PMUs of a task's own events that it is switched.
pub fn beside_own_events(_: &mut Context) -> Observed {
    switch(true)
}

pub fn fork(_: &mut Context) -> Observed {
    let (source, kept) = (Source::find()?, is_storage_per_task());
    let pinned = Pinned::here().attempt("stay on one CPU")?;
    let mut walker = Walker::spawn(&source)?;
    let mut watch = Watch::new(&source, Target::cpu(pinned.cpu), &source.call_stack()?)?;
    let child = watch.expect(if kept { &[1, 2, 3] } else { &[] });
    walker.run(|script| {
        script.call(&[1, 2, 3]).clone(SIGCHLD, |script| _ = script.mark(child)).wait_for_child()
    })?;
    watch.conclude(&walker.hello, 1)?;
    Ok(if kept { "the child has its parent's callers" } else { "the child starts empty" }.into())
}
