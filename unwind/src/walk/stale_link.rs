//! PowerPC's call chains. After the pc the kernel records the link register, and then the slot for
//! a return address in each frame from the second on. It cannot know which of the first two are
//! current.
//!
//! | The function has | The link register | The first slot |
//! |---|---|---|
//! | A frame, and has saved its return address | Stale | Its caller |
//! | A frame, and has not | Its caller | Stale |
//! | No frame | Its caller, except in an epilogue | Its caller's caller |

use crate::rule::{Cfa, Origin, Place, Step, UnwindAbi};

const LINK: usize = 1;
const SLOT: usize = 2;

/// Takes the stale address out of `chain`. Where a caller is missing, it cuts the chain and says
/// no.
///
/// `steps` are those at the pc and at the link register's address. With `repeats`, the two are in
/// one function.
pub fn remove(chain: &mut Vec<u64>, steps: [&Step; 2], repeats: bool, abi: &UnwindAbi) -> bool {
    let frameless = Cfa::Register(abi.registers.sp, 0);
    let Step::Caller(rule) = steps[0] else {
        if repeats || chain.get(SLOT) == Some(&chain[LINK]) {
            chain.remove(LINK);
        }
        return true;
    };
    let has_frame = rule.cfa != frameless;
    let is_link_current = abi.link.is_some_and(|link| rule.return_address == Place::Register(link))
        || (!repeats && rule.origin != Origin::Inferred);
    if has_frame && matches!(rule.return_address, Place::Saved(_)) {
        chain.remove(LINK);
    } else if !is_link_current {
        chain.truncate(LINK);
        return false;
    } else if matches!(steps[1], Step::Caller(callers) if callers.cfa == frameless) {
        // A prologue has called a helper, and keeps its own caller in r0.
        chain.truncate(SLOT);
        return false;
    } else if has_frame && chain.len() > SLOT {
        chain.remove(SLOT);
    }
    true
}
