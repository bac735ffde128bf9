//! Rules from the code itself, for functions without unwind tables.
//!
//! An architecture's decoder reduces each [`Instruction`] to what it does to a few registers, and
//! to where it goes next. The [`search`] follows the branches, and keeps the [`state`] of those
//! registers in terms of the values that they had where it began.
//!
//! # Example
//!
//! This function is interrupted at the `add`. The columns are the state after each instruction.
//!
//! ```text
//!                                  from the start            from the pc
//!     stp x29, x30, [sp, #-32]!    sp = SP - 32,
//!                                  LR is saved at SP - 24
//!     bl  other                    lr is unknown
//! pc: add x0, x0, #1                                         sp = SP
//!     ldp x29, x30, [sp], #32                                sp = SP + 32, lr = memory at SP + 8
//!     ret
//! ```
//!
//! Both searches give the same rule: the caller's stack pointer, or canonical frame address (CFA),
//! is sp + 32, and the return address lies 24 bytes below it. The rule is for that very
//! instruction, so it is right in a prologue and in an epilogue too.
//!
//! The search from the start is tried first, but it needs a symbol. The search from the pc needs
//! the function to return. With neither, the start is looked for in the code before the pc.

mod instruction;
mod search;
mod state;
mod word;

pub use self::instruction::{Effect, Flow, Instruction, Op};
use self::search::{Bounds, Search, Visit};
pub use self::state::Registers;
use self::state::{Relative, Role, State, Value};
pub use self::word::{Encoding, Word};
use crate::binary::Binary;
use crate::rule::Spot;
use crate::rule::{Cfa, Origin, PcKind, Place, Rule};

/// How far from the pc a function without a symbol is taken to reach.
const MAX_FUNCTION: u64 = 16 << 10;
/// How many possible starts of such a function are tried.
const MAX_STARTS: usize = 3;

/// What the reader must know of an architecture.
pub struct InstructionSet {
    /// The instruction at an address, or `None` if the binary has no code there.
    pub decode: fn(&Binary, u64) -> Option<Instruction>,
    /// Of an instruction's address.
    pub alignment: usize,
    /// The lengths that a call can have, with its delay slot.
    pub call_lengths: &'static [u64],
    pub registers: Registers,
    /// The size of the return address that a call pushes, or 0 if it goes to a link register.
    pub pushed_by_call: i64,
    /// How many bytes at its caller's sp a function may use to save registers.
    pub save_area: i64,
    /// Whether a call with this return address surely comes back with sp as it was.
    pub keeps_sp: fn(&Binary, u64) -> bool,
    /// Whether the code at an address looks like the first instruction of a prologue.
    pub may_start_function: fn(&Binary, u64) -> bool,
}

/// What a search from a function's start has found.
#[derive(Default)]
struct FromStart {
    /// The rule at the spot, if a path leads there.
    at_spot: Option<Rule>,
    /// The rule at a jump through a table. No path leads into the cases of a `switch`, but they
    /// all begin with this frame.
    at_switch: Option<Rule>,
    /// A return pops more than was pushed, so the function starts earlier.
    is_unbalanced: bool,
    /// It has a `switch` and no frame there. A case that follows a call which never returns, such
    /// as the default's `abort()`, then seems to have that call's frame.
    has_bare_switch: bool,
}

impl InstructionSet {
    pub fn rule(&self, spot: &Spot) -> Option<Rule> {
        if self.depends_on_flags(spot) {
            return None;
        }
        let Some(function) = spot.function() else {
            return self.rule_from_return(spot).or_else(|| self.rule_from_prologue(spot));
        };
        let FromStart { at_spot, at_switch, has_bare_switch, .. } =
            self.read_from_start(spot, function.start, Bounds::Function(function));
        if has_bare_switch && spot.is_interrupted() {
            return self.rule_from_return(spot).or(at_spot).or(at_switch);
        }
        at_spot.or_else(|| self.rule_from_return(spot)).or(at_switch)
    }

