//! How to get from a frame to its caller's: one form, made from DWARF, from Arm's exception
//! tables, or from the code itself.
//!
//! All of it knows an architecture only as an [`UnwindAbi`], which a module of `abi` fills in.

mod code;
mod dwarf;
mod exidx;
pub mod reader;
mod spot;

use perf_regs_uapi::UserAbi;

pub use self::code::Code;
pub use self::spot::{SignalFrame, Spot, UnwindAbi};
use crate::Stop;

/// What comes after a frame.
pub enum Step {
    Caller(Rule),
    /// A signal handler returns here, and the stack holds the interrupted registers.
    Signal,
    /// Nothing: the stack is whole.
    Outermost,
    /// Nothing if the last system call gave 0, as `clone` does in a new thread. Or else this.
    Cloned(Box<Step>),
    Stop(Stop),
}

impl Step {
    pub fn is_signal(&self) -> bool {
        matches!(self, Self::Signal | Self::Caller(Rule { origin: Origin::DwarfSignal, .. }))
    }

    pub fn is_inferred(&self) -> bool {
        matches!(self, Self::Caller(Rule { origin: Origin::Inferred, .. }))
    }
}

/// Registers go by perf's numbers. The caller's stack pointer is the CFA, and any other register
/// keeps its value, unless `saves` says otherwise.
#[derive(Debug, PartialEq, Eq)]
pub struct Rule {
    pub cfa: Cfa,
    pub return_address: Place,
    pub saves: Box<[(u32, Place)]>,
    pub origin: Origin,
}

/// The canonical frame address, from which a [`Place`] is measured.
#[derive(Debug, PartialEq, Eq)]
pub enum Cfa {
    Register(u32, i64),
    Expression(Box<[u8]>),
}

/// Where a value of the caller's is.
#[derive(Debug, PartialEq, Eq)]
pub enum Place {
    Lost,
    Register(u32),
    /// In memory, this far from the CFA.
    Saved(i64),
    /// It is the CFA plus this.
    Offset(i64),
    /// In memory, at the result of a DWARF expression.
    SavedAt(Box<[u8]>),
    /// It is the result of a DWARF expression.
    Expression(Box<[u8]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Dwarf,
    /// DWARF for a signal trampoline: the caller was interrupted, and made no call.
    DwarfSignal,
    /// DWARF for a function that a signal handler has made the task enter, as if by a call.
    DwarfInjected,
    /// Anything less sure. From here on a return address counts only if a call precedes it.
    Inferred,
}

impl Rule {
    /// The same rule, but the caller's value of register `number` is at `place`.
    pub fn with(self, number: u32, place: Place) -> Self {
        let others = self.saves.into_iter().filter(|&(other, _)| other != number);
        Self { saves: others.chain([(number, place)]).collect(), ..self }
    }

    /// For code that has made no frame, and has its return address in `register`.
    pub fn frameless(abi: &UserAbi, register: u32) -> Self {
        Self {
            cfa: Cfa::Register(abi.registers.sp, 0),
            return_address: Place::Register(register),
            saves: Box::default(),
            origin: Origin::Inferred,
        }
    }

    /// Follows a frame pointer to the caller's frame pointer, with the return address above it.
    pub fn frame_record(abi: &UserAbi) -> Self {
        let (fp, word) = (abi.registers.fp, i64::from(abi.address_size));
        Self {
            cfa: Cfa::Register(fp, 2 * word),
            return_address: Place::Saved(-word),
            saves: [(fp, Place::Saved(-2 * word))].into(),
            origin: Origin::Inferred,
        }
    }
}

/// What a frame's pc points at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PcKind {
    /// The next instruction of a task that was interrupted.
    Interrupted,
    /// The instruction after a call that has not returned yet.
    ReturnAddress,
}
