//! The rule for a spot, from what the code does on its way from there to a return.

use super::calls::Calls;
use super::instruction::{Callee, Flow};
use super::search::{Outcome, Search, Visit};
use super::set::InstructionSet;
use super::state::{Relative, State, Value};
use crate::rule::{Cfa, Place, Rule, Spot};

/// A search from the spot on, which measures from there.
pub fn search<'a>(
    set: &'static InstructionSet,
    spot: &Spot<'a>,
) -> Search<'a, impl FnMut(Callee, u64) -> Outcome> {
    let from = |address| Calls::new(set, spot.binary).search(address, set.start());
    if spot.is_interrupted() {
        return from(spot.pc);
    }
    match set.call_before(spot.binary, spot.pc).map(|call| (call.flow, call.len)) {
        // A helper's own rule undoes what it has done so far.
        Some((Flow::Helper, len)) => from(spot.pc - len),
        Some((Flow::Call(callee), _)) => from(spot.pc).inside_call(callee),
        _ => from(spot.pc).inside_call(Callee::Unknown),
    }
}

/// At a return, sp is the CFA. The way there passes no call unless it `may_call`.
pub fn rule(set: &'static InstructionSet, spot: &Spot, may_call: bool) -> Option<Rule> {
    let leaves = |visit: &Visit| match visit.flow {
        _ if visit.is_unsure => false,
        // After an epilogue, a jump through a register is a tail call.
        Flow::Switch => {
            matches!(visit.after.value(set.registers.link), Value::Loaded(_))
                && visit.after.relative(set.registers.sp).is_some_and(|sp| sp.offset > 0)
        }
        flow => flow == Flow::Return,
    };
    let visits = search(set, spot).take_while(|visit| may_call || visit.last_call.is_none());
    visits.filter(leaves).find_map(|visit| rule_until(set, &visit.after))
}

/// The rule at the place from which the `state` at a return is measured.
fn rule_until(set: &InstructionSet, state: &State) -> Option<Rule> {
    let registers = &set.registers;
    let cfa = state.relative(registers.sp)?;
    let (base, offset) = (u32::from(cfa.base), i64::from(cfa.offset));
    let is_in_frame = |slot: Relative| {
        let distance = i64::from(slot.offset) - offset;
        let is_below_sp = base == registers.sp && slot.offset < 0;
        slot.base == cfa.base && distance < set.save_area && !is_below_sp
    };
    // MIPS sets its frame pointer first, and saves through sp. That slot then has two names, and
    // holds nothing yet.
    let is_yet_to_be_saved =
        |number| base != registers.sp && number != base && state.saved_at(number).is_some();
    let place = |number| match state.value(number) {
        Value::Loaded(_) if is_yet_to_be_saved(number) => Place::Lost,
        Value::Loaded(slot) if is_in_frame(slot) => Place::Saved(i64::from(slot.offset) - offset),
        Value::Relative(Relative { base, offset: 0 }) => Place::Register(base.into()),
        _ => Place::Lost,
    };
    // A function makes a frame before it calls. If this one seems not to have, the call never
    // returns, and the search has gone on through the next function.
    let has_run_on = base == registers.sp
        && (offset < 0 || state.has_called_from(offset - set.pushed_by_call))
        && !matches!(place(registers.link), Place::Register(it) if registers.kept.contains(it));
    if has_run_on { None } else { set.assemble(Cfa::Register(base, offset), place) }
}
