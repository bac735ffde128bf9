//! Rules from the code itself, for functions without unwind tables.
//!
//! An architecture decodes its instructions into what they do to the stack pointer, the link
//! register and the frame pointers. Following the branches from a function's start to the pc then
//! gives the frame as it is at that very instruction, in a prologue or an epilogue too. Where the
//! start is unknown, following them from the pc to a return gives the same.

use std::collections::VecDeque;
use std::ops::Range;

use foldhash::HashSet;

use super::{Cfa, Origin, Place, Rule, Spot};
use crate::binary::Binary;

/// The most instructions that one search reads.
const MAX_STEPS: usize = 1 << 15;
/// How far from the pc a stripped function is taken to reach, and how many starts are tried for it.
const MAX_FUNCTION: u64 = 16 << 10;
const MAX_STARTS: usize = 3;

/// Registers go by perf's numbers.
#[derive(Clone, Copy)]
pub enum Op {
    Add { to: u32, from: u32, amount: i64 },
    Store { from: u32, base: u32, offset: i64 },
    Load { to: u32, base: u32, offset: i64 },
    Clobber(u32),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Flow {
    #[default]
    Next,
    Call,
    Jump(u64),
    /// To this address or to the next, after its operations either way.
    Branch(u64),
    /// To the link register's address, by a return or by a tail call.
    Return,
    /// Through a table, to somewhere in the function.
    Switch,
    Trap,
}

#[derive(Default)]
pub struct Instruction {
    /// In bytes, with its delay slot.
    pub len: u64,
    pub ops: Vec<Op>,
    pub flow: Flow,
    /// It has a condition, and does nothing at all if that fails.
    pub is_guarded: bool,
    /// How many instructions after it have a condition.
    pub guards: u8,
}

impl Instruction {
    pub fn new(len: u64, ops: impl Into<Vec<Op>>, flow: Flow) -> Self {
        Self { len, ops: ops.into(), flow, ..Self::default() }
    }

    pub fn guarded(self, is_guarded: bool) -> Self {
        Self { is_guarded, ..self }
    }
}

pub struct InstructionSet {
    pub decode: fn(&Binary, u64) -> Option<Instruction>,
    /// Of an instruction's address.
    pub alignment: usize,
    /// The stack pointer, the link register, the frame pointer, and a register that other
    /// functions use as theirs. An instruction that changes one unseen does no harm unless it is
    /// the stack pointer, since the others are saved before they are used.
    pub registers: [u32; 4],
}

const SP: usize = 0;
const LINK: usize = 1;
const FP: usize = 2;

/// One of the four registers as it was when the search began, plus an offset.
type Sum = (usize, i64);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    Unknown,
    Is(Sum),
    /// What memory held there when the search began.
    At(Sum),
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct State {
    values: [Value; 4],
    /// Where each register was first stored, and with which value.
    stores: [Option<(Sum, Value)>; 4],
    guards: u8,
    /// A guarded instruction that matters was passed over, and its fellows may follow.
    is_unsure: bool,
}

impl State {
    const START: Self = Self {
        values: [Value::Is((0, 0)), Value::Is((1, 0)), Value::Is((2, 0)), Value::Is((3, 0))],
        stores: [None; 4],
        guards: 0,
        is_unsure: false,
    };

    fn after(mut self, instruction: &Instruction, registers: &[u32; 4]) -> Self {
        let index = |number| registers.iter().position(|&tracked| tracked == number);
        for &op in &instruction.ops {
            let sum = |number, more: i64| match self.values[index(number)?] {
                Value::Is((base, offset)) => Some((base, offset + more)),
                _ => None,
            };
            let (to, value) = match op {
                Op::Add { to, from, amount } => (to, sum(from, amount).map(Value::Is)),
                Op::Clobber(to) => (to, None),
                Op::Load { to, base, offset } => {
                    let mut stores = self.stores.iter().flatten();
                    let load = |at| stores.find(|s| s.0 == at).map_or(Value::At(at), |s| s.1);
                    (to, sum(base, offset).map(load))
                }
                Op::Store { from, base, offset } => {
                    if let (Some(from), Some(at @ (SP, _))) = (index(from), sum(base, offset)) {
                        self.stores[from].get_or_insert((at, self.values[from]));
                    }
                    continue;
                }
            };
            if let Some(to) = index(to) {
                self.values[to] = value.unwrap_or(Value::Unknown);
            }
        }
        if instruction.flow == Flow::Call {
            self.values[LINK] = Value::Unknown;
        }
        self
    }

