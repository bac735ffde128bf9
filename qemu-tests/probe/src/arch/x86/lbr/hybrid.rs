//! A CPU with two kinds of core, each with a PMU of its own.

use super::players::Solo;
use super::source::{Source, is_storage_per_task};
use super::watch::Watch;
use super::{kin, switches};
use crate::case::{Context, Observed};
use crate::outcome::{Attempt, Result, Stop};
use crate::sys::Pinned;

/// The PMUs of the model's CPUs 0 and 1.
fn kinds() -> Result<[Source; 2]> {
    match (Source::modelled("lbr")?, Source::modelled("lbr_atom")?) {
        (Some(core), Some(atom)) => Ok([core, atom]),
        _ => Err(Stop::skip("this needs the LBR model with lbr_model.hybrid=1")),
    }
}

/// The PMU of the CPUs that came up later needs room for a task's entries as much as the first.
pub fn each_kind(_: &mut Context) -> Observed {
    for (cpu, source) in (0..).zip(kinds()?) {
        let _pinned = Pinned::on(cpu).attempt("move to another CPU")?;
        switches::switch_often(&source, &source.call_stack()?)?;
        kin::fork_under(&source)?;
    }
    Ok("whole chains and forks on both kinds".into())
}

/// Each PMU's event is off while the task is on the other kind of core, and so misses its returns.
/// Where the two share the task's storage, each takes up the stack that the other saved.
pub fn migration(_: &mut Context) -> Observed {
    let [core, atom] = kinds()?;
    let _pinned = Pinned::on(0).attempt("move to another CPU")?;
    let mut solo = Solo::new(&core, &core.call_stack()?)?;
    let mut other = Watch::new(&atom, solo.walker.target(), &atom.call_stack()?)?;
    // A mark has the same tag in both lists, and is sampled by only one of the events.
    let [away, back, again] = match is_storage_per_task() {
        true => [&[1, 4][..], &[1, 5], &[1, 5]],
        false => [&[4][..], &[5], &[]],
    };
    let [first, back] = [&[1, 2, 3], back].map(|chain| solo.watch.expect(chain));
    let [away, again] = [away, again].map(|chain| other.expect(chain));
    solo.walker.run(|script| {
        script.call(&[1, 2, 3]).mark(first);
        script.move_to(1).ret(2).call(&[4]).mark(away);
        script.move_to(0).ret(1).call(&[5]).mark(back);
        script.move_to(1).mark(again)
    })?;
    solo.conclude(1)?;
    other.conclude(&solo.walker.hello, 1).map(|()| "no stale caller".into())
}

/// With an event on only one kind of core, nothing sees the returns on the other.
pub fn unwatched_kind(_: &mut Context) -> Observed {
    let [core, _] = kinds()?;
    let _pinned = Pinned::on(0).attempt("move to another CPU")?;
    let mut solo = Solo::new(&core, &core.call_stack()?)?;
    let [first, back] = [&[1, 2, 3][..], &[5]].map(|chain| solo.watch.expect(chain));
    solo.walker.run(|script| {
        script.call(&[1, 2, 3]).mark(first).move_to(1).ret(2);
        script.move_to(0).call(&[5]).mark(back)
    })?;
    solo.conclude(1).map(|_| "no stale caller".into())
}
