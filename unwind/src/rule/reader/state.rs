//! What a search knows about the registers that shape a frame.

use perf_regs_uapi::RegMask;

use super::instruction::{Flow, Instruction, Op};

/// Every register that the reader follows has a lower number.
const COUNT: usize = 38;
const MOVES: usize = 4;
/// A smaller amount would have been an immediate. So where one moves sp, other paths give others.
const LARGE: u32 = 2048;

/// The registers that the reader follows, by perf's numbers.
#[derive(Clone, Copy)]
pub struct Registers {
    pub sp: u32,
    pub link: u32,
    pub fp: u32,
    /// Others that a caller's rule may need back, such as another instruction set's frame pointer.
    pub kept: RegMask,
    /// Those through which code computes sp or moves the return address. A call destroys them.
    pub scratch: RegMask,
}

impl Registers {
    pub const fn new(sp: u32, link: u32, fp: u32) -> Self {
        Self { sp, link, fp, kept: RegMask::EMPTY, scratch: RegMask::EMPTY }
    }

    /// Those that a rule restores.
    pub fn restored(&self) -> RegMask {
        self.kept | RegMask::bit(self.fp)
    }

    fn follows(&self, number: u32) -> bool {
        number == self.sp
            || number == self.link
            || (self.restored() | self.scratch).contains(number)
    }
}

/// The value that register `base` had where the search began, plus `offset`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Relative {
    pub base: u8,
    pub offset: i32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Value {
    Unknown,
    Constant(i32),
    Relative(Relative),
    /// What memory held at this address where the search began.
    Loaded(Relative),
    /// What a call has left in the link register.
    SpentLink,
}

impl Value {
    /// The value of a register that has not changed.
    pub const fn initial(number: u32) -> Self {
        Self::Relative(Relative { base: number as u8, offset: 0 })
    }

    fn plus(self, amount: i64) -> Self {
        let add = |value: i32| value.checked_add(amount.try_into().ok()?);
        let sum = match self {
            _ if amount == 0 => Some(self),
            Self::Constant(value) => add(value).map(Self::Constant),
            Self::Relative(it) => {
                add(it.offset).map(|offset| Self::Relative(Relative { offset, ..it }))
            }
            _ => None,
        };
        sum.unwrap_or(Self::Unknown)
    }
}

#[derive(Clone, Copy)]
pub struct State {
    registers: &'static Registers,
    values: [Value; COUNT],
    /// Where each register's initial value was first stored, as an offset from the initial sp.
    saves: [Option<i32>; COUNT],
    /// A bit for each register that has been loaded back from there. A tail call may save it anew.
    reloaded: u64,
    /// The last few words that were loaded and then stored elsewhere, newest first: where each is
    /// now, and where it was. A tail call saves the return address anew, in a frame of another
    /// size.
    moves: [Option<[Relative; 2]>; MOVES],
    /// The highest sp at which a call was made, as an offset from the initial sp.
    highest_call: Option<i64>,
    /// The link register was first saved after a call had overwritten it. No function does that.
    pub has_saved_spent_link: bool,
}

impl State {
    pub fn new(registers: &'static Registers) -> Self {
        Self {
            registers,
            values: std::array::from_fn(|number| Value::initial(number as u32)),
            saves: [None; COUNT],
            reloaded: 0,
            moves: [None; MOVES],
            highest_call: None,
            has_saved_spent_link: false,
        }
    }

    pub fn value(&self, number: u32) -> Value {
        if self.registers.follows(number) { self.values[number as usize] } else { Value::Unknown }
    }

    pub fn relative(&self, number: u32) -> Option<Relative> {
        match self.value(number) {
            Value::Relative(relative) => Some(relative),
            _ => None,
        }
    }

    /// How far the register points from the initial sp, if that is known.
    pub fn height(&self, number: u32) -> Option<i64> {
        let relative = self.relative(number)?;
        (u32::from(relative.base) == self.registers.sp).then_some(relative.offset.into())
    }

    /// How far sp has moved, if that is known.
    pub fn sp(&self) -> Option<i64> {
        self.height(self.registers.sp)
    }

    /// Where the register's initial value was saved, as an offset from the initial sp.
    pub fn saved_at(&self, number: u32) -> Option<i64> {
        self.saves[number as usize].map(i64::from)
    }