    /// Where a search from the function's start saw the caller's value of a register go.
    fn slot(&self, index: usize) -> Option<i64> {
        let ((_, offset), value) = self.stores[index]?;
        (value == Value::Is((index, 0))).then_some(offset)
    }
}

/// An instruction that a search has reached.
struct Visit {
    address: u64,
    next: u64,
    flow: Flow,
    before: State,
    after: State,
}

impl InstructionSet {
    pub fn rule(&self, spot: &Spot) -> Option<Rule> {
        let Some(function) = spot.function() else {
            return self.rule_from_return(spot).or_else(|| self.rule_from_prologue(spot));
        };
        let [here, at_switch] = self.rules_from_start(spot, function);
        here.or_else(|| self.rule_from_return(spot)).or(at_switch)
    }

    /// Whether the instruction before the spot is a call.
    pub fn follows_call(&self, spot: &Spot) -> bool {
        [2, 4, 8].into_iter().any(|len| {
            let before = (self.decode)(spot.binary, spot.pc.wrapping_sub(len));
            before.is_some_and(|before| before.flow == Flow::Call && before.len == len)
        })
    }

    /// The rule at the spot, if a search from the function's start gets there; and the rule at a
    /// switch, which holds for the cases that no search gets to.
    fn rules_from_start(&self, spot: &Spot, function: Range<u64>) -> [Option<Rule>; 2] {
        let (mut here, mut at_switch, mut is_dynamic) = (None, None, false);
        for visit in self.search(spot.binary, function.start, State::START, function) {
            if spot.is_exact && visit.address == spot.pc && !visit.before.is_unsure {
                here = Some(visit.before);
            } else if !spot.is_exact && visit.next == spot.pc && visit.flow == Flow::Call {
                here = Some(visit.after);
            } else if visit.flow == Flow::Switch && visit.after.slot(LINK).is_some() {
                at_switch = Some(visit.after);
            }
            is_dynamic |= !matches!(visit.after.values[SP], Value::Is(_));
        }
        [here, at_switch].map(|state| self.rule_from_state(&state?, is_dynamic))
    }

    /// For a stripped function that never returns. As far as its frame goes, it starts at the
    /// nearest allocation from which the spot is reached with the link register saved.
    fn rule_from_prologue(&self, spot: &Spot) -> Option<Rule> {
        let allocates = |address: u64, len: Option<u64>| {
            (self.decode)(spot.binary, address).is_some_and(|instruction| {
                let sp = State::START.after(&instruction, &self.registers).values[SP];
                matches!(sp, Value::Is((SP, ..0))) && len.is_none_or(|len| len == instruction.len)
            })
        };
        let is_first = |at: u64| {
            [self.alignment as u64, 4]
                .iter()
                .all(|&len| !allocates(at.wrapping_sub(len), Some(len)))
        };
        let reach = if spot.is_near_entry() { 0 } else { MAX_FUNCTION };
        let before = (spot.pc.saturating_sub(reach)..=spot.pc).rev().step_by(self.alignment);
        before.filter(|&at| allocates(at, None) && is_first(at)).take(MAX_STARTS).find_map(
            |start| {
                let [here, _] = self.rules_from_start(spot, start..spot.pc.saturating_add(reach));
                here.filter(|rule| matches!(rule.return_address, Place::Saved(_)))
            },
        )
    }

    /// If the stack pointer moves by a variable amount on any path, the frame pointer is the one
    /// to trust on all.
    fn rule_from_state(&self, state: &State, is_dynamic: bool) -> Option<Rule> {
        let bases = if is_dynamic { &[FP, SP][..] } else { &[SP] };
        let cfa = bases.iter().find_map(|&base| match state.values[base] {
            Value::Is((SP, offset)) if offset <= 0 => {
                Some(Cfa::Register(self.registers[base], -offset))
            }
            _ => None,
        })?;
        self.assemble(cfa, |index| match state.slot(index) {
            Some(offset) => Place::Saved(offset),
            None => self.unchanged(index, state.values[index]),
        })
    }

