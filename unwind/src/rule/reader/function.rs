//! The rule for a spot, from what the code does on its way from the function's start to there.

use std::ops::Range;
use std::sync::Arc;

use super::calls::Calls;
use super::from_return;
use super::instruction::{Flow, Op};
use super::notes::Notes;
use super::reading::Reading;
use super::search::{Outcome, Search, Visit};
use super::set::InstructionSet;
use super::state::State;
use crate::rule::{Code, Rule, Spot};

/// How often a function is read again, each time with more calls known never to return.
const MAX_READINGS: usize = 4;

/// Reads from the start of `within`, and goes no further than its end. A jump to one of `others`,
/// which are in order, is a tail call.
pub fn read(
    set: &'static InstructionSet,
    code: &Code,
    within: Range<u64>,
    others: &[u64],
) -> Arc<Reading> {
    Notes::of(code).readings.get_or((within.clone(), set.mode_bit), || {
        let (calls, mut dead_ends) = (Calls::new(set, code), Vec::new());
        // Hardly any function pops its arguments. If one does, sp comes out wrong at a return.
        let mut is_hopeful = true;
        let mut count = 0;
        loop {
            let outcome = |callee, end| match calls.outcome(callee, end) {
                _ if dead_ends.contains(&end) => Outcome::NeverReturns,
                Outcome::Unknown if is_hopeful => Outcome::Returns(0),
                outcome => outcome,
            };
            let first = (within.start, set.at_entry());
            let mut search = Search::new(set, code, first, within.clone(), outcome);
            search.other_functions = others;
            let mut reading = Reading::new(set, within.start);
            search.by_ref().for_each(|visit| reading.note(&visit));
            (reading.seen, reading.has_conflict) = (search.seen, search.has_conflict);
            reading.dead_ends.extend(search.dead_ends);

            let is_settled = reading.dead_ends.is_empty();
            let is_let_down = is_hopeful
                && set.pushed_by_call == 4
                && (reading.has_conflict || reading.is_nonsense);
            count += 1;
            if count == MAX_READINGS || (is_settled && !is_let_down) {
                reading.has_conflict |= !is_settled;
                return Arc::new(reading);
            }
            is_hopeful &= !is_settled;
            dead_ends.extend(reading.dead_ends);
        }
    })
}

/// The rule for a spot that lies in a case of a `switch`, if that leads back to known code.
pub fn rule_in_case(reading: &Reading, spot: &Spot) -> Option<Rule> {
    let Reading { set, seen, at_switches, .. } = reading;
    if at_switches.is_empty() {
        return None;
    }
    let is_known =
        |visit: &Visit| visit.address != reading.start && seen.contains_key(&visit.address);
    let join = from_return::search(set, spot).find(is_known).filter(|join| !join.is_unsure)?;
    let sp = seen[&join.address].sp.zip(join.before.sp()).map(|(there, way)| there - way);
    if let Some(state) = at_switches.iter().find(|state| state.sp() == sp) {
        return reading.rule(&if spot.is_interrupted() { *state } else { state.after_call() });
    }
    // Where calls use the stack, the case may have pushed arguments.
    let state = framed_switch(reading).filter(|_| set.pushed_by_call != 0)?;
    let number = set.registers.sp;
    let moved = match sp.zip(state.sp()) {
        Some((sp, at_switch)) if sp > at_switch => return None,
        Some((sp, at_switch)) => Op::Add { to: number, from: number, amount: sp - at_switch },
        None => Op::Clobber(number),
    };
    reading.rule(&state.after_ops(&[moved]))
}

/// The rule for a spot of this function that no path leads to or from, such as a case that ends the
/// program. A call shows that the frame is there.
pub fn rule_in_body(reading: &Reading, spot: &Spot) -> Option<Rule> {
    let (set, state) = (reading.set, *framed_switch(reading)?);
    let is_call = |visit: &Visit| matches!(visit.flow, Flow::Call(_));
    let has_frame = !spot.is_interrupted()
        || from_return::search(set, spot).find(is_call)?.before.sp() == Some(0);
    let pushes_arguments = set.pushed_by_call == 4;
    let state =
        if pushes_arguments { state.after_ops(&[Op::Clobber(set.registers.sp)]) } else { state };
    reading.rule(&state).filter(|_| has_frame)
}

/// Without a frame, a computed jump may as well be a tail call.
fn framed_switch(reading: &Reading) -> Option<&State> {
    let set = reading.set;
    let has_frame = |state: &&State| {
        state.saved_at(set.registers.link).is_some() && state.sp() != Some(-set.pushed_by_call)
    };
    reading.at_switches.iter().find(has_frame)
}
