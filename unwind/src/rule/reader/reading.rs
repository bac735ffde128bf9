//! What a search from a function's start has found, and the rules that follow from it.

use foldhash::HashMap;

use super::instruction::{Flow, Op};
use super::search::{Seen, Visit};
use super::set::InstructionSet;
use super::state::{State, Value};
use crate::rule::{Cfa, Place, Rule, Spot};

/// How many different frames are kept for the jumps through tables.
const MAX_SWITCHES: usize = 4;

/// States are measured from the function's start, where sp was the CFA.
pub struct Reading {
    pub set: &'static InstructionSet,
    pub start: u64,
    /// Of the last instruction that a path leads to.
    pub end: u64,
    pub seen: HashMap<u64, Seen>,
    /// One for each different frame.
    states: Vec<State>,
    /// Which of them a task has at an address, if it was interrupted there or is to return there.
    frames: HashMap<(u64, bool), usize>,
    /// The states at computed jumps. No path leads into the cases of a `switch`, but they all begin
    /// with the frame of their jump.
    pub at_switches: Vec<State>,
    /// Some path moves sp by an amount that is not known, as `alloca` does.
    has_variable_frame: bool,
    /// The ends of calls that cannot have returned.
    pub dead_ends: Vec<u64>,
    /// Paths disagree about sp.
    pub has_conflict: bool,
    /// It does what no function does, so its start is not the one that was assumed.
    pub is_nonsense: bool,
}

impl Reading {
    pub fn new(set: &'static InstructionSet, start: u64) -> Self {
        let (seen, states, frames, at_switches, dead_ends) = Default::default();
        let (has_variable_frame, has_conflict, is_nonsense) = (false, false, false);
        Self {
            set,
            start,
            end: start,
            seen,
            states,
            frames,
            at_switches,
            has_variable_frame,
            dead_ends,
            has_conflict,
            is_nonsense,
        }
    }

    pub fn note(&mut self, visit: &Visit) {
        let (sp, link) = (visit.after.sp(), self.set.registers.link);
        self.end = self.end.max(visit.end);
        self.has_variable_frame |= sp.is_none();
        if visit.is_unsure {
            return;
        }
        self.note_frame((visit.address, true), visit.before);
        match visit.flow {
            Flow::Call(_) => self.note_frame((visit.end, false), visit.after),
            // A helper's own rule undoes what it has done, except to the link register.
            Flow::Helper => {
                let keeps_link = visit.after.value(link) == visit.before.value(link);
                let state = if keeps_link {
                    visit.before
                } else {
                    visit.before.after_ops(&[Op::Clobber(link)])
                };
                self.note_frame((visit.end, false), state);
            }
            Flow::Return => {
                // A return that leaves the frame behind is the next function's.
                let is_others =
                    sp.is_some_and(|sp| sp < -4) || visit.after.value(link) == Value::SpentLink;
                match visit.last_call {
                    Some(call) if is_others && sp.is_none_or(|sp| sp <= 0) => {
                        self.dead_ends.push(call)
                    }
                    _ => self.is_nonsense |= sp.is_some_and(|sp| sp != 0) || is_others,
                }
            }
            // No tail call comes after a call that has destroyed the only return address.
            Flow::Jump(to) if to < self.start && self.set.pushed_by_call == 0 => {
                self.is_nonsense |= sp == Some(0)
                    && visit.after.value(link) == Value::SpentLink
                    && visit.after.saved_at(link).is_none()
                    && visit.after.holder(link).is_none();
            }
            Flow::Switch
                if self.at_switches.len() < MAX_SWITCHES
                    && self.at_switches.iter().all(|state| state.sp() != sp) =>
            {
                self.at_switches.push(visit.after);
            }
            _ => {}
        }
    }

    fn note_frame(&mut self, key: (u64, bool), state: State) {
        /// Neighbours share their frame, so a look at the last few finds most.
        const RECENT: usize = 8;
        let mut recent = self.states.iter().enumerate().rev().take(RECENT);
        let known = recent.find(|(_, other)| other.has_frame_of(&state)).map(|(index, _)| index);
        self.frames.insert(key, known.unwrap_or(self.states.len()));
        self.states.extend(known.is_none().then_some(state));
    }

    /// The state at the spot, if a path leads there.
    pub fn state_at(&self, spot: &Spot) -> Option<&State> {
        Some(&self.states[*self.frames.get(&(spot.pc, spot.is_interrupted()))?])
    }

    pub fn rule(&self, state: &State) -> Option<Rule> {
        let registers = &self.set.registers;
        // The search took one path to the spot, and the task may have taken another. If any path
        // moves sp by a variable amount, only the frame pointer is sure. Where calls use the stack,
        // a callee may also have popped its arguments.
        let uses_stack = self.set.pushed_by_call != 0;
        let prefers_fp = self.has_variable_frame || (uses_stack && state.has_frame_record());
        let fp = prefers_fp.then_some(registers.fp);
        let sp = (!uses_stack || !self.has_conflict).then_some(registers.sp);
        let cfa = fp.into_iter().chain(sp).find_map(|base| {
            let height = state.height(base).filter(|&height| height <= 0)?;
            Some(Cfa::Register(base, -height))
        })?;
        self.set.assemble(cfa, |number| match state.saved_at(number) {
            Some(offset) => Place::Saved(offset),
            None => state.holder(number).map_or(Place::Lost, Place::Register),
        })
    }
}
