//! What a decoder tells the reader about an instruction. Registers go by perf's numbers.

/// A change to a register or to memory.
///
/// A decoder must report every write to the stack pointer, and to a register through which code
/// computes it. It may leave out other writes, since a function saves the link register and its
/// caller's registers before it uses them for anything else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// `to = from + amount`
    Add { to: u32, from: u32, amount: i64 },
    /// `to = value`
    Set { to: u32, value: i64 },
    /// `to = left + sign * right`
    Sum { to: u32, left: u32, sign: i64, right: u32 },
    /// `memory[base + offset] = from`
    Store { from: u32, base: u32, offset: i64 },
    /// `to = memory[base + offset]`
    Load { to: u32, base: u32, offset: i64 },
    /// The register gets a value that the reader cannot follow.
    Clobber(u32),
}

impl Op {
    pub fn copy(to: u32, from: u32) -> Self {
        Self::Add { to, from, amount: 0 }
    }
}

/// The function that a call goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Callee {
    /// Its address, with the mode bit.
    At(u64),
    /// The address of a pointer to it.
    Through(u64),
    Unknown,
}

/// Where execution goes after an instruction's operations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flow {
    #[default]
    Next,
    /// To another function, and then to the next instruction unless that function never returns.
    Call(Callee),
    /// To a few instructions outside the function, such as a shared prologue, and then to the next
    /// instruction. The operations are theirs.
    Helper,
    /// To the kernel, and then to the next instruction.
    SystemCall,
    Jump(u64),
    /// To this address or to the next instruction. The operations happen either way.
    Branch(u64),
    /// Out of the function, by a return or by a tail call.
    Return,
    /// To a computed address: a case of a `switch`, or else another function.
    Switch,
    /// Nowhere: this is a trap, or it is data.
    Trap,
}

/// What an instruction does. The default is nothing that concerns the reader.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Effect {
    /// In the order in which they happen.
    pub ops: Vec<Op>,
    pub flow: Flow,
}

impl From<Op> for Effect {
    fn from(op: Op) -> Self {
        Self { ops: vec![op], flow: Flow::Next }
    }
}

impl From<Flow> for Effect {
    fn from(flow: Flow) -> Self {
        Self { ops: Vec::new(), flow }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Instruction {
    /// In bytes, with its delay slot.
    pub len: u64,
    pub ops: Vec<Op>,
    pub flow: Flow,
    /// It has a condition. If that fails, neither its operations nor its jump happen.
    pub is_conditional: bool,
    /// How many of the following instructions it makes conditional, as Thumb's `it` does.
    pub makes_conditional: u8,
    /// How many bytes of its caller's arguments a return pops.
    pub pops: u16,
}

impl Instruction {
    pub fn new(len: u64, effect: impl Into<Effect>) -> Self {
        let Effect { ops, flow } = effect.into();
        Self { len, ops, flow, is_conditional: false, makes_conditional: 0, pops: 0 }
    }

    pub fn conditional(len: u64, effect: impl Into<Effect>) -> Self {
        Self { is_conditional: true, ..Self::new(len, effect) }
    }
}
