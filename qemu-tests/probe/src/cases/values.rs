//! Every register's value in user mode, under many masks.

use perf_regs_uapi::RegMask;
use perf_regs_uapi::sample::field;

use super::{Case, Context, Observed, PLANTED, collect, collect_few};
use crate::outcome::{Result, ensure};
use crate::perf::{Attr, Taken, pmu};
use crate::workload::{Expect, Hello, Plant, Rows, Task, action};

pub const CASES: &[Case] = &[
    Case::each_abi("regs_user", |cx| spin(cx, pmu::cpu_clock().regs_user(cx.mask())))
        .every_reader(),
    Case::each_abi("regs_intr", |cx| spin(cx, pmu::cpu_clock().regs_intr(cx.mask())))
        .every_reader(),
    Case::each_abi("regs_hardware", |cx| spin(cx, pmu::cycles()?.dumps(cx.mask()))),
    Case::each_abi("single_registers", single_registers),
    Case::each_abi("sparse_masks", sparse_masks).every_reader(),
];

pub const FAULT: u64 = action::DISCARD | action::STORE;

/// Checks the dumps of a sample if it is from the spin loop, and returns its row then.
pub fn check_spinning(taken: &Taken, hello: &Hello, rows: &Rows) -> Result<Option<usize>> {
    hello.spin.contains(taken.ip()).then(|| rows.at(taken.ip()).check_dumps(taken)).transpose()
}

/// Samples a task whose `actions` lead to the spin loop.
pub fn check_spin(cx: &Context, attr: Attr, actions: u64) -> Observed {
    let mut task = cx.workload.spawn()?;
    let (rows, hello) = (task.plant(Plant::default())?, task.hello);
    let mut sampler = task.target().sample(&attr.fields(field::IP))?;
    collect(&mut task, &mut sampler, actions, |taken| check_spinning(taken, &hello, &rows))?;
    Ok(format!("{PLANTED}, ABI {}", task.abi.width.word().word()))
}

fn spin(cx: &Context, attr: Attr) -> Observed {
    check_spin(cx, attr, action::SPIN)
}

/// A task for rounds of [`FAULT`].
pub fn faulting(cx: &Context) -> Result<(Task, Rows)> {
    let mut task = cx.workload.spawn()?;
    let rows = task.plant(Plant::store_by_row(&task.hello))?;
    Ok((task, rows))
}

/// What to expect of a sample with `IP` and `ADDR`, if it is of a [`faulting`] task's store. The
/// address gives the row, so even a dump of one register has only one right value.
pub fn at_fault<'a>(taken: &Taken, hello: &Hello, rows: &'a Rows) -> Result<Option<Expect<'a>>> {
    if taken.ip() != hello.store.start {
        return Ok(None);
    }
    let address = taken.addr.unwrap_or(0);
    let row = rows.stored_by(address);
    ensure!(row.is_some(), "wrong ADDR", "ADDR {address:#x} is not one that the task stores to");
    Ok(row.map(|row| rows.at(taken.ip()).row(row)))
}

/// Checks the samples that `attr` takes of a [`faulting`] task, against what `adjust` expects.
pub fn check_faults(
    task: &mut Task,
    rows: &Rows,
    attr: &Attr,
    adjust: impl Fn(Expect) -> Expect,
) -> Result {
    let attr = attr.fields(field::IP | field::ADDR);
    let mut sampler = task.target().open(&attr, None)?.map(32 << 10)?.enabled()?;
    let hello = task.hello;
    collect_few(task, &mut sampler, FAULT, |taken| match at_fault(taken, &hello, rows)? {
        Some(expect) => adjust(expect).check_dumps(taken).map(|_| true),
        None => Ok(false),
    })
}

/// Checks one event for each pair of masks, all on the same faults.
fn check_masks(cx: &Context, masks: impl Iterator<Item = (RegMask, RegMask)>) -> Observed {
    const ROUNDS: usize = 4;
    let (mut task, rows) = faulting(cx)?;
    let hello = task.hello;
    let masks: Vec<_> = masks.filter(|(user, intr)| !user.is_empty() && !intr.is_empty()).collect();
    // A few at a time, within the memory that an unprivileged user may lock.
    for masks in masks.chunks(8) {
        let open = |&(user, intr)| {
            let attr = pmu::page_faults().fields(field::IP | field::ADDR);
            task.target().open(&attr.regs_user(user).regs_intr(intr), None)?.map(8192)?.enabled()
        };
        let mut samplers = masks.iter().map(open).collect::<Result<Vec<_>>>()?;
        task.run(FAULT, ROUNDS)?;
        for sampler in &mut samplers {
            let mut checked = 0;
            sampler.drain(|taken| match at_fault(taken, &hello, &rows)? {
                Some(expect) => expect.check_dumps(taken).map(|_| checked += 1),
                None => Ok(()),
            })?;
            ensure!(checked >= ROUNDS, "too few samples", "{checked} samples of {ROUNDS} faults");
        }
    }
    Ok(PLANTED.into())
}

fn single_registers(cx: &mut Context) -> Observed {
    let bits: Vec<_> = cx.mask().iter().map(RegMask::bit).collect();
    check_masks(cx, bits.iter().copied().zip(bits.iter().copied().rev()))
}

/// Each mask in one dump, and its complement in the other.
fn sparse_masks(cx: &mut Context) -> Observed {
    const REGULAR: [u64; 6] = [
        0x5555_5555_5555_5555,
        0xaaaa_aaaa_aaaa_aaaa,
        0x3333_3333_3333_3333,
        0x0f0f_0f0f_0f0f_0f0f,
        0x0000_ffff_0000_ffff,
        // The ends of both halves, which a 32-bit big-endian kernel could take in the wrong order.
        0x8000_0001_8000_0001,
    ];
    let scattered = (1..=10).map(|n: u64| n.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29));
    let masks = REGULAR.into_iter().chain(scattered).map(RegMask::from_bits);
    check_masks(cx, masks.map(|mask| (cx.mask() & mask, cx.mask().without(mask))))
}
