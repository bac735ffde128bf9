//! The MSR accesses of a switch, which the model counts. The limits are what stock's driver needs.

use super::players::Solo;
use super::script::Site;
use super::source::Source;
use crate::case::{Context, Observed};
use crate::outcome::{Attempt, Result, ensure};
use crate::sys::Pinned;

const SHALLOW: usize = 4;
const ROUNDS: usize = 10;

pub fn shallow(_: &mut Context) -> Observed {
    let source = Source::find()?;
    measure(&source, 2, SHALLOW, limits(&source, SHALLOW)?)
}

pub fn full(_: &mut Context) -> Observed {
    let source = Source::find()?;
    measure(&source, 2, source.depth, limits(&source, source.depth)?)
}

pub fn untouched(_: &mut Context) -> Observed {
    let source = Source::find()?;
    let (out, _) = limits(&source, SHALLOW)?;
    // Coming back takes one look, to see that no sleep has emptied the ring.
    measure(&source, 1, SHALLOW, (out, 1))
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

/// Runs so many `tasks` in turn, each with a stack of so many `entries`.
fn measure(source: &Source, tasks: Site, entries: usize, limits: (usize, usize)) -> Observed {
    let (model, attr) = (source.model()?, source.call_stack()?);
    let _pinned = Pinned::here().attempt("stay on one CPU")?;
    let mut solos = Vec::new();
    for index in 0..tasks {
        let chain = Vec::from_iter((64 * index..).take(entries));
        let mut solo = Solo::new(source, &attr)?;
        solo.walker.run(|script| script.call(&chain))?;
        solos.push((solo.watch.expect(&chain), solo));
    }

    model.reset("cost_out")?;
    model.reset("cost_in")?;
    for _ in 0..ROUNDS {
        for (mark, solo) in &mut solos {
            solo.walker.run(|script| script.mark(*mark))?;
        }
    }
    solos.iter_mut().try_for_each(|(_, solo)| solo.conclude(ROUNDS))?;

    let (out, back): (usize, usize) = (model.get("cost_out")?, model.get("cost_in")?);
    let observed = format!("{out} MSR accesses out, {back} in");
    ensure!(
        (1..=limits.0).contains(&out) && (1..=limits.1).contains(&back),
        &observed,
        "{observed}, where stock's driver needs {limits:?}"
    );
    Ok(observed)
}
