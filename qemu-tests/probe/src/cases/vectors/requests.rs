//! What an event may ask for.

use perf_regs_uapi::sample::field;
use perf_regs_uapi::vector::{Kind, MAX_WORDS, Selection};
use perf_regs_uapi::{RegMask, x86};

use super::served::{answer, ask, has_abi, numbers, widest};
use super::{Context, Observed};
use crate::kernel::{Length, VectorSet};
use crate::outcome::{Result, ensure};
use crate::perf::{Attr, pmu};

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
