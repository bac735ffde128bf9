//! Samples from each way into the kernel.

use std::fs::File;

use perf_regs_uapi::sample::field;
use perf_regs_uapi::{Abi, RegMask};

use super::{Case, Context, Observed, PLANTED, collect, values};
use crate::kernel::Kernel;
use crate::outcome::{Attempt, Result, Stop, ensure};
use crate::perf::{Attr, Taken, pmu};
use crate::workload::{Plant, Rows, Task, action};

pub const CASES: &[Case] = &[
    Case::each_abi("page_fault", page_fault),
    Case::each_abi("syscall", |cx| saved_part(cx, pmu::context_switches())),
    Case::each_abi("tracepoint", |cx| saved_part(cx, pmu::tracepoint("sched/sched_switch")?)),
    Case::each_abi("fault_in_syscall", fault_in_syscall),
    Case::each_abi("signal_handler", signal_handler),
    Case::each_abi("breakpoint", breakpoint),
];

fn page_fault(cx: &mut Context) -> Observed {
    let (mut task, rows) = values::faulting(cx)?;
    values::check_faults(&mut task, &rows, &pmu::page_faults().dumps(cx.mask()), |expect| expect)?;
    Ok(format!("{PLANTED}, and ADDR"))
}

/// Checks all but `ignored`, in samples that `attr` takes as a task goes to sleep in a system call.
pub fn check_sleeping(cx: &Context, attr: Attr, ignored: RegMask) -> Result {
    let mut task = cx.workload.spawn()?;
    let (hello, abi) = (task.hello, task.abi);
    let rows = task.plant(Plant::call(hello.nr_nanosleep, &[hello.nap, 0]))?;
    let expect = rows.in_call(hello.syscall.end).ignoring(ignored);
    let mut sampler = task.target().sample(&attr.regs_user(cx.mask()))?;
    collect(&mut task, &mut sampler, action::SYSCALL, |taken| {
        // A task can also be preempted at the same pc, once the call has returned 0.
        let asleep = taken.user(abi.numbering.pc) == Some(hello.syscall.end)
            && taken.user(abi.call.result) != Some(0);
        asleep.then(|| expect.check_user(taken)).transpose()
    })
}

fn saved_part(cx: &Context, attr: Attr) -> Observed {
    check_sleeping(cx, attr, cx.workload.abi.call.unsaved)?;
    Ok("what the entry code saves is true".into())
}

/// A task whose system call has the kernel write to the scratch page.
pub fn reading_zeros(cx: &Context) -> Result<(Task, Rows)> {
    let mut task = cx.workload.spawn_with(File::open("/dev/zero").attempt("open /dev/zero")?)?;
    let rows = task.plant(Plant::call(task.hello.nr_read, &[Task::FILE, task.hello.scratch, 4]))?;
    Ok((task, rows))
}

/// Checks that `REGS_INTR` is the kernel's own frame at `IP`, under the ABI word `word`.
pub fn check_kernel_frame(kernel: &Kernel, taken: &Taken, word: Abi) -> Result {
    let missing = || Stop::fail("no REGS_INTR", "the event did not ask for REGS_INTR");
    let (dump, ip) = (taken.regs_intr.ok_or_else(missing)?, taken.ip());
    let (expected, actual) = (word.word(), dump.abi().word());
    ensure!(
        dump.abi().width() == word,
        "wrong ABI word",
        "REGS_INTR in the kernel: ABI word: expected {expected}, actual {actual}"
    );
    let [pc, sp] = [kernel.numbering.pc, kernel.numbering.sp].map(|n| dump.get(n).unwrap_or(0));
    ensure!(
        !taken.in_user_mode() && kernel.may_own(ip) && pc == kernel.abis[0].width.extend(ip),
        "not the kernel's frame",
        "REGS_INTR in the kernel: pc: expected {ip:#x} (IP, misc {:#x}), actual {pc:#x}",
        taken.misc
    );
    ensure!(
        kernel.may_own(sp),
        "not the kernel's frame",
        "REGS_INTR in the kernel: sp: expected a kernel address, actual {sp:#x}"
    );
    Ok(())
}

/// The two dumps are of different frames here, and both have the task's ABI word.
fn fault_in_syscall(cx: &mut Context) -> Observed {
    let (mut task, rows) = reading_zeros(cx)?;
    let (hello, abi) = (task.hello, task.abi);
    let expect = rows.in_call(hello.syscall.end).ignoring(abi.call.unsaved);
    let attr = pmu::page_faults().in_kernel().fields(field::ADDR).dumps(cx.mask());
    let mut sampler = task.target().sample(&attr)?;
    collect(&mut task, &mut sampler, action::DISCARD | action::SYSCALL, |taken| {
        if taken.addr != Some(hello.scratch) {
            return Ok(None);
        }
        check_kernel_frame(cx.kernel, taken, abi.width.word())?;
        expect.check_user(taken).map(Some)
    })?;
    Ok("the task's frame, and the kernel's".into())
}

fn signal_handler(cx: &mut Context) -> Observed {
    values::check_spin(cx, pmu::cpu_clock().dumps(cx.mask()), action::SIGNAL)
}

fn breakpoint(cx: &mut Context) -> Observed {
    let mut task = cx.workload.spawn()?;
    let hello = task.hello;
    let attr = pmu::write_breakpoint(hello.scratch)?.dumps(cx.mask());
    let rows = task.plant(Plant::store(hello.scratch))?;
    let mut sampler = task.target().sample(&attr)?;
    collect(&mut task, &mut sampler, action::STORE, |taken| {
        let ip = taken.ip();
        ensure!(hello.store.contains(ip), "wrong IP", "IP {ip:#x} is not at the store");
        rows.at(ip).check_dumps(taken).map(Some)
    })?;
    Ok(PLANTED.into())
}
