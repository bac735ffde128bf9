use perf_regs_uapi::s390::{self, FLOATING_POINT, Reg};
use perf_regs_uapi::sample::field;
use perf_regs_uapi::{Abi, Dump, RegMask};

use super::Port;
use crate::case::{Case, Context, Observed};
use crate::cases::{collect, contexts, values};
use crate::kernel::{Convention, Kernel, Source, UserAbi};
use crate::outcome::{Result, ensure};
use crate::perf::pmu;
use crate::workload::{Expect, Plant, Rows, action};

pub const S390X: Port = Port {
    kernel: Kernel {
        machines: &["s390x"],
        numbering: &s390::S390X,
        abis: &[UserAbi::new(&s390::S390X_ABI, RegMask::range(0, Reg::R14.number()), CALL)],
        private: RegMask::EMPTY,
        extended: |_| None,
        addresses: &[],
        thread_word: Abi::BITS_64,
        forgets_vdso: false,
        switches_blind: true,
        bpf_pc: 2,
    },
    cases: &[&[
        Case::once("fprs_in_user_mode", in_user_mode).difference(STALE),
        Case::once("fprs_one_by_one", one_by_one).difference(STALE),
        Case::once("fprs_in_call", in_call),
    ]],
};
const STALE: &str = "s390-fprs";

const CALL: Convention = Convention {
    number: Reg::R1.number(),
    arguments: [Reg::R2.number(), Reg::R3.number(), Reg::R4.number()],
    result: Reg::R2.number(),
    changes: &[(Reg::R2.number(), Source::Value(-libc::ENOSYS as u64))],
    unsaved: RegMask::EMPTY,
    callee_saved: RegMask::EMPTY,
};

/// The workload plants each floating-point register like the general register of its number.
fn check_fprs(expect: Expect, rows: &Rows, row: usize, name: &str, dump: &Dump) -> Result {
    let planted = |number| rows.value(row, number - Reg::Fp0.number());
    let expect = FLOATING_POINT.iter().fold(expect, |it, number| it.with(number, planted(number)));
    let checked = expect.row(row).check(name, dump);
    checked.map(drop).map_err(|stop| stop.observing("f0-f15 are stale"))
}

fn in_user_mode(cx: &mut Context) -> Observed {
    let mut task = cx.workload.spawn()?;
    let (rows, hello) = (task.plant(Plant::default())?, task.hello);
    let mut sampler = task.target().sample(&pmu::cpu_clock().fields(field::IP).dumps(cx.mask()))?;
    collect(&mut task, &mut sampler, action::SPIN, |taken| {
        let Some(row) = values::check_spinning(taken, &hello, &rows)? else { return Ok(None) };
        for (name, dump) in taken.dumps() {
            check_fprs(rows.at(taken.ip()), &rows, row, name, &dump)?;
        }
        Ok(Some(row))
    })?;
    Ok("the task's values at that moment".into())
}

fn one_by_one(cx: &mut Context) -> Observed {
    let (mut task, rows) = values::faulting(cx)?;
    let hello = task.hello;
    for number in FLOATING_POINT.iter() {
        let attr = pmu::page_faults().fields(field::IP | field::ADDR);
        let mut sampler = task.target().sample(&attr.regs_intr(RegMask::bit(number)))?;
        collect(&mut task, &mut sampler, values::FAULT, |taken| {
            let Some(expect) = values::at_fault(taken, &hello, &rows)? else { return Ok(None) };
            let Some((name, dump)) = taken.dumps().next() else { return Ok(None) };
            let row = expect.row_of(&dump);
            check_fprs(expect, &rows, row, name, &dump).map(|()| Some(row))
        })?;
    }
    Ok("the task's values at that moment".into())
}

/// The task's frame has them, and the kernel's does not.
fn in_call(cx: &mut Context) -> Observed {
    let (mut task, rows) = contexts::reading_zeros(cx)?;
    let hello = task.hello;
    let attr = pmu::page_faults().in_kernel().fields(field::ADDR);
    let mut sampler = task.target().sample(&attr.regs_user(cx.mask()).regs_intr(FLOATING_POINT))?;
    collect(&mut task, &mut sampler, action::DISCARD | action::SYSCALL, |taken| {
        let (Some(user), Some(kernel)) = (taken.regs_user, taken.regs_intr) else {
            return Ok(None);
        };
        if taken.addr != Some(hello.scratch) {
            return Ok(None);
        }
        let shown = kernel.iter().find(|&(_, value)| value != 0);
        ensure!(shown.is_none(), "wrong register values", "the kernel's frame has {shown:x?}");
        let expect = rows.in_call(hello.syscall.end);
        let row = expect.row_of(&user);
        check_fprs(expect, &rows, row, "REGS_USER", &user).map(|()| Some(row))
    })?;
    Ok("the task's values, and 0 for the kernel".into())
}
