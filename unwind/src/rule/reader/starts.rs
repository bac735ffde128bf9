//! Where the functions of a stripped binary start, as far as its calls show.
//!
//! The code is not taken apart into instructions first, so now and then some bytes only look like a
//! call. Whoever relies on a start must find that the code from there on makes sense.

use perf_regs_perf_data::Bytes;

use super::instruction::{Callee, Flow};
use super::notes::Notes;
use super::set::InstructionSet;
use crate::rule::Code;

/// A binary with more code than this is not searched.
const MAX_CODE: u64 = 16 << 20;

pub fn is_known(set: &InstructionSet, code: &Code, address: u64) -> bool {
    all(set, code).binary_search(&address).is_ok()
}

/// Those of this instruction set, in order.
pub fn all<'a>(set: &InstructionSet, code: &'a Code) -> &'a [u64] {
    Notes::of(code).starts[usize::from(set.mode_bit)].get_or_init(|| find(set, code))
}

fn find(set: &InstructionSet, code: &Code) -> Vec<u64> {
    let sections = code.elf.sections.iter().filter(|section| section.is_code);
    let ranges: Vec<_> = sections.map(|section| section.addresses.clone()).collect();
    if ranges.iter().fold(0, |sum: u64, it| sum.saturating_add(it.end - it.start)) > MAX_CODE {
        return Vec::new();
    }
    let own = |address: u64| {
        let start = address & !code.abi.mode_mask;
        let is_code = ranges.iter().any(|range| range.contains(&start));
        (is_code && (start != address) == set.mode_bit).then_some(start)
    };
    let mut starts: Vec<u64> = code.function_addresses().filter_map(own).collect();
    for range in &ranges {
        let first = range.start.next_multiple_of(set.alignment as u64);
        let bytes = code.bytes(first, range.end.saturating_sub(first) as usize);
        for (unit, address) in
            bytes.chunks_exact(set.alignment).zip((first..).step_by(set.alignment))
        {
            let mut unit = Bytes::new(unit, code.elf.kind.endian);
            let unit = match set.alignment {
                1 => Some(unit.rest[0].into()),
                2 => unit.u16().map(u32::from),
                _ => unit.u32(),
            };
            if !unit.is_some_and(set.may_reveal_start) {
                continue;
            }
            match (set.decode)(code, address).map(|instruction| instruction.flow) {
                Some(Flow::Call(Callee::At(callee))) => starts.extend(own(callee)),
                _ if (set.starts_function)(code, address) => starts.push(address),
                _ => {}
            }
        }
    }
    starts.sort_unstable();
    starts.dedup();
    starts
}
