//! Code that nothing has called: that at a binary's entry point, and a new thread's.

use std::ops::Range;

use super::calls::Calls;
use super::from_return;
use super::instruction::Flow;
use super::notes::Notes;
use super::search::Visit;
use super::set::InstructionSet;
use super::state::Value;
use crate::rule::spot::NewThread;
use crate::rule::{Code, PcKind, Spot, Step};

/// How far from the entry point its code reaches, once it has made a call.
const ENTRY_CODE: u64 = 256;
/// The most instructions that are read of start-up code.
const MAX_START_UP: usize = 1024;
/// The most bytes of the function in which musl calls `main`.
const LAST_STAGE: u64 = 128;
/// The most instructions between `clone`'s system call and its call of the thread's function.
const MAX_THREAD_START: usize = 32;
/// The most bytes from the return of a thread's function to the end of the system call `exit`.
const THREAD_END: u64 = 16;

/// musl goes from the entry point to `main` by tail calls through these, the last two of them
/// indirect. Where the first is no call either, they have no caller.
const MUSL_STAGES: [&[u8]; 4] = [b"__dls2", b"__dls2b", b"__dls3", b"__libc_start_main"];

pub fn is_start_up(set: &'static InstructionSet, spot: &Spot) -> bool {
    let code = spot.binary;
    let ranges = Notes::of(code).start_up.get_or_init(|| start_up(set, code).unwrap_or_default());
    ranges.iter().any(|range| range.contains(&spot.inside()))
}

fn start_up(any_set: &InstructionSet, code: &Code) -> Option<Vec<Range<u64>>> {
    let set = (any_set.set_at)(code, code.elf.entry?)?;
    let entry = code.elf.entry? & !code.abi.mode_mask;
    // Then no more need be read.
    if matches!(code.dwarf_step(entry), Some(Step::Outermost)) {
        return None;
    }
    let read = |start| Calls::new(set, code).search(start, set.at_entry()).take(MAX_START_UP);
    let visits: Vec<Visit> = read(entry).collect();

    // A library may name an ordinary function as its entry point.
    let link = set.registers.link;
    let returns = |visit: &Visit| {
        visit.flow == Flow::Return
            && visit.after.sp() == Some(0)
            && visit.after.value(link) == Value::initial(link)
    };
    if !code.elf.is_program && visits.iter().any(returns) {
        return None;
    }

    let symbol = code.symbol_at(entry).filter(|it| it.start == entry && it.is_sized);
    let mut ranges: Vec<_> = symbol.map(|symbol| symbol.range()).into_iter().collect();
    let has_called = |visit: &&Visit| visit.last_call.is_some();
    // A jump that links only learns its own address.
    let links = |visit: &Visit| {
        matches!(visit.flow, Flow::Jump(_)) && visit.after.value(link) != visit.before.value(link)
    };
    let first_exit = visits.iter().find(|it| it.flow != Flow::Next && !links(it)).map(|it| it.flow);
    let calls_nothing = matches!(first_exit, Some(Flow::Jump(_) | Flow::Return));
    let is_own = |visit: &&Visit| {
        calls_nothing || !has_called(visit) || visit.address.wrapping_sub(entry) < ENTRY_CODE
    };
    // A PLT stub serves others too.
    let own = visits.iter().filter(is_own).filter(|it| code.plt_section(it.address).is_none());
    ranges.extend(own.map(|visit| visit.address..visit.end));

    // glibc's entry runs on into this. With debug files it has a symbol, at which the search ends.
    if let Some(symbol) = code.symbol_named(b"_dl_start_user") {
        let is_near = |visit: &Visit| visit.address.wrapping_sub(symbol.start) < ENTRY_CODE;
        ranges.extend(read(symbol.start).take_while(is_near).map(|it| it.address..it.end));
    }

    if calls_nothing {
        let stages = MUSL_STAGES.map(|name| code.symbol_named(name).map(|symbol| symbol.range()));
        let last_jump = visits.iter().rev().find_map(|visit| match visit.flow {
            Flow::Jump(to) if visit.last_call.is_none() => Some(to),
            _ => None,
        });
        if let Some(start_main) = stages[3].as_ref().map(|range| range.start).or(last_jump)
            && read(start_main).any(|visit| matches!(visit.flow, Flow::Switch | Flow::Return))
        {
            ranges.extend(stages.into_iter().flatten());
            // The last stage is not exported. It lies just before, and ends by calling `exit`.
            let before = (start_main.saturating_sub(LAST_STAGE)..start_main).rev();
            let mut prologues = before.filter(|&it| {
                it.is_multiple_of(set.alignment as u64) && (set.may_start_function)(code, it)
            });
            let never_returns = |&start: &u64| read(start).all(|visit| visit.flow != Flow::Return);
            ranges.extend(prologues.next().filter(never_returns).map(|start| start..start_main));
        }
    }
    Some(ranges)
}

/// Whether the spot lies in `clone`, between its own system call and the new thread's `exit`.
pub fn new_thread(set: &'static InstructionSet, spot: &Spot) -> NewThread {
    let (mut starts_thread, mut returns) = (false, false);
    let caller_at = |address: u64| {
        let address = address | u64::from(set.mode_bit);
        Spot::new(spot.abi, spot.binary, address, PcKind::ReturnAddress)
    };
    let before_calls = |visit: &Visit| visit.last_call.is_none();
    for visit in from_return::search(set, spot).take(MAX_THREAD_START).take_while(before_calls) {
        match visit.flow {
            Flow::SystemCall if !starts_thread => {
                let end = visit.end.saturating_sub(THREAD_END)..visit.end;
                let has_returned = end.contains(&spot.pc)
                    && (end.start..=spot.pc)
                        .map(caller_at)
                        .any(|it| (spot.abi.ends_thread)(&it) && it.follows_call());
                return if has_returned { NewThread::Yes } else { NewThread::No };
            }
            Flow::Call(_) => {
                let caller = caller_at(visit.end);
                starts_thread |= (spot.abi.ends_thread)(&caller)
                    || matches!(spot.binary.dwarf_step(caller.inside()), Some(Step::Outermost));
            }
            Flow::Return | Flow::Switch => returns = true,
            _ => {}
        }
    }
    match (starts_thread, returns) {
        (false, _) => NewThread::No,
        (true, true) => NewThread::IfResultIsZero,
        (true, false) => NewThread::Yes,
    }
}
