//! `STACK_USER`, and the dump that follows it in the record.

use perf_regs_uapi::sample::field;

use super::{Case, Context, Observed, collect, values};
use crate::outcome::ensure;
use crate::perf::pmu;
use crate::workload::{Plant, ROW_BYTES, action};

pub const CASES: &[Case] = &[
    Case::each_abi("stack_user", at_sp).every_reader(),
    Case::each_abi("stack_sp_zero", |cx| empty(cx, 0)).difference("empty-stack"),
    Case::each_abi("stack_sp_out_of_range", |cx| empty(cx, !0xf)).difference("empty-stack"),
];

fn at_sp(cx: &mut Context) -> Observed {
    let (mut task, rows) = values::faulting(cx)?;
    let hello = task.hello;
    let attr = pmu::page_faults().fields(field::ADDR).dumps(cx.mask()).stack(ROW_BYTES as u32);
    let mut sampler = task.target().sample(&attr)?;
    collect(&mut task, &mut sampler, values::FAULT, |taken| {
        let Some(expect) = values::at_fault(taken, &hello, &rows)? else { return Ok(None) };
        expect.check_user(taken)?;
        expect.check_dumps(taken).map(Some)
    })?;
    Ok("the bytes that sp points at".into())
}

fn empty(cx: &mut Context, sp: u64) -> Observed {
    let mut task = cx.workload.spawn()?;
    let (hello, abi) = (task.hello, task.abi);
    let rows = task.plant(Plant::store(hello.scratch).stray_sp(sp))?;
    let expect = rows.at(hello.stray.start).with(abi.numbering.sp, abi.width.extend(sp));
    let mut sampler = task.target().sample(&pmu::page_faults().dumps(cx.mask()).stack(64))?;
    collect(&mut task, &mut sampler, action::DISCARD | action::STRAY, |taken| {
        if taken.ip() != hello.stray.start {
            return Ok(None);
        }
        let size = taken.stack_user.map_or(0, |stack| stack.reserved);
        ensure!(size == 0, "a stack copy", "STACK_USER: size: expected 0, actual {size}");
        expect.clone().check_dumps(taken).map(Some)
    })?;
    Ok("size 0, and nothing more".into())
}
