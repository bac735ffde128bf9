//! The letters after an event or a group.

use perf_regs_events::flag;

use super::Spec;
use crate::failure::{Failure, Result};

const ALL: &str = "ukhIGHpPSDWe";
const MODES: [(char, u32); 3] =
    [('u', flag::EXCLUDE_USER), ('k', flag::EXCLUDE_KERNEL), ('h', flag::EXCLUDE_HV)];
const SIDES: [(char, u32); 2] = [('G', flag::EXCLUDE_GUEST), ('H', flag::EXCLUDE_HOST)];

pub fn are_all(letters: &str) -> bool {
    letters.chars().all(|letter| ALL.contains(letter))
}

pub fn unknown(letters: &str) -> Failure {
    failure!("`{letters}` are not modifiers: use those of `{ALL}`")
}

/// A group's letters add to those of its members.
pub fn apply(spec: &mut Spec, letters: &str, is_of_group: bool) -> Result {
    if !are_all(letters) {
        return Err(unknown(letters));
    }
    let (attr, has) = (&mut spec.attr, |letter| letters.contains(letter));
    let names_modes = MODES.iter().any(|&(_, flag)| attr.has(flag));
    if !letters.is_empty() && !spec.names_guest_or_host {
        let was_excluded = is_of_group && attr.has(flag::EXCLUDE_GUEST);
        attr.set(flag::EXCLUDE_GUEST, was_excluded || has('u') || has('p'));
    }
    // The first letter of a kind leaves out all that is not named.
    for (kind, was_named) in [(&MODES[..], names_modes), (&SIDES, spec.names_guest_or_host)] {
        if kind.iter().any(|&(letter, _)| has(letter)) {
            for &(letter, flag) in kind {
                attr.set(flag, !has(letter) && (!was_named || attr.has(flag)));
            }
        }
    }
    for (letter, flag) in [('I', flag::EXCLUDE_IDLE), ('D', flag::PINNED), ('e', flag::EXCLUSIVE)] {
        // Only a leader can be pinned or exclusive.
        attr.set(flag, (attr.has(flag) || has(letter)) && (letter == 'I' || !spec.is_member));
    }
    match usize::from(attr.precision()) + letters.matches('p').count() {
        level @ ..=3 => attr.set_precision(level as u8),
        _ => fail!("`ppp` is as precise as an event can be"),
    }
    spec.names_guest_or_host |= has('G') || has('H');
    spec.is_most_precise |= has('P');
    spec.reads_counts |= has('S');
    spec.is_weak |= has('W');
    Ok(())
}
