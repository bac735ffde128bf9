//! The function that holds a spot, where no symbol says.
//!
//! Functions lie one after another. So the reader begins at the nearest known start before the
//! spot, and reads that function. If the spot is not in it, the next prologue that it has not read
//! belongs to a function that is only called through a pointer, and so on.

use std::sync::Arc;

use super::function::{self, rule_in_body, rule_in_case};
use super::reading::Reading;
use super::set::InstructionSet;
use super::{from_return, starts};
use crate::rule::{Cfa, Place, Rule, Spot};

/// How far a function is taken to reach.
const MAX_FUNCTION: u64 = 64 << 10;
/// How many known starts are tried, since one may be false.
const MAX_KNOWN: usize = 3;
/// How many prologues are tried after that.
const MAX_PROLOGUES: usize = 32;

pub fn rule(set: &'static InstructionSet, spot: &Spot) -> Option<Rule> {
    // A way to a return without a call is beyond doubt.
    if let Some(rule) = from_return::rule(set, spot, false) {
        return Some(rule);
    }
    let known = nearest(set, spot);
    let reached = known.as_deref().and_then(|reading| Some(reading.rule(reading.state_at(spot)?)));
    let from_return = || from_return::rule(set, spot, true);
    // Where calls use the stack, it is hard to tell when either search runs on after a call that
    // never returns. So each must not contradict the other.
    if set.pushed_by_call != 0
        && let Some(rule) = from_return()
    {
        let contradicts = |other: Rule| matches!((&rule.cfa, other.cfa), (&Cfa::Register(a, x), Cfa::Register(b, y)) if a == b && x != y);
        return (!reached.flatten().is_some_and(contradicts)).then_some(rule);
    }
    let from_return = || (set.pushed_by_call == 0).then(from_return)?;
    match reached {
        Some(rule) => rule.or_else(from_return),
        None => (known.as_deref().and_then(|reading| rule_in_case(reading, spot)))
            .or_else(from_return)
            .or_else(|| rule_from_prologue(set, spot, known)),
    }
}

/// The known start from which the code leads to the spot.
pub fn start(set: &'static InstructionSet, spot: &Spot) -> Option<u64> {
    let holds_spot =
        |it: &Arc<Reading>| it.state_at(spot).is_some() || rule_in_case(it, spot).is_some();
    nearest(set, spot).filter(holds_spot).map(|reading| reading.start)
}

/// Whether the spot is in the function at `start`.
pub fn is_in_function(set: &'static InstructionSet, spot: &Spot, start: u64) -> bool {
    (start..read(set, spot, start).end).contains(&spot.inside())
}

fn read(set: &'static InstructionSet, spot: &Spot, start: u64) -> Arc<Reading> {
    let all = starts::all(set, spot.binary);
    let later = &all[all.partition_point(|&other| other <= start)..];
    let end =
        start.saturating_add(MAX_FUNCTION).min(later.get(MAX_KNOWN).copied().unwrap_or(u64::MAX));
    function::read(set, spot.binary, start..end, later)
}

/// The function at the nearest known start.
fn nearest(set: &'static InstructionSet, spot: &Spot) -> Option<Arc<Reading>> {
    let all = starts::all(set, spot.binary);
    let before = &all[..all.partition_point(|&start| start <= spot.inside())];
    let near =
        before.iter().rev().take(MAX_KNOWN).filter(|&&start| spot.inside() - start < MAX_FUNCTION);
    near.map(|&start| read(set, spot, start)).find(|reading| !reading.is_nonsense)
}

/// `last` is a function before the spot that does not lead there.
fn rule_from_prologue(
    set: &'static InstructionSet,
    spot: &Spot,
    mut last: Option<Arc<Reading>>,
) -> Option<Rule> {
    let mut address = last.as_ref().map_or(spot.pc.saturating_sub(MAX_FUNCTION), |it| it.start);
    let mut tries = 0;
    while address <= spot.inside() {
        if let Some(seen) = last.as_ref().and_then(|reading| reading.seen.get(&address)) {
            address += u64::from(seen.len);
            continue;
        }
        if (set.may_start_function)(spot.binary, address) {
            tries += 1;
            if tries > MAX_PROLOGUES {
                return None;
            }
            let reading = read(set, spot, address);
            let rule = match reading.state_at(spot) {
                _ if reading.is_nonsense => None,
                Some(state) => Some(reading.rule(state)),
                None => rule_in_case(&reading, spot).map(Some),
            };
            if let Some(rule) = rule {
                // A caller without its return address in its frame is no more than a part of one.
                return rule.filter(|it| {
                    spot.is_interrupted() || matches!(it.return_address, Place::Saved(_))
                });
            }
            last = Some(reading).filter(|reading| !reading.is_nonsense).or(last);
        }
        address += set.alignment as u64;
    }

    // If a function with calls began after the last one read, its prologue would have been noticed.
    // That is less sure where calls use the stack, since a single push is then a prologue.
    let is_surely_last = set.pushed_by_call == 0 && !spot.is_interrupted();
    rule_in_body(last.as_deref().filter(|it| spot.pc < it.end || is_surely_last)?, spot)
}
