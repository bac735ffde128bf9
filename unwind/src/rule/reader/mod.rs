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
//! With a symbol, the [`function`] is read from its start first. Without one, the search goes from
//! the pc [to a return](from_return) first, and then the start is [looked for](nameless). Either
//! way the reader must know which [`calls`] never come back.

mod calls;
mod from_return;
mod function;
mod instruction;
mod nameless;
mod notes;
mod reading;
mod roots;
mod search;
mod set;
mod starts;
mod state;
mod word;

use self::function::{rule_in_body, rule_in_case};
pub use self::instruction::{Callee, Effect, Flow, Instruction, Op};
pub use self::nameless::is_in_function;
pub use self::set::InstructionSet;
pub use self::state::Registers;
pub use self::word::{Encoding, Word};
use crate::rule::spot::{NewThread, Reader};
use crate::rule::{Rule, Spot};

impl Reader for InstructionSet {
    fn follows_call(&self, spot: &Spot) -> bool {
        self.call_before(spot.binary, spot.pc).is_some()
    }

    fn is_start_up(&'static self, spot: &Spot) -> bool {
        roots::is_start_up(self, spot)
    }

    fn new_thread(&'static self, spot: &Spot) -> NewThread {
        roots::new_thread(self, spot)
    }

    fn function_start(&'static self, spot: &Spot) -> Option<u64> {
        nameless::start(self, spot)
    }
}

pub fn rule(set: &'static InstructionSet, spot: &Spot) -> Option<Rule> {
    if depends_on_flags(set, spot) {
        return None;
    }
    let Some(addresses) = spot.function() else { return nameless::rule(set, spot) };
    let reading = function::read(set, spot.binary, addresses, &[]);
    let from_return = || from_return::rule(set, spot, true);
    match reading.state_at(spot) {
        Some(state) => reading.rule(state).or_else(from_return),
        None => rule_in_case(&reading, spot)
            .or_else(from_return)
            .or_else(|| rule_in_body(&reading, spot)),
    }
}

/// Between `popcc {r8}` and `bcc`, only the flags say where sp is, and a sample lacks them.
fn depends_on_flags(set: &'static InstructionSet, spot: &Spot) -> bool {
    let may_have_moved_sp = |last: Instruction| {
        last.is_conditional && last.flow == Flow::Next && set.start().after(&last).sp() != Some(0)
    };
    spot.is_interrupted()
        && set.ending_at(spot.binary, spot.pc, 4).is_some_and(may_have_moved_sp)
        && (set.decode)(spot.binary, spot.pc).is_some_and(|next| next.is_conditional)
}
