//! Asks the kernel which vector registers it serves.

use perf_regs_uapi::RegMask;
use perf_regs_uapi::sample::field;
use perf_regs_uapi::vector::{Kind, MAX_WORDS, Request, Selection};

use crate::kernel::Kernel;
use crate::outcome::errno_name;
use crate::perf::{Attr, Target, pmu};

pub fn answer(attr: &Attr) -> String {
    Target::PROBE
        .try_open(attr, None)
        .map_or_else(|error| errno_name(&error), |_| "accepted".into())
}

pub fn ask(kernel: &Kernel, dump: u64, kind: Kind, wanted: Selection) -> Attr {
    let request = match kind {
        Kind::Vector => Request { vectors: wanted, ..Request::NONE },
        Kind::Predicate => Request { predicates: wanted, ..Request::NONE },
    };
    pmu::page_faults().dumps(RegMask::bit(kernel.numbering.pc)).vectors(dump, &request)
}

/// Whether `perf_event_attr` has the fields, which it does since Linux 7.3.
pub fn has_abi() -> bool {
    answer(&pmu::page_faults().vectors(field::REGS_USER, &Request::NONE)) != "E2BIG"
}

pub fn numbers(kernel: &Kernel, kind: Kind) -> RegMask {
    let banks = kernel.numbering.vector_banks.iter().filter(|bank| bank.kind == kind);
    banks.fold(RegMask::EMPTY, |all, bank| all | bank.numbers)
}

/// Every register at the greatest width that the kernel accepts.
pub fn widest(kernel: &Kernel) -> Option<Request> {
    let widest = |kind| {
        let mask = Some(numbers(kernel, kind)).filter(|mask| !mask.is_empty())?;
        let mut all = (1..=MAX_WORDS).rev().map(|words| Selection { mask, words });
        all.find(|&it| answer(&ask(kernel, field::REGS_USER, kind, it)) == "accepted")
    };
    let predicates = widest(Kind::Predicate).unwrap_or(Request::NONE.predicates);
    Some(Request { vectors: widest(Kind::Vector)?, predicates })
}
