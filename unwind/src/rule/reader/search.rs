//! Visits each instruction that can be reached from an address, once, with the state on the first
//! path that gets there. Compiled code has the same frame on every path to an instruction.

use std::collections::VecDeque;
use std::ops::Range;

use foldhash::HashMap;

use super::instruction::{Callee, Flow, Instruction, Op};
use super::set::InstructionSet;
use super::state::State;
use crate::binary::Binary;

/// The most instructions that one search reads.
pub const MAX_STEPS: usize = 1 << 15;
pub const ANYWHERE: Range<u64> = 0..u64::MAX;

/// How a call ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    NeverReturns,
    /// With this many bytes of its arguments popped.
    Returns(u16),
    Unknown,
}

/// An instruction that a search has reached.
pub struct Visit {
    pub address: u64,
    /// The address that follows it.
    pub end: u64,
    pub flow: Flow,
    pub pops: u16,
    pub before: State,
    pub after: State,
    /// See [`Path::is_unsure`].
    pub is_unsure: bool,
    /// Where the last call on the way here ends.
    pub last_call: Option<u64>,
}

/// What a search notes of each instruction that it has read.
#[derive(Clone, Copy)]
pub struct Seen {
    pub len: u8,
    /// [`State::sp`] before it.
    pub sp: Option<i64>,
    /// The end of a call after which the path has only gone straight on.
    pub straight_from: Option<u64>,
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
    last_call: Option<u64>,
    /// It has taken no jump since that call.
    is_straight: bool,
    /// It is inside a call of this function, which may not return.
    callee: Option<Callee>,
}

/// `outcome` says how a call ends, from its callee and the address that follows it.
pub struct Search<'a, F> {
    set: &'static InstructionSet,
    binary: &'a Binary,
    within: Range<u64>,
    /// Where other functions start, in order. A jump there is not followed.
    pub other_functions: &'a [u64],
    outcome: F,
    pending: VecDeque<Path>,
    pub seen: HashMap<u64, Seen>,
    /// The ends of calls that must not have returned, since what follows is another path's code.
    pub dead_ends: Vec<u64>,
    /// Two paths met with different values of sp, and no call is to blame.
    pub has_conflict: bool,
}

impl<'a, F: FnMut(Callee, u64) -> Outcome> Search<'a, F> {
    pub fn new(
        set: &'static InstructionSet,
        binary: &'a Binary,
        (address, state): (u64, State),
        within: Range<u64>,
        outcome: F,
    ) -> Self {
        let first = Path {
            address,
            state,
            conditional_left: 0,
            is_unsure: false,
            last_call: None,
            is_straight: false,
            callee: None,
        };
        let (other_functions, seen, dead_ends, has_conflict) = Default::default();
        Self {
            set,
            binary,
            within,
            other_functions,
            outcome,
            pending: [first].into(),
            seen,
            dead_ends,
            has_conflict,
        }
    }

    /// Starts inside the call that returns to the first address.
    pub fn inside_call(mut self, callee: Callee) -> Self {
        let first = &mut self.pending[0];
        (first.state, first.callee) = (first.state.after_call(), Some(callee));
        self
    }

    /// The path when its call, if it is in one, has returned.
    fn returned(&mut self, path: Path) -> Option<Path> {
        let Some(callee) = path.callee else { return Some(path) };
        let sp = self.set.registers.sp;
        let op = match (self.outcome)(callee, path.address) {
            Outcome::NeverReturns => return None,
            Outcome::Returns(pops) => Op::Add { to: sp, from: sp, amount: pops.into() },
            Outcome::Unknown if (self.set.keeps_sp)(self.binary, path.address) => Op::copy(sp, sp),
            Outcome::Unknown => Op::Clobber(sp),
        };
        let (state, last_call) = (path.state.after_ops(&[op]), Some(path.address));
        Some(Path { state, last_call, is_straight: true, callee: None, ..path })
    }

    /// Notes what it means that `path` has come to an instruction which was read before.
    fn meet(&mut self, path: &Path, first: Seen) {
        let differs = first.sp.zip(path.state.sp()).is_some_and(|(first, now)| first != now);
        if differs && !path.is_unsure && !path.is_straight {
            self.dead_ends.extend(first.straight_from);
            self.has_conflict |= first.straight_from.is_none();
        }
    }

    fn visit(&mut self, path: Path, instruction: &Instruction, after: State) -> Visit {
        let is_conditional = instruction.is_conditional || path.conditional_left > 0;
        let is_unsure = path.is_unsure && is_conditional;
        let Path { address, state: before, last_call, .. } = path;
        let Instruction { len, flow, pops, .. } = *instruction;
        let end = address.wrapping_add(len);
        let straight_from = last_call.filter(|_| path.is_straight);
        self.seen.insert(address, Seen { len: len as u8, sp: before.sp(), straight_from });

        let conditional_left =
            instruction.makes_conditional.max(path.conditional_left.saturating_sub(1));
        let is_straight = path.is_straight && flow == Flow::Next && after.sp() == before.sp();
        let next =
            Path { address: end, state: after, conditional_left, is_unsure, is_straight, ..path };
        if let Flow::Jump(address) | Flow::Branch(address) = flow
            && !is_unsure
            && self.other_functions.binary_search(&address).is_err()
        {
            self.pending.push_front(Path { address, conditional_left: 0, ..next });
        }
        if let Flow::Call(callee) = flow {
            // What follows a call is read last. If the callee never returns, that code belongs to
            // another path, which then gets there first.
            self.pending.push_back(Path { callee: Some(callee), ..next });
        }
        let link = self.set.registers.link;
        let changes_frame =
            || !after.has_frame_of(&before) || after.value(link) != before.value(link);
        match flow {
            // Only the path on which the condition fails goes on to the next instruction.
            _ if is_conditional => {
                let is_unsure = flow == Flow::Next && (is_unsure || changes_frame());
                self.pending.push_front(Path { state: before, is_unsure, ..next });
            }
            Flow::Next | Flow::Helper | Flow::SystemCall | Flow::Branch(_) => {
                self.pending.push_front(next);
            }
            Flow::Call(_) | Flow::Jump(_) | Flow::Return | Flow::Switch | Flow::Trap => {}
        }
        Visit { address, end, flow, pops, before, after, is_unsure, last_call }
    }
}

impl<F: FnMut(Callee, u64) -> Outcome> Iterator for Search<'_, F> {
    type Item = Visit;

    fn next(&mut self) -> Option<Visit> {
        while self.seen.len() < MAX_STEPS {
            let path = self.pending.pop_front()?;
            if !self.within.contains(&path.address) {
                continue;
            }
            let Some(path) = self.returned(path) else { continue };
            if let Some(&first) = self.seen.get(&path.address) {
                self.meet(&path, first);
            } else if let Some(instruction) = (self.set.decode)(self.binary, path.address) {
                let after = path.state.after(&instruction);
                if !after.has_saved_spent_link {
                    return Some(self.visit(path, &instruction, after));
                }
                // This is the prologue of the next function.
                self.dead_ends.extend(path.last_call);
            }
        }
        None
    }
}
