//! The MSR accesses of a switch, which the model counts. The limits are what stock's driver needs.

use super::players::{BATCH, Duet, Solo, Watching};
use super::source::{Model, Source};
use crate::cases::{Context, Observed};
use crate::outcome::{Result, ensure};

pub fn shallow(_: &mut Context) -> Observed {
    between_two_tasks(&Source::find()?, 4)
}

pub fn full(_: &mut Context) -> Observed {
    let source = Source::find()?;
    between_two_tasks(&source, source.depth)
}

pub fn untouched(_: &mut Context) -> Observed {
    let source = Source::find()?;
    let model = source.model()?;
    let mut solo = Solo::new(&source, &source.call_stack()?)?;
    let mark = solo.watch.expect(&[1, 2, 3, 4]);
    solo.walker.run(|script| script.call(&[1, 2, 3, 4]))?;
    let (out, _) = limits(&source, 4)?;
    // Coming back takes one look, to see that no sleep has emptied the ring.
    measure(model, (out, 1), || {
        (0..BATCH).try_for_each(|_| solo.walker.run(|script| script.mark(mark)))?;
        solo.conclude(BATCH)
    })
}

fn between_two_tasks(source: &Source, entries: usize) -> Observed {
    let model = source.model()?;
    let mut duet = Duet::new(source, &source.call_stack()?, Watching::TasksKept, [entries - 1; 2])?;
    measure(model, limits(source, entries)?, || duet.play(BATCH))
}

/// The accesses to save a stack of so many `entries`, and to restore it.
fn limits(source: &Source, entries: usize) -> Result<(usize, usize)> {
    let words = if source.model()?.get::<String>("cpu")? == "haswell" { 2 } else { 3 };
    // One more finds the end of a stack that is not full, or empties architectural LBR for it.
    let copy = entries * words + usize::from(entries < source.depth);
    Ok(match source.is_architectural()? {
        true => (copy, copy),
        false => (1 + copy, 1 + source.depth * words),
    })
}

fn measure(model: Model, limits: (usize, usize), switch: impl FnOnce() -> Result) -> Observed {
    model.reset("cost_out")?;
    model.reset("cost_in")?;
    switch()?;
    let (out, back): (usize, usize) = (model.get("cost_out")?, model.get("cost_in")?);
    let observed = format!("{out} MSR accesses out, {back} in");
    ensure!(
        (1..=limits.0).contains(&out) && (1..=limits.1).contains(&back),
        &observed,
        "{observed}, where stock's driver needs {limits:?}"
    );
    Ok(observed)
}
