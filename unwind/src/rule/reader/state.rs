//! What a search knows about the registers that shape a frame.

use super::instruction::{Flow, Instruction, Op};

/// The registers that the reader follows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Sp,
    Link,
    Fp,
    OtherFp,
}

const ROLES: [Role; 4] = [Role::Sp, Role::Link, Role::Fp, Role::OtherFp];

/// perf's number for each [`Role`].
#[derive(Clone, Copy)]
pub struct Registers {
    pub sp: u32,
    pub link: u32,
    pub fp: u32,
    /// Arm and Thumb code call each other, and each has its own frame pointer. This is the other's,
    /// which a caller may need back.
    pub other_fp: Option<u32>,
}

impl Registers {
    pub(super) fn number(&self, role: Role) -> u32 {
        match role {
            Role::Sp => self.sp,
            Role::Link => self.link,
            Role::Fp => self.fp,
            Role::OtherFp => self.other_fp.unwrap_or(self.fp),
        }
    }

    pub(super) fn frame_pointers(&self) -> impl Iterator<Item = (Role, u32)> {
        [(Role::Fp, self.fp)].into_iter().chain(self.other_fp.map(|other| (Role::OtherFp, other)))
    }

    fn role(&self, number: u32) -> Option<Role> {
        ROLES.into_iter().find(|&role| self.number(role) == number)
    }
}

/// The value that `base` had where the search began, plus `offset`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Relative {
    pub base: Role,
    pub offset: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Value {
    Unknown,
    Relative(Relative),
    /// What memory held at this address where the search began.
    Loaded(Relative),
}

impl Value {
    /// The value of a register that has not changed.
    pub const fn initial(base: Role) -> Self {
        Self::Relative(Relative { base, offset: 0 })
    }
}

/// A store of a register to the stack.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Spill {
    slot: Relative,
    value: Value,
}

/// Both arrays are indexed by [`Role`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct State {
    values: [Value; ROLES.len()],
    /// Only the first store of each register is kept: that is the one which saves it.
    spills: [Option<Spill>; ROLES.len()],
    /// The highest sp at which a call was made, as an offset from the initial sp.
    highest_call: Option<i64>,
}

impl State {
    pub const START: Self = Self {
        values: [
            Value::initial(Role::Sp),
            Value::initial(Role::Link),
            Value::initial(Role::Fp),
            Value::initial(Role::OtherFp),
        ],
        spills: [None; ROLES.len()],
        highest_call: None,
    };

    pub fn value(&self, role: Role) -> Value {
        self.values[role as usize]
    }

    pub fn relative(&self, role: Role) -> Option<Relative> {
        match self.value(role) {
            Value::Relative(relative) => Some(relative),
            Value::Unknown | Value::Loaded(_) => None,
        }
    }

    /// How far below the initial sp the register points, if it does.
    pub fn depth(&self, role: Role) -> Option<i64> {
        let Relative { base, offset } = self.relative(role)?;
        (base == Role::Sp && offset <= 0).then_some(-offset)
    }

    /// Where the register's initial value was saved, as an offset from the initial sp.
    pub fn saved_at(&self, role: Role) -> Option<i64> {
        let spill = self.spills[role as usize]?;
        (spill.value == Value::initial(role)).then_some(spill.slot.offset)
    }

    /// Whether the link register was first saved after a call had overwritten it. No function does
    /// that.
    pub fn has_saved_lost_link(&self) -> bool {
        self.spills[Role::Link as usize].is_some_and(|spill| spill.value == Value::Unknown)
    }

    /// Whether the frame pointer points at its own saved value.
    pub fn has_frame_record(&self) -> bool {
        self.depth(Role::Fp).is_some_and(|depth| self.saved_at(Role::Fp) == Some(-depth))
    }

    /// Whether a call was made while sp was known.
    pub fn has_called(&self) -> bool {
        self.highest_call.is_some()
    }

    /// Whether a call was made while sp was at this offset from its initial value, or higher.
    pub fn has_called_from(&self, offset: i64) -> bool {
        self.highest_call.is_some_and(|highest| highest >= offset)
    }

    pub fn after(self, instruction: &Instruction, registers: &Registers) -> Self {
        let state = self.after_ops(&instruction.ops, registers);
        if instruction.flow == Flow::Call { state.after_call() } else { state }
    }

    pub fn after_ops(mut self, ops: &[Op], registers: &Registers) -> Self {
        for &op in ops {
            self.apply(op, registers);
        }
        self
    }

    pub fn after_call(mut self) -> Self {
        self.values[Role::Link as usize] = Value::Unknown;
        let sp = self.relative(Role::Sp).filter(|sp| sp.base == Role::Sp);
        self.highest_call = self.highest_call.max(sp.map(|sp| sp.offset));
        self
    }

    fn apply(&mut self, op: Op, registers: &Registers) {
        let sum = |number, amount: i64| {
            let Relative { base, offset } = self.relative(registers.role(number)?)?;
            Some(Relative { base, offset: offset + amount })
        };
        let (to, value) = match op {
            Op::Add { to, from, amount } => (to, sum(from, amount).map(Value::Relative)),
            Op::Load { to, base, offset } => (to, sum(base, offset).map(|slot| self.load(slot))),
            Op::Clobber(to) => (to, None),
            Op::Store { from, base, offset } => {
                if let (Some(role), Some(slot)) = (registers.role(from), sum(base, offset)) {
                    self.store(role, slot);
                }
                return;
            }
        };
        if let Some(role) = registers.role(to) {
            self.values[role as usize] = value.unwrap_or(Value::Unknown);
        }
    }

    fn load(&self, slot: Relative) -> Value {
        let spill = self.spills.iter().flatten().find(|spill| spill.slot == slot);
        spill.map_or(Value::Loaded(slot), |spill| spill.value)
    }

    fn store(&mut self, role: Role, slot: Relative) {
        if slot.base == Role::Sp {
            let value = self.value(role);
            self.spills[role as usize].get_or_insert(Spill { slot, value });
        }
    }
}
