//! Samples that x86's PEBS driver builds from two frames: the record's, and the interrupt's.

use perf_regs_uapi::sample::{field, misc};
use perf_regs_uapi::x86::{DATA_SEGMENTS, Reg};

use crate::case::{Case, Context, Observed};
use crate::cases::collect_few;
use crate::cases::skid::cleaned::all_fields;
use crate::cases::skid::subject::{Judge, Subject};
use crate::cases::skid::{DIFFERENCE, Source};
use crate::outcome::{Result, ensure};
use crate::perf::{Attr, Taken, flag};
use crate::workload::action;

pub const CASES: &[Case] = &[
    Case::once("skid_pebs_late_interrupt", late_interrupt).difference(DIFFERENCE),
    Case::once("skid_pebs_kernel_record", kernel_record).difference(DIFFERENCE),
    Case::once("skid_pebs_user_interrupt", user_interrupt).difference(DIFFERENCE),
];

/// Values of the test PMU's `config`: see `qemu-tests/kernel/skid_x86.c`.
const USER_RECORD: u64 = 1 << 2;
const KERNEL_RECORD: u64 = 2 << 2;
/// The last record of an interrupt, an earlier one, and one that a context switch drains.
const PATHS: [u64; 3] = [0, 1 << 4, 2 << 4];

/// The event on each path, with and without `REGS_INTR`, which brings the record's own registers.
fn variants(cx: &Context, source: &Source, record: u64) -> impl Iterator<Item = Attr> + use<> {
    let attr = all_fields(cx, source).with(flag::PRECISE).without(flag::EXCLUDE_CALLCHAIN_KERNEL);
    PATHS.into_iter().flat_map(move |path| {
        let mut attr = attr;
        attr.config |= record | path;
        [attr, attr.without_regs_intr()]
    })
}

/// The record is of the system call's instruction, and its interrupt comes inside the call.
fn late_interrupt(cx: &mut Context) -> Observed {
    let mut subject = Subject::new(cx, Source::in_call()?)?;
    for attr in variants(cx, &subject.source, USER_RECORD) {
        let mut sampler = subject.task.target().sample(&attr)?;
        subject.until_few(&mut sampler, 0, check_user_record)?;
    }
    Ok("the record's IP, and no kernel address".into())
}

fn check_user_record(judge: &Judge, taken: &Taken) -> Result<bool> {
    judge.check_no_address(taken)?;
    let call = judge.hello.syscall;
    let (ip, expected) = (taken.ip(), call.start);
    ensure!(ip == expected, "wrong IP", "IP: expected {expected:#x}, actual {ip:#x}");
    let exact = misc::USER | misc::EXACT_IP;
    ensure!(
        taken.misc == exact,
        "wrong misc",
        "misc: expected {exact:#x}, actual {:#x}",
        taken.misc
    );
    judge.check_chain(taken, call.end)?;

    let expect = judge.rows.in_call(call.end);
    if taken.regs_intr.is_none() {
        return expect.check_user(taken).map(|_| true);
    }
    // A record has no segments, and the driver keeps a mark of its own in the flags. The model
    // cannot know what cx and r11 were before SYSCALL.
    let unrecorded = DATA_SEGMENTS | Reg::Ss.mask() | Reg::Flags.mask() | Reg::Cx.mask();
    let number = judge.hello.nr_ioctl;
    let expect = expect.with(Reg::Ip.number(), call.start).with(Reg::Ax.number(), number);
    let expect = expect.ignoring(unrecorded | Reg::R11.mask());
    expect.check_user(taken)?;
    expect.check_dumps(taken).map(|_| true)
}

/// Both the record and its interrupt are the kernel's.
fn kernel_record(cx: &mut Context) -> Observed {
    let mut subject = Subject::new(cx, Source::in_call()?)?;
    for attr in variants(cx, &subject.source, KERNEL_RECORD) {
        let mut sampler = subject.task.target().sample(&attr)?;
        subject.until_few(&mut sampler, 0, Judge::check)?;
    }
    Ok(subject.judge.observed())
}

/// The record is the kernel's, but the task is back in user mode when the interrupt comes.
fn user_interrupt(cx: &mut Context) -> Observed {
    let Subject { mut task, judge, source } = Subject::new(cx, Source::timer()?)?;
    for attr in variants(cx, &source, KERNEL_RECORD) {
        let mut sampler = task.target().sample(&attr.fields(field::PHYS_ADDR))?;
        collect_few(&mut task, &mut sampler, action::SPIN, |taken| {
            judge.check(taken)?;
            ensure!(judge.skidded(taken), "wrong IP", "IP {:#x} is not the record's", taken.ip());
            match taken.user(Reg::Ip.number()).filter(|&pc| judge.hello.spin.contains(pc)) {
                Some(pc) => judge.rows.at(pc).check_user(taken).map(|_| true),
                None => Ok(false),
            }
        })?;
    }
    Ok(judge.observed())
}
