//! The events that have the same name on every machine.

use perf_regs_events::pmu;

use crate::text::digits;

/// In each table, commas part the entries, which are in the order of their numbers. Spaces part the
/// names of one entry.
const HARDWARE: &str = "cycles cpu-cycles,instructions,cache-references,cache-misses,\
    branches branch-instructions,branch-misses,bus-cycles,stalled-cycles-frontend idle-cycles-frontend,\
    stalled-cycles-backend idle-cycles-backend,ref-cycles";
const SOFTWARE: &str = "cpu-clock,task-clock,page-faults faults,context-switches cs,\
    cpu-migrations migrations,minor-faults,major-faults,alignment-faults,emulation-faults,dummy,\
    bpf-output,cgroup-switches";
const CACHES: &str = "l1-dcache l1-data l1-d l1d,l1-icache l1-instruction l1-i l1i,llc l2,\
    dtlb d-tlb data-tlb,itlb i-tlb instruction-tlb,branch branches bpu btb bpc,node";
const OPERATIONS: &str =
    "load loads read,store stores write,prefetch prefetches speculative-read speculative-load";
const RESULTS: &str = "refs reference ops access,misses miss";

/// The type and the config of the event `name`.
pub fn find(name: &str) -> Option<(u32, u64)> {
    let whole = |kind, table| match starts(table, name) {
        Some((number, "")) => Some((kind, number)),
        _ => None,
    };
    whole(pmu::HARDWARE, HARDWARE)
        .or_else(|| whole(pmu::SOFTWARE, SOFTWARE))
        .or_else(|| Some((pmu::CACHE, cache(name)?)))
        .or_else(|| Some((pmu::RAW, raw(name)?)))
}

/// The number in a name such as `r1a8`.
pub fn raw(name: &str) -> Option<u64> {
    let hex = name.strip_prefix('r')?;
    digits(hex.strip_prefix("0x").unwrap_or(hex).as_bytes(), 16)
}

/// A cache, then an operation and a result in either order. Those may be left out.
fn cache(name: &str) -> Option<u64> {
    let (cache, mut rest) = starts(CACHES, name)?;
    let (mut operation, mut result) = (None, None);
    while !rest.is_empty() {
        let (part, found) = match starts(OPERATIONS, rest) {
            Some(found) => (&mut operation, found),
            None => (&mut result, starts(RESULTS, rest)?),
        };
        part.get_or_insert(found.0);
        rest = found.1;
    }
    Some(cache | operation.unwrap_or(0) << 8 | result.unwrap_or(0) << 16)
}

/// The number of the entry that `text` starts with, and what follows that name and its dash.
fn starts<'a>(table: &str, text: &'a str) -> Option<(u64, &'a str)> {
    let rest = |name: &str| {
        let (_, rest) =
            text.split_at_checked(name.len()).filter(|it| it.0.eq_ignore_ascii_case(name))?;
        if rest.is_empty() {
            Some(rest)
        } else {
            rest.strip_prefix('-').filter(|it| !it.is_empty())
        }
    };
    (0..)
        .zip(table.split(','))
        .find_map(|(number, names)| Some((number, names.split(' ').find_map(rest)?)))
}