    /// The register that has the initial value of `number`: that one itself, if it does.
    pub fn holder(&self, number: u32) -> Option<u32> {
        let has_it = |&it: &u32| self.value(it) == Value::initial(number);
        let others = || (self.registers.kept | self.registers.scratch).iter().find(has_it);
        Some(number).filter(has_it).or_else(others)
    }

    /// Whether the frame pointer points at its own saved value.
    pub fn has_frame_record(&self) -> bool {
        let fp = self.registers.fp;
        self.height(fp).is_some_and(|height| self.saved_at(fp) == Some(height))
    }

    /// Whether a call was made while sp was at this offset from its initial value, or higher.
    pub fn has_called_from(&self, offset: i64) -> bool {
        self.highest_call.is_some_and(|highest| highest >= offset)
    }

    /// Whether the two agree on all that a rule is made of.
    pub fn has_frame_of(&self, other: &Self) -> bool {
        let Registers { sp, link, fp, .. } = *self.registers;
        let same_place = |it| self.saved_at(it).is_some() || self.holder(it) == other.holder(it);
        self.value(sp) == other.value(sp)
            && self.height(fp) == other.height(fp)
            && self.saves == other.saves
            && same_place(link)
            && self.registers.restored().iter().all(same_place)
    }

    pub fn after(self, instruction: &Instruction) -> Self {
        let state = self.after_ops(&instruction.ops);
        if matches!(instruction.flow, Flow::Call(_)) { state.after_call() } else { state }
    }

    pub fn after_ops(mut self, ops: &[Op]) -> Self {
        ops.iter().for_each(|&op| self.apply(op));
        self
    }

    pub fn after_call(mut self) -> Self {
        self.registers.scratch.iter().for_each(|it| self.values[it as usize] = Value::Unknown);
        self.values[self.registers.link as usize] = Value::SpentLink;
        self.highest_call = self.highest_call.max(self.sp());
        self
    }

    fn apply(&mut self, op: Op) {
        let (to, value) = match op {
            Op::Add { to, from, amount } => (to, self.value(from).plus(amount)),
            Op::Set { to, value } => (to, Value::Constant(0).plus(value)),
            Op::Sum { to, left, sign, right } => (to, self.sum(left, sign, right)),
            Op::Load { to, base, offset } => {
                let value = self.load(self.value(base).plus(offset));
                self.reloaded |= u64::from(value == Value::initial(to)) << to;
                (to, value)
            }
            Op::Clobber(to) => (to, Value::Unknown),
            Op::Store { from, base, offset } => {
                if let (Value::Loaded(old), Value::Relative(new)) =
                    (self.value(from), self.value(base).plus(offset))
                {
                    self.moves.rotate_right(1);
                    self.moves[0] = Some([new, old]);
                } else if let Some(height) = self.height(base) {
                    self.store(self.value(from), (height + offset) as i32);
                }
                return;
            }
        };
        if self.registers.follows(to) {
            self.values[to as usize] = value;
        }
    }

    fn sum(&self, left: u32, sign: i64, right: u32) -> Value {
        match (self.value(left), self.value(right)) {
            (base, Value::Constant(n)) if n.unsigned_abs() >= LARGE => {
                base.plus(sign * i64::from(n))
            }
            (Value::Constant(_), Value::Relative(_)) if sign > 0 => self.sum(right, sign, left),
            _ => Value::Unknown,
        }
    }

    fn load(&self, address: Value) -> Value {
        let Value::Relative(slot) = address else { return Value::Unknown };
        if let Some(&[_, old]) = self.moves.iter().flatten().find(|[new, _]| *new == slot) {
            return Value::Loaded(old);
        }
        let is_on_stack = u32::from(slot.base) == self.registers.sp;
        match self.saves.iter().position(|&save| is_on_stack && save == Some(slot.offset)) {
            Some(number) => Value::initial(number as u32),
            None => Value::Loaded(slot),
        }
    }

    fn store(&mut self, value: Value, slot: i32) {
        match value {
            Value::Relative(Relative { base, offset: 0 })
                if self.saves[usize::from(base)].is_none() || self.reloaded >> base & 1 != 0 =>
            {
                self.reloaded &= !(1 << base);
                self.saves.iter_mut().filter(|save| **save == Some(slot)).for_each(|it| *it = None);
                self.saves[usize::from(base)] = Some(slot);
            }
            Value::SpentLink => self.has_saved_spent_link = true,
            _ => {}
        }
    }
}
