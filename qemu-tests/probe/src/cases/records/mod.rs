//! Whatever events are open together, each record is whole words with its own event's fields.

mod mix;

use perf_regs_uapi::RegMask;
use perf_regs_uapi::sample::field;

use super::{Case, Context, Observed, values};
use crate::outcome::{Result, Stop, ensure};
use crate::perf::{Attr, HEADER, LONGEST, Taken, flag, pmu};
use crate::sys;
use crate::workload::{Expect, Plant, ROW_BYTES, Rows, Task, action};

const DIFFERENCE: &str = "record-size";

pub const CASES: &[Case] = &[
    Case::each_abi("record_full_stack", full_stack).difference(DIFFERENCE),
    Case::each_abi("record_shared_fault", shared_fault).difference(DIFFERENCE),
    Case::each_abi("record_odd_sp", odd_sp).difference(DIFFERENCE),
    Case::each_abi("record_mix", mix::random_events).difference(DIFFERENCE),
];

/// A store that faults, with sp wherever the rows say.
pub const STRAY_FAULT: u64 = action::DISCARD | action::STRAY;

/// The fields that follow the stack dump and need no privilege, apart from `REGS_INTR`.
pub const LATER_FIELDS: [u64; 6] = [
    field::WEIGHT,
    field::DATA_SRC,
    field::TRANSACTION,
    field::DATA_PAGE_SIZE,
    field::CODE_PAGE_SIZE,
    field::AUX,
];

/// The dump shrinks by as much as the other fields need, and by no more.
fn full_stack(cx: &mut Context) -> Observed {
    let (mut task, rows) = values::faulting(cx)?;
    let hello = task.hello;
    let plain = pmu::page_faults().fields(field::IP | field::ADDR).regs_user(cx.mask());
    let with_intr = plain.regs_intr(cx.mask());
    let with_all = LATER_FIELDS.into_iter().fold(with_intr, Attr::fields);
    for attr in [with_intr, with_all].into_iter().chain(LATER_FIELDS.map(|it| plain.fields(it))) {
        let event = task.target().open(&attr.stack(LONGEST as u32), None)?;
        let (mut sampler, mut checked) = (event.map(8 * LONGEST)?.enabled()?, 0);
        task.run(values::FAULT, 2)?;
        sampler.drain(|taken| {
            let Some(expect) = values::at_fault(taken, &hello, &rows)? else { return Ok(()) };
            let size = HEADER + taken.body.len();
            ensure!(size == LONGEST, "wrong size", "expected {LONGEST} bytes, actual {size}");
            expect.check_user(taken)?;
            expect.check_dumps(taken).map(|_| checked += 1)
        })?;
        ensure!(checked == 2, "malformed record", "{checked} whole samples of 2 faults");
    }
    Ok("the stack dump shrinks to fit".into())
}

/// The kernel hands all the events of one page fault the same `perf_sample_data`.
fn shared_fault(cx: &mut Context) -> Observed {
    const ROUNDS: usize = 4;
    let (mut task, rows) = values::faulting(cx)?;
    let hello = task.hello;
    let plain = pmu::page_faults().fields(field::IP | field::ADDR);
    let chained = plain.fields(field::CALLCHAIN).with(flag::EXCLUDE_CALLCHAIN_KERNEL);
    let attrs = [
        plain.regs_user(RegMask::bit(cx.kernel.numbering.pc)),
        chained.regs_user(cx.mask()).stack(ROW_BYTES as u32),
        plain.regs_intr(cx.mask()).stack(8),
        plain.fields(field::RAW).dumps(cx.mask()),
    ];
    let open = |attr| task.target().open(attr, None)?.map(32 << 10)?.enabled();
    let samplers = attrs.iter().map(open).collect::<Result<Vec<_>>>()?;
    task.run(values::FAULT, ROUNDS)?;
    for mut sampler in samplers {
        let mut checked = 0;
        sampler.drain(|taken| match values::at_fault(taken, &hello, &rows)? {
            Some(expect) => expect.check_dumps(taken).map(|_| checked += 1),
            None => Ok(()),
        })?;
        ensure!(checked == ROUNDS, "malformed record", "{checked} samples of {ROUNDS} faults");
    }
    Ok("each event's own fields".into())
}

/// The dump cannot go past the end of user memory, wherever that cuts it.
fn odd_sp(cx: &mut Context) -> Observed {
    const REQUEST: u64 = 1024;
    let mut task = cx.workload.spawn()?;
    let end = end_of_user_memory(&mut task)?;
    let attr = pmu::page_faults().dumps(cx.mask());
    for distance in [13, 1, 7, 9, 1001] {
        let size = at_stray_sp(&mut task, attr.stack(REQUEST as u32), end - distance, |taken| {
            Ok(taken.stack_user.unwrap_or_default().reserved as u64)
        })?;
        let expected = distance & !7;
        ensure!(size == expected, "wrong size", "STACK_USER: expected {expected}, actual {size}");
    }
    Ok("whole words".into())
}

/// What to expect of a sample of a [`STRAY_FAULT`].
pub fn stray<'a>(task: &Task, rows: &'a Rows, sp: u64) -> Expect<'a> {
    rows.at(task.hello.stray.start).with(task.abi.numbering.sp, task.abi.width.extend(sp))
}

/// Has `attr` sample one fault with `sp`, checks the sample's dumps, and lets `read` see it.
pub fn at_stray_sp<T>(
    task: &mut Task,
    attr: Attr,
    sp: u64,
    mut read: impl FnMut(&Taken) -> Result<T>,
) -> Result<T> {
    let rows = task.plant(Plant::store(task.hello.scratch).stray_sp(sp))?;
    // Any other page that a round touches is present after the first.
    task.run(STRAY_FAULT, 1)?;
    let attr = attr.fields(field::IP);
    let mut sampler = task.target().open(&attr, None)?.map(2 * attr.stack_bytes())?.enabled()?;
    task.run(STRAY_FAULT, 1)?;
    let mut found = None;
    sampler.drain(|taken| {
        if taken.ip() == task.hello.stray.start {
            if taken.dumps().next().is_some() {
                stray(task, &rows, sp).check_dumps(taken)?;
            }
            found = Some(read(taken)?);
        }
        Ok(())
    })?;
    found.ok_or_else(|| Stop::fail("samples are missing", format!("no sample with sp {sp:#x}")))
}

/// The task's `TASK_SIZE`, which no interface tells: the lowest sp that gets an empty stack dump.
pub fn end_of_user_memory(task: &mut Task) -> Result<u64> {
    let page = sys::page_size() as u64;
    let (mut inside, mut outside) = (1, (u64::MAX >> (64 - 8 * task.abi.width.bytes())) / page + 1);
    while outside - inside > 1 {
        let middle = inside.midpoint(outside);
        let size = at_stray_sp(task, pmu::page_faults().stack(8), middle * page, |taken| {
            Ok(taken.stack_user.unwrap_or_default().reserved)
        })?;
        match size {
            0 => outside = middle,
            _ => inside = middle,
        }
    }
    Ok(outside * page)
}