    fn rule_from_return(&self, spot: &Spot) -> Option<Rule> {
        let mut start = State::START;
        if !spot.is_exact {
            start.values[LINK] = Value::Unknown;
        }
        let visits = self.search(spot.binary, spot.pc, start, 0..u64::MAX);
        visits.filter(|v| v.flow == Flow::Return && !v.before.is_unsure).find_map(|visit| {
            let Value::Is((base, top)) = visit.after.values[SP] else { return None };
            let cfa = (top >= 0).then_some(Cfa::Register(self.registers[base], top))?;
            self.assemble(cfa, |index| match visit.after.values[index] {
                Value::At((from, offset)) if from == base && (0..top).contains(&offset) => {
                    Place::Saved(offset - top)
                }
                value => self.unchanged(index, value),
            })
        })
    }

    fn unchanged(&self, index: usize, value: Value) -> Place {
        if value == Value::Is((index, 0)) {
            Place::Register(self.registers[index])
        } else {
            Place::Lost
        }
    }

    fn assemble(&self, cfa: Cfa, place: impl Fn(usize) -> Place) -> Option<Rule> {
        let return_address = Some(place(LINK)).filter(|place| *place != Place::Lost)?;
        let frame_pointers = if self.registers[FP] == self.registers[FP + 1] { 1 } else { 2 };
        let saves = (FP..FP + frame_pointers).map(|index| (self.registers[index], place(index)));
        Some(Rule { cfa, return_address, saves: saves.collect(), origin: Origin::Inferred })
    }

    /// Visits each reachable instruction once. What follows a call comes last: if the callee never
    /// returns, that code belongs to another path, which then gets there first.
    fn search(
        &self,
        binary: &Binary,
        start: u64,
        state: State,
        within: Range<u64>,
    ) -> impl Iterator<Item = Visit> {
        let mut pending = VecDeque::from([(start, state)]);
        let mut seen = HashSet::default();
        let visits = std::iter::from_fn(move || {
            let (address, mut before, instruction) = loop {
                let (address, state) = pending.pop_front()?;
                if within.contains(&address)
                    && seen.insert(address)
                    && let Some(instruction) = (self.decode)(binary, address)
                {
                    break (address, state, instruction);
                }
            };
            let (next, flow) = (address.wrapping_add(instruction.len), instruction.flow);
            let is_guarded = instruction.is_guarded || before.guards > 0;
            before.guards = instruction.guards.max(before.guards.saturating_sub(1));
            before.is_unsure &= is_guarded;
            let after = before.after(&instruction, &self.registers);
            // Saving a link register that a call has spoilt means that the call never returns, and
            // that this is the next function's prologue.
            if matches!(after.stores[LINK], Some((_, Value::Unknown))) {
                return Some(Visit { address, next, flow: Flow::Trap, before, after });
            }
            if let Flow::Jump(target) | Flow::Branch(target) = flow {
                pending.push_front((target, State { guards: 0, ..after }));
            }
            match flow {
                Flow::Call => pending.push_back((next, after)),
                _ if is_guarded => {
                    let is_unsure = flow == Flow::Next && (before.is_unsure || after != before);
                    pending.push_front((next, State { is_unsure, ..before }));
                }
                Flow::Next | Flow::Branch(_) => pending.push_front((next, after)),
                _ => {}
            }
            Some(Visit { address, next, flow, before, after })
        });
        visits.take(MAX_STEPS)
    }
}

/// The `count` bits of `word` from bit `low` up.
pub fn bits(word: u32, low: u32, count: u32) -> u32 {
    word >> low & ((1 << count) - 1)
}

/// The same, as a signed number.
pub fn signed_bits(word: u32, low: u32, count: u32) -> i64 {
    ((word << (32 - low - count)) as i32 >> (32 - count)).into()
}
