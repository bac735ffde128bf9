use std::hint::black_box;

use perf_regs_uapi::powerpc::{self, Reg};
use perf_regs_uapi::sample::{context, field};
use perf_regs_uapi::{Abi, RegMask};

use super::Port;
use crate::case::{Case, Context, Observed};
use crate::cases::skid::subject::{Judge, Subject};
use crate::cases::skid::{DIFFERENCE, Source as Skid};
use crate::cases::{collect_few, masks};
use crate::kernel::{Convention, Kernel, Source, UserAbi};
use crate::outcome::{Result, Stop, ensure};
use crate::perf::{Attr, Taken, Target, flag, pmu};
use crate::workload::{Plant, action};

pub const PPC64LE: Port = Port {
    kernel: Kernel {
        machines: &["ppc64le"],
        numbering: &powerpc::PPC64,
        abis: &[UserAbi { loadable, ..UserAbi::new(&powerpc::ELFV2_ABI, PLANTED, CALL) }],
        private: RegMask::EMPTY,
        // The answer depends on the CPU.
        extended: |_| None,
        addresses: &[0xc000_0000_0000_0000..=0xc00f_ffff_ffff_ffff],
        thread_word: Abi::BITS_64,
        forgets_vdso: true,
        switches_blind: false,
        bpf_pc: 32,
    },
    cases: &[&[
        Case::once("extended_follow_the_cpu", extended_follow_the_cpu),
        Case::once("orig_r3_in_call", orig_r3_in_call),
        Case::once("orig_r3_in_fault", orig_r3_in_fault).difference("ppc-orig-r3"),
        Case::once("skid_siar_late_interrupt", siar_late_interrupt).difference(DIFFERENCE),
        Case::once("skid_siar_kernel_record", siar_kernel_record).difference(DIFFERENCE),
    ]],
};

const PLANTED: RegMask = RegMask::range(0, Reg::R31.number())
    .without(Reg::R1.mask())
    .union(RegMask::range(Reg::Ctr.number(), Reg::Ccr.number()));

const CALL: Convention = Convention {
    number: Reg::R0.number(),
    arguments: [Reg::R3.number(), Reg::R4.number(), Reg::R5.number()],
    result: Reg::R3.number(),
    changes: &[
        (Reg::R9.number(), Source::Value(0)),
        (Reg::R10.number(), Source::Value(0)),
        (Reg::R11.number(), Source::Value(0)),
        (Reg::R12.number(), Source::Value(0)),
        (Reg::Ctr.number(), Source::Value(0)),
        (Reg::Xer.number(), Source::Value(0)),
    ],
    unsaved: RegMask::EMPTY,
    callee_saved: RegMask::EMPTY,
};

fn loadable(number: u32, _row: usize, pattern: u64) -> u64 {
    match Reg::from_number(number) {
        // Three flags and a byte count.
        Some(Reg::Xer) => pattern & 0xe000_007f,
        // A system call clears the summary overflow bit, in which it reports failure.
        Some(Reg::Ccr) => pattern & 0xefff_ffff,
        _ => pattern,
    }
}

/// Only the PMU serves them, and only those that the CPU has.
fn extended_follow_the_cpu(cx: &mut Context) -> Observed {
    let all = powerpc::PPC64.extended;
    let cpus = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let generation = cpus.split_once(": POWER").and_then(|(_, rest)| {
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok()
    });
    let served = match generation.ok_or(Stop::skip("this is no POWER CPU"))? {
        ..9 => RegMask::EMPTY,
        9 => all.without(Reg::Mmcr3.mask() | Reg::Sier2.mask() | Reg::Sier3.mask()),
        10.. => all,
    };
    let events = [(pmu::counted_cycles()?, Ok(())), (pmu::cpu_clock(), Err(libc::EOPNOTSUPP))];
    for (attr, answer) in events {
        let _warm = masks::keep_warm(&attr)?;
        for number in all.iter() {
            let answer = if served.contains(number) { answer } else { Err(libc::EINVAL) };
            masks::check_answer(cx, &attr, RegMask::bit(number), answer)?;
        }
    }
    Ok(format!("{} on hardware events, none on others", served.len()))
}

/// A system call's first argument stays, even if it looks like a kernel address.
fn orig_r3_in_call(cx: &mut Context) -> Observed {
    const ARGUMENT: u64 = 0xc000_0000_0000_1234;
    let mut task = cx.workload.spawn()?;
    let pc = task.hello.syscall.end;
    task.plant(Plant::call(task.hello.nr_getppid, &[ARGUMENT]))?;
    let attr = pmu::tracepoint("raw_syscalls/sys_enter")?.regs_user(cx.mask());
    let mut sampler = task.target().sample(&attr)?;
    collect_few(&mut task, &mut sampler, action::SYSCALL, |taken| {
        let is_planted = taken.user(Reg::Nip.number()) == Some(pc);
        let actual = taken.user(Reg::OrigR3.number()).unwrap_or(0);
        ensure!(
            actual == ARGUMENT || !is_planted,
            "wrong register values",
            "orig_r3: expected {ARGUMENT:#x}, actual {actual:#x}"
        );
        Ok(is_planted)
    })?;
    Ok("the call's first argument".into())
}

