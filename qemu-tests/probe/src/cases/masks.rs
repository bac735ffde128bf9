//! Which masks `perf_event_open` accepts.

use std::io;

use perf_regs_uapi::RegMask;

use super::{Case, Context, Observed};
use crate::kernel::Answer;
use crate::outcome::{Result, ensure, errno_name};
use crate::perf::pmu::Pmu;
use crate::perf::{Attr, Target};

pub const CASES: &[Case] = &[
    Case::once("mask_bits_software", |cx| every_bit(cx, Pmu::Software)).every_reader(),
    Case::once("mask_bits_tracepoint", |cx| every_bit(cx, Pmu::Tracepoint)),
    Case::once("mask_bits_breakpoint", |cx| every_bit(cx, Pmu::Breakpoint)),
    Case::once("mask_bits_hardware", |cx| every_bit(cx, Pmu::Hardware)),
    Case::once("mask_empty", empty),
    Case::once("mask_one_bad_bit", one_bad_bit),
];

type Ask = fn(Attr, RegMask) -> Attr;
pub const DUMPS: [(&str, Ask); 2] =
    [("REGS_USER", Attr::regs_user), ("REGS_INTR", Attr::regs_intr)];

fn answer(attr: &Attr) -> Answer {
    Target::PROBE.try_open(attr, None).map(drop).map_err(|error| error.raw_os_error().unwrap_or(0))
}

fn describe(answer: Answer) -> String {
    answer
        .map_or_else(|errno| errno_name(&io::Error::from_raw_os_error(errno)), |()| "served".into())
}

/// The bits that an event accepts in one of its dumps.
pub fn accepted(attr: &Attr, ask: Ask) -> RegMask {
    (0..64).filter(|&bit| answer(&ask(*attr, RegMask::bit(bit))).is_ok()).collect()
}

/// Keeps an event of the PMU open. The first and the last one make the kernel patch its own code.
pub fn keep_warm(attr: &Attr) -> Result<impl Sized + use<>> {
    Target::PROBE.open(attr, None)
}

pub fn check_answer(cx: &Context, attr: &Attr, mask: RegMask, expected: Answer) -> Result {
    for (name, ask) in DUMPS {
        let actual = answer(&ask(*attr, mask));
        ensure!(
            actual == expected,
            format_args!("{} for mask {mask}", describe(actual)),
            "{name} with mask {mask} ({}): expected {}, actual {}",
            cx.kernel.numbering.names(mask),
            describe(expected),
            describe(actual)
        );
    }
    Ok(())
}

fn every_bit(cx: &mut Context, pmu: Pmu) -> Observed {
    let (attr, numbering) = (pmu.any_event()?, cx.kernel.numbering);
    let _warm = keep_warm(&attr)?;
    let extended = (cx.kernel.extended)(pmu);
    let mut answers = Vec::new();
    for bit in 0..64 {
        let expected = match (numbering.general.contains(bit), numbering.extended.contains(bit)) {
            (true, _) => Some(Ok(())),
            (_, true) => extended,
            _ => Some(Err(libc::EINVAL)),
        };
        if let Some(expected) = expected {
            check_answer(cx, &attr, RegMask::bit(bit), expected)?;
            answers.push(expected);
        }
    }
    answers.sort();
    let counts = answers.chunk_by(|a, b| a == b);
    let counts = counts.map(|same| format!("{} {}", same.len(), describe(same[0])));
    Ok(counts.collect::<Vec<_>>().join(", "))
}

fn empty(cx: &mut Context) -> Observed {
    check_answer(cx, &Pmu::Software.any_event()?, RegMask::EMPTY, Err(libc::EINVAL))?;
    Ok("EINVAL".into())
}

/// Good bits, in either half of the mask, do not hide a bad one.
fn one_bad_bit(cx: &mut Context) -> Observed {
    let (attr, numbering) = (Pmu::Software.any_event()?, cx.kernel.numbering);
    check_answer(cx, &attr, numbering.general, Ok(()))?;
    for bit in (!(numbering.general | numbering.extended)).iter() {
        check_answer(cx, &attr, numbering.general | RegMask::bit(bit), Err(libc::EINVAL))?;
    }
    Ok("EINVAL".into())
}
