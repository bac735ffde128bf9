//! The frames of the helpers that `-msave-restore` calls in place of a prologue.
//!
//! libgcc's tables describe such a helper as if it were part of its caller, and so skip that.

use gimli::constants::{DW_OP_breg2, DW_OP_breg6, DW_OP_minus, DW_OP_plus, DW_OP_plus_uconst};

use super::decode::{Instruction, RA, SP, T0, T1, fetch, rest_of_helper};
use crate::rule::{Cfa, Place, Rule, Spot};

/// The rule for a spot in a helper. It gives sp as it was at the call, and leaves ra as it is.
pub fn rule(spot: &Spot) -> Option<Rule> {
    let (rest, exit) = spot.is_interrupted().then(|| rest_of_helper(spot.binary, spot.pc))??;
    let before = |distance| Some(fetch(spot.binary, exit.checked_sub(distance)?)?.0);
    // ra is the last to be saved, in the highest slot. Code that saves nothing was outlined.
    let size = (2..=12).step_by(2).find_map(|distance| match before(distance)? {
        Instruction::Sd { rs2: RA, base: SP, offset } => u8::try_from(offset + 8).ok(),
        _ => None,
    });
    let given_back = [2, 4].into_iter().find_map(|distance| match before(distance)? {
        Instruction::Add { rd: SP, rs1: SP, sign, rs2: T1 } => Some(sign),
        _ => None,
    });
    let is_first = rest.iter().any(|it| matches!(it, Instruction::Addi { rd: SP, .. }));
    let cfa = match (size, given_back) {
        (Some(size @ ..0x80), Some(sign)) if rest.is_empty() => {
            let undo = if sign > 0 { DW_OP_minus } else { DW_OP_plus };
            Cfa::Expression(
                [DW_OP_breg2.0, 0, DW_OP_breg6.0, 0, undo.0, DW_OP_plus_uconst.0, size].into(),
            )
        }
        (Some(size), _) if !is_first => Cfa::Register(SP, size.into()),
        _ => Cfa::Register(SP, 0),
    };
    Some(Rule { cfa, ..Rule::frameless(spot.abi, T0) }.with(RA, Place::Register(RA)))
}