/// Between two faults in a row, the last branch is the kernel's return from the first.
fn orig_r3_in_fault(cx: &mut Context) -> Observed {
    /// Larger than a huge page, so that each store faults.
    const APART: usize = 32 << 20;
    let attr = pmu::page_faults().fields(field::ADDR).dumps(Reg::OrigR3.mask());
    let mut memory = vec![0u8; 4 * APART];
    let stores = memory.as_ptr().addr() as u64 + 1..memory.as_ptr_range().end.addr() as u64;
    let mut sampler = Target::PROBE.sample(&attr)?;
    if let Some(pages) = black_box(&mut memory).first_chunk_mut::<{ 4 * APART }>() {
        (pages[APART], pages[2 * APART], pages[3 * APART]) = (1, 1, 1);
        black_box(pages);
    }
    let mut faults = 0;
    sampler.drain(|taken| {
        faults += usize::from(taken.addr.is_some_and(|address| stores.contains(&address)));
        for (name, dump) in taken.dumps() {
            let value = dump.get(Reg::OrigR3.number()).unwrap_or(0);
            ensure!(
                !cx.kernel.owns(value),
                "a kernel address in orig_r3",
                "{name}: orig_r3 of a page fault in user mode is {value:#x}"
            );
        }
        Ok(())
    })?;
    ensure!(faults >= 3, "too few samples", "{faults} samples of 3 faults");
    Ok("no kernel address".into())
}

/// Values of the test PMU's `config`: see `qemu-tests/kernel/skid_powerpc.c`.
const USER_RECORD: u64 = 1 << 2;
const KERNEL_RECORD: u64 = 2 << 2;

fn with_record(cx: &Context, source: &Skid, record: u64) -> Attr {
    let mut attr = source.attr.with(flag::EXCLUDE_CALLCHAIN_KERNEL).dumps(cx.mask());
    attr.config |= record;
    attr.fields(field::ADDR | field::CALLCHAIN)
}

/// siar and sdar are of the system call's instruction, and the interrupt comes inside the call.
fn siar_late_interrupt(cx: &mut Context) -> Observed {
    let mut subject = Subject::new(cx, Skid::in_call()?)?;
    let attr = with_record(cx, &subject.source, USER_RECORD).fields(field::IP);
    let mut sampler = subject.task.target().sample(&attr)?;
    subject.until_few(&mut sampler, 0, |judge, taken| {
        judge.check_no_address(taken)?;
        let pc = judge.hello.syscall.end;
        let expected = (pc - 4, taken.user(Reg::R1.number()), true);
        let actual = (taken.ip(), taken.addr, taken.in_user_mode());
        ensure!(
            actual == expected,
            "the record is lost",
            "IP, ADDR and user mode: expected {expected:#x?}, actual {actual:#x?}"
        );
        judge.check_chain(taken, pc)?;
        judge.rows.in_call(pc).check_user(taken).map(|_| true)
    })?;
    Ok("siar and sdar, and no kernel address".into())
}

/// siar is the kernel's, whichever mode the interrupt finds. The driver drops such a sample only
/// for an event with `IP`, but a call chain starts with the same value.
fn siar_kernel_record(cx: &mut Context) -> Observed {
    for (source, actions) in [(Skid::in_call()?, action::SYSCALL), (Skid::timer()?, action::SPIN)] {
        let Subject { mut task, judge, source } = Subject::new(cx, source)?;
        let mut attr = with_record(cx, &source, KERNEL_RECORD);
        attr.sample_type &= !field::IP;
        let mut sampler = task.target().sample(&attr)?;
        collect_few(&mut task, &mut sampler, actions, |taken| check_without_ip(&judge, taken))?;
    }
    Ok("kept, with no kernel address".into())
}

fn check_without_ip(judge: &Judge, taken: &Taken) -> Result<bool> {
    judge.check_no_address(taken)?;
    ensure!(taken.in_user_mode(), "wrong misc", "misc is {:#x}", taken.misc);
    let mut chain = taken.callchain.iter().flat_map(|chain| chain.iter());
    let (first, pc) = (chain.find(|&word| word < context::MAX), taken.user(Reg::Nip.number()));
    ensure!(first == pc, "wrong call chain", "call chain: expected {pc:#x?}, actual {first:#x?}");
    Ok(pc.is_some())
}