    /// Whether the instruction before the spot is a call.
    pub fn follows_call(&self, spot: &Spot) -> bool {
        self.call_lengths.iter().any(|&len| {
            self.ending_at(spot.binary, spot.pc, len).is_some_and(|call| call.flow == Flow::Call)
        })
    }

    /// Between `popcc {r8}` and `bcc`, only the flags say where sp is, and a sample lacks them.
    fn depends_on_flags(&self, spot: &Spot) -> bool {
        let may_have_moved_sp = |last: Instruction| {
            let moves_sp = State::START.after(&last, &self.registers).depth(Role::Sp) != Some(0);
            last.is_conditional && last.flow == Flow::Next && moves_sp
        };
        spot.is_interrupted()
            && self.ending_at(spot.binary, spot.pc, 4).is_some_and(may_have_moved_sp)
            && (self.decode)(spot.binary, spot.pc).is_some_and(|next| next.is_conditional)
    }

    /// The instruction of length `len` that ends at `end`, if there is one.
    fn ending_at(&self, binary: &Binary, end: u64, len: u64) -> Option<Instruction> {
        (self.decode)(binary, end.wrapping_sub(len)).filter(|instruction| instruction.len == len)
    }

    /// The state when a call that was made in `state` has returned to `address`.
    fn on_return(&self, state: State, binary: &Binary, address: u64) -> State {
        let lose_sp = [Op::Clobber(self.registers.sp)];
        let ops: &[Op] = if (self.keeps_sp)(binary, address) { &[] } else { &lose_sp };
        state.after_ops(ops, &self.registers)
    }

    /// The state at a function's first instruction, measured from before the call.
    fn at_entry(&self) -> State {
        let Registers { sp, link, .. } = self.registers;
        let push = [
            Op::Add { to: sp, from: sp, amount: -self.pushed_by_call },
            Op::Store { from: link, base: sp, offset: 0 },
        ];
        let ops: &[Op] = if self.pushed_by_call == 0 { &[] } else { &push };
        State::START.after_ops(ops, &self.registers)
    }

    fn read_from_start(&self, spot: &Spot, start: u64, bounds: Bounds) -> FromStart {
        let entry = self.at_entry();
        let (mut at_spot, mut at_switch) = (None, None);
        let (mut has_variable_frame, mut is_unbalanced) = (false, false);
        let (mut has_frameless_jump, mut has_call) = (false, false);
        for visit in Search::new(self, spot.binary, start, entry, bounds) {
            let sp = visit.after.relative(Role::Sp);
            // Without a frame, an indirect jump may as well be a tail call.
            let has_frame =
                visit.after.saved_at(Role::Link).is_some() && sp != entry.relative(Role::Sp);
            if let Some(state) = visit.state_at(spot) {
                at_spot = Some(state);
            } else if visit.flow == Flow::Switch && has_frame {
                at_switch = Some(visit.after);
            }
            has_frameless_jump |= visit.flow == Flow::Switch && !has_frame;
            has_call |= visit.flow == Flow::Call;
            has_variable_frame |= sp.is_none();
            is_unbalanced |= visit.is_sure_return() && sp.is_some_and(|sp| sp.offset > 0);
        }
        let rule = |state: Option<State>| self.rule_since_start(&state?, has_variable_frame);
        FromStart {
            at_spot: rule(at_spot),
            at_switch: rule(at_switch),
            is_unbalanced,
            has_bare_switch: has_frameless_jump && has_call,
        }
    }

    /// The rule for a `state` that is measured from the function's start, where sp was the CFA.
    fn rule_since_start(&self, state: &State, has_variable_frame: bool) -> Option<Rule> {
        // The search took one path to the spot, and the task may have taken another. If any path
        // moves sp by a variable amount, as `alloca` does, only the frame pointer is sure. Where
        // calls use the stack, a callee may also have popped its arguments.
        let prefers_fp =
            has_variable_frame || (self.pushed_by_call != 0 && state.has_frame_record());
        let bases: &[Role] = if prefers_fp { &[Role::Fp, Role::Sp] } else { &[Role::Sp] };
        let cfa = bases.iter().find_map(|&base| {
            let depth = state.depth(base)?;
            Some(Cfa::Register(self.registers.number(base), depth))
        })?;
        self.assemble(cfa, |role| match state.saved_at(role) {
            Some(offset) => Place::Saved(offset),
            None => self.place_if_unchanged(state, role),
        })
    }

