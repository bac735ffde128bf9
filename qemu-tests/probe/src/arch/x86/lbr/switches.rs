//! What survives a switch, a migration and a sleep, and what must not.

use std::time::Instant;

use super::players::{BATCH, Duet, SWITCHES_PER_ROUND, Solo, Watching};
use super::script::Site;
use super::source::{Model, Source};
use super::watch::MISSING;
use crate::case::{Context, Observed};
use crate::outcome::{Attempt, PATIENCE, Result, Stop, ensure};
use crate::perf::Attr;
use crate::sys;

const DEPTHS: [usize; 2] = [6, 9];
const ROUNDS: usize = 500;

pub fn two_tasks(_: &mut Context) -> Observed {
    let source = Source::find()?;
    switch_often(&source, &source.call_stack()?)
}

pub fn switch_often(source: &Source, attr: &Attr) -> Observed {
    Duet::new(source, attr, Watching::TasksKept, DEPTHS)?.play(ROUNDS)?;
    Ok(format!("whole chains over {} switches", ROUNDS * SWITCHES_PER_ROUND))
}

/// The first case owes its result to saving and restoring.
pub fn control(_: &mut Context) -> Observed {
    let source = Source::find()?;
    source.model()?;
    let mut attr = source.call_stack()?;
    attr.config = Model::FORGET;
    match switch_often(&source, &attr) {
        Err(Stop::Fail { observed, .. }) if observed == MISSING => {
            Ok(format!("with nothing saved, {observed}"))
        }
        Err(stop) => Err(stop),
        Ok(observed) => Err(Stop::fail(observed, "lbr_two_tasks passes with nothing saved")),
    }
}

fn two_cpus() -> Result<[u32; 2]> {
    match sys::allowed_cpus().attempt("list the CPUs")?[..] {
        [first, second @ ..64, ..] => Ok([first, second]),
        _ => Err(Stop::skip("this needs two of the first 64 CPUs")),
    }
}

pub fn migration(_: &mut Context) -> Observed {
    let (source, [first, second]) = (Source::find()?, two_cpus()?);
    let mut duet = Duet::new(&source, &source.call_stack()?, Watching::TasksKept, DEPTHS)?;
    duet.parts[0].cpus = Some([first, second]);
    duet.parts[1].cpus = Some([second, first]);
    duet.play(BATCH)?;
    for (part, watch) in duet.parts.iter().zip(&duet.watches) {
        let [before, _, after] = part.marks.map(|mark| &watch.record(mark).cpus);
        ensure!(before.is_disjoint(after), "no migration", "on CPUs {before:?}, then {after:?}");
    }
    Ok(format!("whole chains over {} migrations", BATCH * SWITCHES_PER_ROUND))
}

/// The task comes back to a ring that nobody has touched, but its stack has changed elsewhere.
pub fn migration_alone(_: &mut Context) -> Observed {
    const VISITS: usize = 5;
    let (source, [here, there]) = (Source::find()?, two_cpus()?);
    let mut solo = Solo::new(&source, &source.call_stack()?)?;
    let [short, long] = [&[1, 2][..], &[1, 2, 3]].map(|chain| solo.watch.expect(chain));
    solo.walker.run(|script| {
        script.call(&[1, 2]).repeat(VISITS, |script| {
            script.move_to(here).mark(short).move_to(there).call(&[3]);
            script.move_to(here).mark(long).move_to(there).ret(1);
        })
    })?;
    solo.conclude(VISITS).map(|()| "whole chains".into())
}

pub fn deep_chain(_: &mut Context) -> Observed {
    const RETURNS: usize = 3;
    let source = Source::find()?;
    let attr = source.call_stack()?;
    let (mut solo, mut other) = (Solo::new(&source, &attr)?, Solo::new(&source, &attr)?);
    let chain: Vec<Site> = (0..).take(source.depth + 8).collect();
    let full = solo.watch.expect(&chain);
    // The callers that the ring had no room for do not come back.
    let shorter = solo.watch.expect(&chain[8..chain.len() - RETURNS]);

    solo.walker.run(|script| script.call(&chain))?;
    other.walker.run(|script| script.call(&[64, 65]))?;
    solo.walker.run(|script| script.mark(full).ret(RETURNS).mark(shorter))?;
    solo.conclude(1).map(|()| format!("the newest {} callers", source.depth))
}

