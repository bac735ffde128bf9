//! Times when an event is off, so that its task's returns go unseen.

use super::players::Solo;
use super::source::Source;
use super::walker::Walker;
use super::watch::Watch;
use crate::case::{Context, Observed};
use crate::outcome::{Attempt, Result};
use crate::perf::{Target, flag};
use crate::sys::{self, Control, Pinned};

const FRESH: &str = "only the calls since the gap";

/// The probe calls `open` and `close` while the task is off the CPU, which runs in between.
fn across_gap<T>(
    source: &Source,
    open: impl FnOnce(&Solo) -> Result<T>,
    close: impl FnOnce(&Solo, T) -> Result,
) -> Observed {
    let mut solo = Solo::new(source, &source.call_stack()?)?;
    let [before, after, later] = [&[1, 2, 3][..], &[], &[5]].map(|chain| solo.watch.expect(chain));
    solo.walker.run(|script| script.call(&[1, 2, 3]).mark(before))?;
    let gap = open(&solo)?;
    solo.walker.run(|script| script.ret(2).call(&[4]))?;
    close(&solo, gap)?;
    solo.walker.run(|script| script.mark(after).call(&[5]).mark(later))?;
    solo.conclude(1).map(|()| FRESH.into())
}

pub fn disabled(_: &mut Context) -> Observed {
    across_gap(
        &Source::find()?,
        |solo| solo.watch.sampler.event.control(Control::Disable),
        |solo, ()| solo.watch.sampler.event.control(Control::Enable),
    )
}

/// Another event has the PMU to itself for a while. A real PMU has users that would prevent that.
pub fn multiplexed(_: &mut Context) -> Observed {
    let source = Source::find()?;
    source.model()?;
    let rival = source.plain.with(flag::PINNED).with(flag::EXCLUSIVE).without(flag::DISABLED);
    across_gap(
        &source,
        |solo| solo.walker.target().open(&rival, None),
        |_, rival| {
            drop(rival);
            Ok(())
        },
    )
}

/// An event that the probe's next child inherits, and so can be given a descriptor of.
fn heirloom(source: &Source) -> Result<(Pinned, Target, Watch<'_>)> {
    let pinned = Pinned::here().attempt("stay on one CPU")?;
    let target = Target::PROBE.on_cpu(pinned.cpu);
    let watch = Watch::new(source, target, &source.call_stack()?.with(flag::INHERIT))?;
    // On a real CPU the child's first calls are the probe's, and a stock kernel would keep them.
    watch.sampler.event.control(Control::Disable)?;
    Ok((pinned, target, watch))
}

/// The task turns its event off and on itself, so no switch need come between.
pub fn while_running(_: &mut Context) -> Observed {
    let source = Source::find()?;
    let (_pinned, _, mut watch) = heirloom(&source)?;
    let event = sys::inheritable(&watch.sampler.event).attempt("copy a descriptor")?;
    let [before, after, later] = [&[1, 2, 3][..], &[], &[5]].map(|chain| watch.expect(chain));
    let mut walker = Walker::spawn(&source)?;
    walker.run(|script| {
        script.set_enabled(&event, true).call(&[1, 2, 3]).mark(before);
        script.set_enabled(&event, false).ret(2).call(&[4]).set_enabled(&event, true);
        script.mark(after).call(&[5]).mark(later)
    })?;
    watch.conclude(&walker.hello, 1).map(|()| FRESH.into())
}

/// To add an event, the core takes the others off and puts them straight back. That is no gap.
pub fn rescheduled(_: &mut Context) -> Observed {
    let source = Source::find()?;
    let (_pinned, target, mut watch) = heirloom(&source)?;
    let other = target.open(&source.plain.with(flag::INHERIT), None)?;
    let event = sys::inheritable(&watch.sampler.event).attempt("copy a descriptor")?;
    let other = sys::inheritable(&other).attempt("copy a descriptor")?;
    let mark = watch.expect(&[1, 2, 3]);
    let mut walker = Walker::spawn(&source)?;
    walker.run(|script| {
        script.set_enabled(&event, true).call(&[1, 2, 3]).set_enabled(&other, true).mark(mark)
    })?;
    watch.conclude(&walker.hello, 1).map(|()| "whole chains".into())
}
