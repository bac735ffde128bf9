//! What the reader must know of an instruction set.

use super::instruction::{Flow, Instruction, Op};
use super::state::{Registers, State};
use crate::binary::Binary;
use crate::rule::{Cfa, Origin, Place, Rule};

pub struct InstructionSet {
    /// The instruction at an address, or `None` if the binary has no code there.
    pub decode: fn(&Binary, u64) -> Option<Instruction>,
    /// Of an instruction's address. It is also the size of an instruction's first unit.
    pub alignment: usize,
    /// The lowest bit of an address that a jump takes to mean this set.
    pub mode_bit: bool,
    /// The set of the code that such an address leads to, if the reader knows it.
    pub set_at: fn(&Binary, u64) -> Option<&'static InstructionSet>,
    /// The lengths that a call can have, with its delay slot.
    pub call_lengths: &'static [u64],
    pub registers: Registers,
    /// The size of the return address that a call pushes, or 0 if it goes to a link register.
    pub pushed_by_call: i64,
    /// How many bytes at its caller's sp a function may use to save registers.
    pub save_area: i64,
    /// Whether an unknown function that returns to this address surely leaves sp as it was.
    pub keeps_sp: fn(&Binary, u64) -> bool,
    /// Whether the code at an address looks like the first instruction of a prologue.
    pub may_start_function: fn(&Binary, u64) -> bool,
    /// Whether the code at an address is of a kind that only the start of a function has.
    pub starts_function: fn(&Binary, u64) -> bool,
    /// A quick test that passes the first unit of that code, and that of every direct call.
    pub may_reveal_start: fn(u32) -> bool,
    /// Whether the constants that a function keeps among its code begin at an address.
    pub is_data: fn(&Binary, u64) -> bool,
}

impl InstructionSet {
    /// The values that most sets share.
    pub const USUAL: Self = Self {
        decode: |_, _| None,
        alignment: 4,
        mode_bit: false,
        set_at: |_, _| None,
        call_lengths: &[4],
        registers: Registers::new(0, 0, 0),
        pushed_by_call: 0,
        save_area: 0,
        keeps_sp: |_, _| true,
        may_start_function: |_, _| false,
        starts_function: |_, _| false,
        may_reveal_start: |_| false,
        is_data: |_, _| false,
    };

    /// The instruction of length `len` that ends at `end`, if there is one.
    pub fn ending_at(&self, binary: &Binary, end: u64, len: u64) -> Option<Instruction> {
        (self.decode)(binary, end.wrapping_sub(len)).filter(|instruction| instruction.len == len)
    }

    /// The call, of a function or of a helper, that returns to `end`.
    pub fn call_before(&self, binary: &Binary, end: u64) -> Option<Instruction> {
        let before = self.call_lengths.iter().filter_map(|&len| self.ending_at(binary, end, len));
        before.into_iter().find(|it| matches!(it.flow, Flow::Call(_) | Flow::Helper))
    }

    /// Whether the instruction at `address` lowers sp, and the one before it does not. That marks a
    /// prologue where instructions have two or four bytes, and only prologues push.
    pub fn is_first_to_lower_sp(&'static self, binary: &Binary, address: u64) -> bool {
        let lowers_sp = |instruction: Instruction| {
            !instruction.ops.is_empty()
                && self.start().after(&instruction).sp().is_some_and(|sp| sp < 0)
        };
        let lengths = [self.alignment as u64, 4].into_iter();
        let mut before = lengths.filter_map(|len| self.ending_at(binary, address, len));
        (self.decode)(binary, address).is_some_and(lowers_sp) && !before.any(lowers_sp)
    }

    /// `place` says where the caller's value of each register is.
    pub(super) fn assemble(&self, cfa: Cfa, place: impl Fn(u32) -> Place) -> Option<Rule> {
        let return_address = Some(place(self.registers.link)).filter(|it| *it != Place::Lost)?;
        let saves = self.registers.restored().iter().map(|number| (number, place(number)));
        let changed = saves.filter(|(number, place)| *place != Place::Register(*number));
        Some(Rule { cfa, return_address, saves: changed.collect(), origin: Origin::Inferred })
    }

    /// The state in which nothing has changed yet.
    pub(super) fn start(&'static self) -> State {
        State::new(&self.registers)
    }

    /// The state at a function's first instruction, measured from before the call.
    pub(super) fn at_entry(&'static self) -> State {
        let Registers { sp, link, .. } = self.registers;
        let push = [
            Op::Add { to: sp, from: sp, amount: -self.pushed_by_call },
            Op::Store { from: link, base: sp, offset: 0 },
        ];
        self.start().after_ops(if self.pushed_by_call == 0 { &[] } else { &push })
    }
}
