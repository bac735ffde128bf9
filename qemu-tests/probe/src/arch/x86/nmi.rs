//! x86's counters interrupt with an NMI, which can come while the entry code is at work.

use std::fs::File;

use perf_regs_uapi::RegMask;
use perf_regs_uapi::x86::Reg;

use crate::case::{Case, Context, Observed};
use crate::cases::skid::{self, Source};
use crate::cases::{Budget, vectors};
use crate::outcome::{Attempt, Result, Stop, ensure};
use crate::perf::Taken;
use crate::sys::{self, Pinned};
use crate::workload::{Command, Plant, ROWS, Rows, Task, action};

pub const CASES: &[Case] = &[
    Case::each_abi("nmi_in_entry", in_entry).difference("nmi-entry"),
    Case::each_abi("skid_nmi", |cx| skid::in_nmi(cx, untrusted(cx))).difference(skid::DIFFERENCE),
];

pub const CASES_64: &[Case] = &[vectors::case("vector_nmi", vectors_in_nmi)];

/// The registers that an NMI in a 64-bit kernel reports as all ones.
pub fn untrusted(cx: &Context) -> RegMask {
    let upper = RegMask::range(Reg::R12.number(), Reg::R15.number());
    if (cx.mask() & upper).is_empty() { RegMask::EMPTY } else { upper | Reg::Bx.mask() }
}

/// Sends NMIs from one CPU to a task on another.
struct Sender {
    device: File,
    there: u32,
    _here: Pinned,
}

impl Sender {
    fn spawn(cx: &Context) -> Result<(Task, Self)> {
        let [here, there, ..] = sys::allowed_cpus().attempt("list the CPUs")?[..] else {
            return Err(Stop::skip("this needs two CPUs"));
        };
        let device = File::open("/dev/skid_pmu").attempt("open /dev/skid_pmu")?;
        let pinned = Pinned::on(there).attempt("move to another CPU")?;
        let task = cx.workload.spawn()?;
        drop(pinned);
        Ok((task, Self { device, there, _here: Pinned::on(here).attempt("move to another CPU")? }))
    }

    fn send(&self) -> Result {
        sys::send_nmi(&self.device, self.there).attempt("send an NMI")
    }
}

fn vectors_in_nmi(cx: &mut Context) -> Observed {
    const WANTED: usize = 100;
    let (set, attr) = (vectors::widest_set(cx)?, Source::in_call()?.attr.in_kernel());
    let (mut task, sender) = Sender::spawn(cx)?;
    let planted = vectors::Planted::with_rows(cx.kernel, &mut task, set)?;
    let mut sampler = planted.sample(&task, attr)?;
    let (mut budget, mut found) = (Budget::new(), 0);
    while found < WANTED {
        task.send(Command::Run { actions: action::SPIN, rounds: 1000 })?;
        while !task.has_answered()? {
            sender.send()?;
            sampler.drain(|taken| planted.check(taken).map(|row| found += row.iter().count()))?;
        }
        task.reply()?;
        budget.spend(1, found, WANTED)?;
    }
    Ok(vectors::PLANTED.into())
}

/// The probe sends NMIs while the task makes system calls.
fn in_entry(cx: &mut Context) -> Observed {
    const WANTED: usize = 20;
    let attr = Source::in_call()?.attr.in_kernel().dumps(cx.mask());
    let (mut task, sender) = Sender::spawn(cx)?;
    let rows = task.plant(Plant::call(task.hello.nr_getppid, &[]))?;
    let mut sampler = task.target().sample(&attr)?;

    // The task is killed long before these rounds are over.
    task.send(Command::Run { actions: action::SYSCALL, rounds: i32::MAX as usize })?;
    let (mut budget, mut withheld, mut given) = (Budget::new(), 0, 0);
    while withheld.min(given) < WANTED {
        sender.send()?;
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
