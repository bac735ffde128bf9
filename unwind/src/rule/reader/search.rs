//! Visits each instruction that can be reached from an address, once, with the state on the first
//! path that gets there. Compiled code has the same frame on every path to an instruction.

use std::collections::VecDeque;
use std::ops::Range;

use foldhash::HashSet;

use super::InstructionSet;
use super::instruction::{Flow, Instruction};
use super::state::State;
use crate::binary::Binary;
use crate::rule::Spot;

/// The most instructions that one search reads.
const MAX_STEPS: usize = 1 << 15;

/// An instruction that a search has reached.
pub struct Visit {
    address: u64,
    /// The address that follows it.
    end: u64,
    pub flow: Flow,
    before: State,
    pub after: State,
    /// See [`Path::is_unsure`].
    is_unsure: bool,
}

impl Visit {
    /// The state of a task at `spot`, if this is the instruction that it was about to run, or the
    /// call that it is in.
    pub fn state_at(&self, spot: &Spot) -> Option<State> {
        if spot.is_interrupted() {
            (self.address == spot.pc && !self.is_unsure).then_some(self.before)
        } else {
            (self.end == spot.pc && self.flow == Flow::Call).then_some(self.after)
        }
    }

    pub fn is_sure_return(&self) -> bool {
        self.flow == Flow::Return && !self.is_unsure
    }
}

/// The addresses that a search stays within.
pub enum Bounds {
    /// Those of one function.
    Function(Range<u64>),
    /// Those of any number of functions.
    Guessed(Range<u64>),
}

/// A path that is still to be followed.
#[derive(Clone, Copy)]
struct Path {
    address: u64,
    state: State,
    /// How many more instructions are in Thumb's `it` block.
    conditional_left: u8,
    /// The path has skipped a conditional instruction that changes the state, and has met only
    /// conditional ones since. They may have the same condition, as in `addeq sp, #8; bxeq lr`, and
    /// then a task that runs them is not in this state.
    is_unsure: bool,
}

pub struct Search<'a> {
    set: &'a InstructionSet,
    binary: &'a Binary,
    within: Range<u64>,
    is_in_one_function: bool,
    pending: VecDeque<Path>,
    seen: HashSet<u64>,
}

impl<'a> Search<'a> {
    pub fn new(
        set: &'a InstructionSet,
        binary: &'a Binary,
        address: u64,
        state: State,
        bounds: Bounds,
    ) -> Self {
        let first = Path { address, state, conditional_left: 0, is_unsure: false };
        let is_in_one_function = matches!(bounds, Bounds::Function(_));
        let (Bounds::Function(within) | Bounds::Guessed(within)) = bounds;
        let (pending, seen) = ([first].into(), HashSet::default());
        Self { set, binary, within, is_in_one_function, pending, seen }
    }

    /// Whether a call on the path never returns, so that the path has run into the next function.
    fn has_left_function(&self, path: &Path, instruction: &Instruction) -> bool {
        path.state.after(instruction, &self.set.registers).has_saved_lost_link()
            || (!self.is_in_one_function
                && path.state.has_called()
                && (self.set.may_start_function)(self.binary, path.address))
    }

    fn visit(&mut self, path: Path, instruction: &Instruction) -> Visit {
        let is_conditional = instruction.is_conditional || path.conditional_left > 0;
        let is_unsure = path.is_unsure && is_conditional;
        let (before, after) = (path.state, path.state.after(instruction, &self.set.registers));
        let end = path.address.wrapping_add(instruction.len);
        let flow = instruction.flow;
        let visit = Visit { address: path.address, end, flow, before, after, is_unsure };

        let conditional_left =
            instruction.makes_conditional.max(path.conditional_left.saturating_sub(1));
        let next = Path { address: end, state: after, conditional_left, is_unsure };
        if let Flow::Jump(address) | Flow::Branch(address) = flow
            && !is_unsure
        {
            self.pending.push_front(Path { address, conditional_left: 0, ..next });
        }
        match flow {
            // What follows a call is read last. If the callee never returns, that code belongs to
            // another path, which then gets there first.
            Flow::Call => {
                let state = self.set.on_return(after, self.binary, end);
                self.pending.push_back(Path { state, ..next });
            }
            // Only the path on which the condition fails goes on to the next instruction.
            _ if is_conditional => {
                let is_unsure = flow == Flow::Next && (is_unsure || after != before);
                self.pending.push_front(Path { state: before, is_unsure, ..next });
            }
            Flow::Next | Flow::Branch(_) => self.pending.push_front(next),
            Flow::Jump(_) | Flow::Return | Flow::Switch | Flow::Trap => {}
        }
        visit
    }
}

impl Iterator for Search<'_> {
    type Item = Visit;

    fn next(&mut self) -> Option<Visit> {
        while self.seen.len() < MAX_STEPS {
            let path = self.pending.pop_front()?;
            if self.within.contains(&path.address)
                && !self.seen.contains(&path.address)
                && let Some(instruction) = (self.set.decode)(self.binary, path.address)
                && !self.has_left_function(&path, &instruction)
            {
                self.seen.insert(path.address);
                return Some(self.visit(path, &instruction));
            }
        }
        None
    }
}
