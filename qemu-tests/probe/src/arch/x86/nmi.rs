//! x86's counters interrupt with an NMI, which can come while the entry code is at work.

use std::fs::File;

use perf_regs_uapi::RegMask;
use perf_regs_uapi::x86::Reg;

use crate::case::{Case, Context, Observed};
use crate::cases::Budget;
use crate::cases::skid::{self, Source};
use crate::outcome::{Attempt, Result, Stop, ensure};
use crate::perf::Taken;
use crate::sys::{self, Pinned};
use crate::workload::{Command, Plant, ROWS, Rows, action};

pub const CASES: &[Case] = &[
    Case::each_abi("nmi_in_entry", in_entry).difference("nmi-entry"),
    Case::each_abi("skid_nmi", |cx| skid::in_nmi(cx, untrusted(cx))).difference(skid::DIFFERENCE),
];

/// The registers that an NMI in a 64-bit kernel reports as all ones.
pub fn untrusted(cx: &Context) -> RegMask {
    let upper = RegMask::range(Reg::R12.number(), Reg::R15.number());
    if (cx.mask() & upper).is_empty() { RegMask::EMPTY } else { upper | Reg::Bx.mask() }
}

/// The probe sends NMIs from one CPU while the task makes system calls on another.
fn in_entry(cx: &mut Context) -> Observed {
    const WANTED: usize = 20;
    let attr = Source::in_call()?.attr.in_kernel().dumps(cx.mask());
    let [here, there, ..] = sys::allowed_cpus().attempt("list the CPUs")?[..] else {
        return Err(Stop::skip("this needs two CPUs"));
    };
    let device = File::open("/dev/skid_pmu").attempt("open /dev/skid_pmu")?;
    let pinned = Pinned::on(there).attempt("move to another CPU")?;
    let mut task = cx.workload.spawn()?;
    drop(pinned);
    let _pinned = Pinned::on(here).attempt("move to another CPU")?;
    let rows = task.plant(Plant::call(task.hello.nr_getppid, &[]))?;
    let mut sampler = task.target().sample(&attr)?;

    // The task is killed long before these rounds are over.
    task.send(Command::Run { actions: action::SYSCALL, rounds: i32::MAX as usize })?;
    let (mut budget, mut withheld, mut given) = (Budget::new(), 0, 0);
    while withheld.min(given) < WANTED {
        sys::send_nmi(&device, there).attempt("send an NMI")?;
        let samples = sampler.drain(|taken| {
            match check(taken, &rows)? {
                Some(Frame::Withheld) => withheld += 1,
                Some(Frame::Given) => given += 1,
                None => {}
            }
            Ok(())
        })?;
        budget.spend(samples, withheld.min(given), WANTED)?;
    }
    Ok("ABI 0 until the frame is whole".into())
}

enum Frame {
    Withheld,
    Given,
}

/// For some way into the kernel and out of it, bp still has the task's value. That tells which
/// system call this is, so the user frame must be that call's, and not the one before.
fn check(taken: &Taken, rows: &Rows) -> Result<Option<Frame>> {
    let (Some(user), Some(kernel)) = (taken.regs_user, taken.regs_intr) else { return Ok(None) };
    if taken.in_user_mode() {
        return Ok(None);
    }
    if user.abi().is_none() {
        return Ok(Some(Frame::Withheld));
    }
    let bp = Reg::Bp.number();
    if let Some(row) = (0..ROWS).find(|&row| kernel.get(bp) == Some(rows.value(row, bp))) {
        let (expected, actual) = (rows.value(row, bp), user.get(bp).unwrap_or(0));
        ensure!(
            actual == expected,
            "an earlier entry's frame",
            "NMI at {:#x}: REGS_USER: bp: expected {expected:#x}, actual {actual:#x}",
            taken.ip()
        );
    }
    Ok(Some(Frame::Given))
}