/// Without `XSAVES`, stock's save of architectural LBR leaves the end of a longer stack behind it.
pub fn shrinking_stack(_: &mut Context) -> Observed {
    let source = Source::find()?;
    Duet::new(&source, &source.call_stack()?, Watching::TasksKept, DEPTHS)?.play(4 * BATCH)?;
    Ok("whole chains and no more".into())
}

/// The other task's entries go into the ring and are never saved, so stock takes it for untouched.
pub fn neighbour_exits(_: &mut Context) -> Observed {
    let source = Source::find()?;
    let attr = source.call_stack()?;
    let (mut solo, mut other) = (Solo::new(&source, &attr)?, Solo::new(&source, &attr)?);
    let mark = solo.watch.expect(&[1, 2, 3]);
    other.walker.run(|script| script.call(&Vec::from_iter((64..).take(source.depth))))?;
    solo.walker.run(|script| script.call(&[1, 2, 3]))?;
    drop(other);
    solo.walker.run(|script| script.mark(mark))?;
    solo.conclude(1).map(|()| "whole chains and no more".into())
}

/// No other event touches the ring, so only a look at it can tell that it needs restoring. A real
/// CPU may or may not sleep deeply enough; on the model this goes on until it has.
pub fn idle_wipe(_: &mut Context) -> Observed {
    const NAPS: usize = 10;
    let source = Source::find()?;
    let mut attr = source.call_stack()?;
    attr.config |= source.model.map_or(0, |_| Model::SLEEPY);
    let nap = if source.model.is_some() { 2_000_000 } else { 50_000_000 };
    let wipes = || source.model.map(|model| model.get::<usize>("wipes")).transpose();
    let enough = wipes()?.map(|before| before + NAPS);

    let mut solo = Solo::new(&source, &attr)?;
    let mark = solo.watch.expect(&[1, 2, 3]);
    solo.walker.run(|script| script.call(&[1, 2, 3]))?;
    let start = Instant::now();
    loop {
        solo.walker.run(|script| script.repeat(NAPS, |script| _ = script.nap(nap).mark(mark)))?;
        solo.conclude(NAPS)?;
        if wipes()? >= enough {
            return Ok("whole chains".into());
        }
        ensure!(start.elapsed() < PATIENCE, "no wipe", "the CPU was seldom or never idle");
    }
}

/// Whether, in both tasks, the top-of-stack was the same after every switch as before it.
fn top_follows_task(source: &Source) -> Result<bool> {
    let mut duet = Duet::new(source, &source.call_stack()?, Watching::TasksKept, DEPTHS)?;
    duet.play(4 * BATCH)?;
    Ok(duet.parts.iter().zip(&duet.watches).all(|(part, watch)| {
        let [_, before, after] = part.marks.map(|mark| &watch.record(mark).tops);
        before.len() == 1 && before == after
    }))
}

pub fn top_restored(_: &mut Context) -> Observed {
    let source = Source::find()?;
    if source.is_architectural()? || source.has_read_only_top()? {
        return Err(Stop::skip("this last-branch record has no writable top-of-stack"));
    }
    ensure!(top_follows_task(&source)?, "the top-of-stack moved", "a switch changed hw_idx");
    Ok("the same top-of-stack after a switch".into())
}

pub fn top_read_only(_: &mut Context) -> Observed {
    let source = Source::find()?;
    if !source.has_read_only_top()? {
        return Err(Stop::skip("this needs the LBR model with lbr_model.read_only_tos=1"));
    }
    ensure!(!top_follows_task(&source)?, "a writable top-of-stack", "no switch changed hw_idx");
    Ok("whole chains, below a moving top".into())
}

fn carries_paths(cx: &Context) -> bool {
    cx.machine.boot_parameter("perf_regs.lbr").is_some_and(|it| it.eq_ignore_ascii_case("all"))
}

pub fn path_flushed(cx: &mut Context) -> Observed {
    let source = Source::find()?;
    if carries_paths(cx) {
        return Err(Stop::skip("this needs a boot without perf_regs.lbr=all"));
    }
    Duet::new(&source, &source.path()?, Watching::TasksFlushed, DEPTHS)?.play(BATCH)?;
    Ok("only the calls since the switch".into())
}

pub fn path_kept(cx: &mut Context) -> Observed {
    let source = Source::find()?;
    if !carries_paths(cx) {
        return Err(Stop::skip("this needs a boot with perf_regs.lbr=all"));
    }
    // Until the first return, the recent calls are the open ones.
    Duet::new(&source, &source.path()?, Watching::TasksKept, DEPTHS)?.play(1)?;
    Ok("the calls from before the switch too".into())
}