    /// Follows the code from the spot to a return, where sp is the CFA.
    pub fn rule_from_return(&self, spot: &Spot) -> Option<Rule> {
        let start = match spot.kind {
            PcKind::Interrupted => State::START,
            PcKind::ReturnAddress => {
                self.on_return(State::START.after_call(), spot.binary, spot.pc)
            }
        };
        Search::new(self, spot.binary, spot.pc, start, Bounds::Guessed(0..u64::MAX))
            .filter(Visit::is_sure_return)
            .find_map(|visit| self.rule_until_return(&visit.after))
    }

    /// The rule at the place from which the `state` at a return is measured.
    fn rule_until_return(&self, state: &State) -> Option<Rule> {
        let cfa = state.relative(Role::Sp).filter(|cfa| cfa.offset >= 0)?;
        // A function makes a frame before it calls. If this one seems not to have, the call never
        // returns, and the search has gone on through the next function.
        if cfa.base == Role::Sp && state.has_called_from(cfa.offset - self.pushed_by_call) {
            return None;
        }
        let frame = 0..cfa.offset + self.save_area;
        let is_in_frame = |slot: Relative| slot.base == cfa.base && frame.contains(&slot.offset);
        let place = |role| match state.value(role) {
            Value::Loaded(slot) if is_in_frame(slot) => Place::Saved(slot.offset - cfa.offset),
            _ => self.place_if_unchanged(state, role),
        };
        self.assemble(Cfa::Register(self.registers.number(cfa.base), cfa.offset), place)
    }

    /// For a function that has no symbol and never returns. As far as its frame goes, it starts at
    /// the nearest prologue from which a path leads to the spot and saves the return address.
    fn rule_from_prologue(&self, spot: &Spot) -> Option<Rule> {
        // Start-up code has no caller, so a prologue before it is another function's.
        let reach = if spot.is_near_entry() { 0 } else { MAX_FUNCTION };
        let end = spot.pc.saturating_add(reach);
        (spot.pc.saturating_sub(reach)..=spot.pc)
            .rev()
            .step_by(self.alignment)
            .filter(|&address| (self.may_start_function)(spot.binary, address))
            .take(MAX_STARTS)
            .map(|start| self.read_from_start(spot, start, Bounds::Guessed(start..end)))
            .filter(|found| !found.is_unbalanced)
            .filter_map(|found| found.at_spot)
            .find(|rule| matches!(rule.return_address, Place::Saved(_)))
    }

    /// Whether the instruction at `address` lowers sp, and the one before it does not. That marks a
    /// prologue where instructions have two or four bytes, and only prologues push.
    pub fn is_first_to_lower_sp(&self, binary: &Binary, address: u64) -> bool {
        let lowers_sp = |instruction: Instruction| {
            let state = State::START.after(&instruction, &self.registers);
            state.depth(Role::Sp).is_some_and(|depth| depth > 0)
        };
        let lengths = [self.alignment as u64, 4].into_iter();
        let mut before = lengths.filter_map(|len| self.ending_at(binary, address, len));
        (self.decode)(binary, address).is_some_and(lowers_sp) && !before.any(lowers_sp)
    }

    fn place_if_unchanged(&self, state: &State, role: Role) -> Place {
        if state.value(role) == Value::initial(role) {
            Place::Register(self.registers.number(role))
        } else {
            Place::Lost
        }
    }

    /// `place` says where the caller's value of each register is.
    fn assemble(&self, cfa: Cfa, place: impl Fn(Role) -> Place) -> Option<Rule> {
        let return_address = Some(place(Role::Link)).filter(|place| *place != Place::Lost)?;
        let saves = self.registers.frame_pointers().map(|(role, number)| (number, place(role)));
        Some(Rule { cfa, return_address, saves: saves.collect(), origin: Origin::Inferred })
    }
}
