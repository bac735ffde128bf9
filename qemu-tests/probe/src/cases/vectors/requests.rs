//! What an event may ask for.

use perf_regs_uapi::sample::field;
use perf_regs_uapi::vector::{Kind, MAX_WORDS, Request, Selection};
use perf_regs_uapi::{RegMask, x86};

use super::{Context, Observed};
use crate::kernel::{Kernel, Length, VectorSet};
use crate::outcome::{Result, ensure, errno_name};
use crate::perf::{Attr, Target, pmu};

fn answer(attr: &Attr) -> String {
    Target::PROBE
        .try_open(attr, None)
        .map_or_else(|error| errno_name(&error), |_| "accepted".into())
}

fn ask(kernel: &Kernel, dump: u64, kind: Kind, wanted: Selection) -> Attr {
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

fn numbers(kernel: &Kernel, kind: Kind) -> RegMask {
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

/// The longest vector of `sets` in bytes, which the kernel itself tells only for RISC-V.
fn longest(cx: &Context, sets: &[VectorSet]) -> Result<usize> {
    let (mut task, mut longest) = (cx.workload.spawn()?, 0);
    for set in sets {
        longest = longest.max(match set.length {
            Length::Fixed(bytes) => bytes,
            _ => super::Planted::new(cx.kernel, &mut task, *set)?.length(),
        });
    }
    Ok(longest)
}

pub fn each_request(cx: &mut Context) -> Observed {
    let (kernel, sets) = (cx.kernel, (cx.workload.abi.vectors)());
    let (refusal, longest) = if has_abi() { ("EINVAL", longest(cx, &sets)?) } else { ("E2BIG", 0) };
    let check = |what: &dyn std::fmt::Debug, attr: Attr, is_valid: bool| {
        let (expected, actual) = (if is_valid { "accepted" } else { refusal }, answer(&attr));
        ensure!(actual == expected, &actual, "{what:?}: expected {expected}, actual {actual}");
        Ok(())
    };
    let banks = kernel.numbering.vector_banks;
    for (kind, dump) in [Kind::Vector, Kind::Predicate]
        .into_iter()
        .flat_map(|kind| [(kind, field::REGS_USER), (kind, field::REGS_INTR)])
    {
        let (all, own) = (numbers(kernel, kind), || banks.iter().filter(|it| it.kind == kind));
        let most = match kind {
            Kind::Vector => longest.div_ceil(8),
            Kind::Predicate if sets.iter().any(|set| set.predicates > 0) => longest.div_ceil(64),
            Kind::Predicate => 0,
        };
        let fewest = own().map(|bank| bank.words.max(1)).next().unwrap_or(1);
        for words in (0..=MAX_WORDS + 1).chain([u16::MAX]) {
            let has_width = (usize::from(fewest)..=most).contains(&words.into())
                && own().any(|bank| [0, words].contains(&bank.words));
            let takes_parts = own().all(|bank| !bank.is_whole);
            for (mask, is_valid) in [
                (all | RegMask::bit(0), has_width),
                (RegMask::bit(1), has_width && takes_parts),
                (all | RegMask::bit(all.len() as u32), false),
            ] {
                let wanted = Selection { mask, words };
                check(&(kind, dump, wanted), ask(kernel, dump, kind, wanted), is_valid)?;
            }
        }
    }
    let Some(all) = widest(kernel) else { return Ok(refusal.into()) };
    let both = pmu::page_faults().vectors(field::REGS_USER, &all).vectors(field::REGS_INTR, &all);
    check(&"both dumps", both, true)?;
    let mut deep = both.fields(field::CALLCHAIN);
    deep.max_stack = 8000;
    check(&"a call chain that fills a record", deep, false)?;
    if *kernel.numbering == x86::X86_64 {
        check(&"the old bits of xmm0", both.regs_intr(x86::Reg::Xmm0.mask()), false)?;
    }
    Ok("those that the CPU has".into())
}
