//! Dumps that a page boundary or the end of the ring cuts in two.

use std::collections::BTreeSet;

use perf_regs_uapi::sample::field;

use super::{Case, Context, Observed, values};
use crate::outcome::{Result, ensure};
use crate::perf::{Attr, flag, pmu};
use crate::sys;
use crate::workload::ROWS;

pub const CASES: &[Case] = &[
    Case::once("ring_wrap", |cx| every_cut(cx, pmu::page_faults(), 1)).every_reader(),
    Case::once("ring_page_boundary", |cx| every_cut(cx, pmu::page_faults(), 8)),
    Case::once("ring_backward", |cx| every_cut(cx, backward(), 2)),
    Case::each_abi("ring_overwritten", overwritten),
    Case::once("ring_full", full),
];

fn backward() -> Attr {
    pmu::page_faults().with(flag::WRITE_BACKWARD)
}

/// Both dumps in a record of an odd number of words, so that records start at every word of a page.
/// Also returns that number.
fn odd_record(cx: &Context, attr: Attr) -> (Attr, usize) {
    // The header, IP and ADDR, then each dump with its ABI word.
    (attr.fields(field::ADDR).dumps(cx.mask()), 3 + 2 * (1 + cx.mask().len()))
}

/// Samples until a boundary has fallen between every two words of a record.
fn every_cut(cx: &Context, attr: Attr, pages: usize) -> Observed {
    let (mut task, rows) = values::faulting(cx)?;
    let (hello, page, (attr, words)) = (task.hello, sys::page_size(), odd_record(cx, attr));
    let mut sampler = task.target().open(&attr, None)?.map(pages * page)?.enabled()?;
    // Room is left for a stray fault: the LOST record of a full ring would shift all later cuts.
    let rounds = pages * page / (8 * words) - 1;
    let mut cuts = BTreeSet::new();
    // One pass takes a record for each word of a page. A stray fault can spoil a cut in it.
    for _ in 0..(4 * page / 8).div_ceil(rounds) {
        task.run(values::FAULT, rounds)?;
        sampler.drain(|taken| {
            if let Some(expect) = values::at_fault(taken, &hello, &rows)? {
                expect.check_dumps(taken)?;
                cuts.extend(Some((page - taken.offset % page) / 8).filter(|&cut| cut < words));
            }
            Ok(())
        })?;
        if cuts.len() == words - 1 {
            break;
        }
    }
    ensure!(cuts.len() == words - 1, "too few samples", "{words} words were cut only at {cuts:?}");
    Ok("whole, wherever it is cut".into())
}

/// Runs more rounds than the ring holds, ending with the last row, and one more after reading it.
/// Returns the rows of the samples, and how many LOST records there were.
fn overfill(cx: &Context, attr: Attr) -> Result<(Vec<usize>, usize)> {
    let (mut task, rows) = values::faulting(cx)?;
    let (hello, page, (attr, words)) = (task.hello, sys::page_size(), odd_record(cx, attr));
    let mut sampler = task.target().open(&attr, None)?.map(page)?.enabled()?;
    let mut seen = Vec::new();
    for rounds in [(page / 8 / words + 1).next_multiple_of(ROWS), 1] {
        task.run(values::FAULT, rounds)?;
        sampler.drain(|taken| match values::at_fault(taken, &hello, &rows)? {
            Some(expect) => expect.check_dumps(taken).map(|row| seen.push(row)),
            None => Ok(()),
        })?;
    }
    seen.dedup();
    Ok((seen, sampler.overflows))
}

/// A backward ring keeps the newest records, and gives them newest first.
fn overwritten(cx: &mut Context) -> Observed {
    let (seen, _) = overfill(cx, backward())?;
    let newest = [ROWS - 1, ROWS - 2, ROWS - 3];
    ensure!(
        seen.starts_with(&newest),
        "wrong records",
        "expected rows {newest:?}, actual {seen:?}"
    );
    Ok("the newest records, whole".into())
}

/// A forward ring keeps the oldest, and the record that did not fit leaves them alone.
fn full(cx: &mut Context) -> Observed {
    let (seen, overflows) = overfill(cx, pmu::page_faults())?;
    ensure!(seen.starts_with(&[0, 1]), "wrong records", "expected rows 0, 1, actual {seen:?}");
    ensure!(overflows == 1, "no loss reported", "expected 1 LOST record, actual {overflows}");
    Ok("the oldest records, whole, then LOST".into())
}
