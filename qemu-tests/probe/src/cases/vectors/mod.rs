//! Vector and predicate registers, on a kernel that has the ABI for them.

mod planted;
mod requests;
mod served;

use std::ffi::CString;
use std::fs::File;

use fastrand::Rng;
use perf_regs_uapi::sample::field;
use perf_regs_uapi::vector::Kind;

pub use self::planted::Planted;
use self::planted::{blocks, check_none, open};
pub use self::served::widest;
use super::skid::Source;
use super::values::FAULT;
use super::{Case, Context, Observed, collect, collect_few};
use crate::kernel::VectorSet;
use crate::outcome::{Attempt, Result, Stop, ensure};
use crate::perf::{Attr, HEADER, LONGEST, Sampler, pmu};
use crate::sys;
use crate::workload::{Command, Plant, ROWS, Task, action};

const DIFFERENCE: &str = "vectors";
pub const PLANTED: &str = super::PLANTED;

/// Every kernel gets this one.
pub const REQUESTS: &[Case] =
    &[Case::once("mask_vectors", requests::each_request).difference(DIFFERENCE)];

pub const CASES: &[Case] = &[
    case("vector_values", values),
    case("vector_alone", alone),
    case("vector_timer", |cx| spinning(cx, pmu::cpu_clock().in_kernel(), action::SPIN)),
    case("vector_hardware", |cx| spinning(cx, pmu::cycles()?, action::SPIN)),
    case("vector_breakpoint", breakpoint),
    Case::once("vector_uprobe", uprobe).difference(DIFFERENCE),
    case("vector_signal", |cx| spinning(cx, pmu::cpu_clock(), action::SIGNAL)),
    case("vector_migration", migration),
    case("vector_unused", unused),
    case("vector_kernel_use", kernel_use),
    case("vector_full_stack", full_stack),
];

pub const fn case(name: &'static str, check: fn(&mut Context) -> Observed) -> Case {
    Case::each_abi(name, check).difference(DIFFERENCE)
}

fn sets(cx: &Context) -> Result<Vec<VectorSet>> {
    match (cx.workload.abi.vectors)() {
        _ if !served::has_abi() => Err(Stop::skip("this kernel has no ABI for vector registers")),
        sets if sets.is_empty() => Err(Stop::skip("this CPU has no vector registers")),
        sets => Ok(sets),
    }
}

/// Those that this kernel serves.
pub fn served_sets(cx: &Context) -> Vec<VectorSet> {
    widest(cx.kernel).map(|_| (cx.workload.abi.vectors)()).unwrap_or_default()
}

pub fn widest_set(cx: &Context) -> Result<VectorSet> {
    sets(cx).map(|sets| sets[sets.len() - 1])
}

/// The last of each kind, which has the greatest length.
fn main_sets(cx: &Context) -> Result<Vec<VectorSet>> {
    let mut sets = sets(cx)?;
    sets.reverse();
    sets.dedup_by_key(|set| set.number);
    Ok(sets)
}

fn spawn(cx: &Context, set: VectorSet) -> Result<(Task, Planted)> {
    let mut task = cx.workload.spawn()?;
    Planted::with_rows(cx.kernel, &mut task, set).map(|planted| (task, planted))
}

fn check_faults(task: &mut Task, planted: &Planted, sampler: &mut Sampler) -> Result {
    collect(task, sampler, FAULT, |taken| planted.check(taken))
}

/// One task goes through every set and length. An event may want more of a register than the task
/// has, or less.
fn values(cx: &mut Context) -> Observed {
    let (sets, mut task, rng) = (sets(cx)?, cx.workload.spawn()?, &mut Rng::with_seed(1));
    for &set in &sets {
        let planted = Planted::with_rows(cx.kernel, &mut task, set)?;
        let [exact, widest] =
            [planted.exact(), planted.widest()].map(|it| planted.attr(pmu::page_faults(), &it));
        for attr in [exact, widest, planted.add_some(exact, rng), planted.add_some(exact, rng)] {
            let mut sampler = open(&task, &attr)?;
            check_faults(&mut task, &planted, &mut sampler)?;
        }
    }
    cx.note(format_args!("{} sets and lengths", sets.len()));
    Ok(PLANTED.into())
}

fn alone(cx: &mut Context) -> Observed {
    let (mut task, planted) = spawn(cx, widest_set(cx)?)?;
    let rows = task.plant(Plant::store_by_row(&task.hello))?;
    let attr = pmu::page_faults().fields(field::ADDR).vectors(field::REGS_USER, &planted.exact());
    let mut sampler = open(&task, &attr)?;
    collect(&mut task, &mut sampler, FAULT, |taken| {
        let row = taken.addr.and_then(|address| rows.stored_by(address));
        row.map(|row| planted.check_row(taken, row).map(|()| row)).transpose()
    })?;
    Ok(PLANTED.into())
}

/// The task compares its registers with the row after each round.
fn spinning(cx: &mut Context, attr: Attr, actions: u64) -> Observed {
    const WANTED: usize = 100;
    let rounds = if actions == action::SIGNAL { 3 } else { 200 };
    for set in main_sets(cx)? {
        let (mut task, planted) = spawn(cx, set)?;
        let mut sampler = planted.sample(&task, attr)?;
        let (mut budget, mut found) = (super::Budget::new(), 0);
        while found < WANTED {
            task.run(actions, rounds)?;
            let samples =
                sampler.drain(|it| planted.check(it).map(|row| found += row.iter().count()))?;
            budget.spend(samples, found, WANTED)?;
        }
    }
    Ok(format!("{PLANTED}, which stay"))
}

/// The sample may come after the store, so the order of the samples tells their rows.
fn breakpoint(cx: &mut Context) -> Observed {
    let (mut task, planted) = spawn(cx, widest_set(cx)?)?;
    task.plant(Plant::store(task.hello.scratch))?;
    let mut sampler = planted.sample(&task, pmu::write_breakpoint(task.hello.scratch)?)?;
    task.run(action::STORE, ROWS)?;
    let mut rows = 0..ROWS;
    let count = sampler.drain(|taken| planted.check_row(taken, rows.next().unwrap_or(0)))?;
    ensure!(count == ROWS, "samples are missing", "{count} samples of {ROWS} stores");
    Ok(PLANTED.into())
}

fn uprobe(cx: &mut Context) -> Observed {
    /// A workload is linked at a multiple of this, and its code has the same offsets in its file.
    const ALIGNMENT: u64 = 16 << 20;
    let (mut task, planted) = spawn(cx, widest_set(cx)?)?;
    let path = CString::new(cx.workload.path()?).unwrap_or_default();
    let mut attr = pmu::named("uprobe", 0, 1)?;
    attr.bp_addr = path.as_ptr().expose_provenance() as u64;
    attr.bp_len = task.hello.store.start % ALIGNMENT;
    let mut sampler = planted.sample(&task, attr)?;
    collect(&mut task, &mut sampler, action::STORE, |taken| planted.check(taken))?;
    Ok(PLANTED.into())
}

/// Two tasks take turns on one CPU, and then on the next.
fn migration(cx: &mut Context) -> Observed {
    const MOVES: usize = 4;
    let sets = main_sets(cx)?;
    let cpus = sys::allowed_cpus().attempt("list the CPUs")?;
    let mut both = Vec::new();
    for set in [sets[0], sets[sets.len() - 1]] {
        let (task, planted) = spawn(cx, set)?;
        both.push((planted.sample(&task, pmu::cpu_clock().in_kernel())?, task, planted, 0));
    }
    let mut budget = super::Budget::new();
    for (done, &cpu) in cpus.iter().cycle().enumerate() {
        for (_, task, ..) in &mut both {
            task.send(Command::Run { actions: action::SPIN, rounds: 300 })?;
            sys::move_task(task.pid(), cpu).attempt("move a task to another CPU")?;
        }
        for (sampler, task, planted, found) in &mut both {
            task.reply()?;
            sampler.drain(|taken| planted.check(taken).map(|row| *found += row.iter().count()))?;
        }
        let found = both.iter().map(|it| it.3).min().unwrap_or(0);
        if done >= MOVES && found >= ROWS {
            break;
        }
        budget.spend(1, found, ROWS)?;
    }
    Ok("each task's own values".into())
}

/// Another task has just filled the CPU's registers.
fn unused(cx: &mut Context) -> Observed {
    let _pinned = sys::Pinned::here().attempt("stay on one CPU")?;
    let (mut other, planted) = spawn(cx, widest_set(cx)?)?;
    let (mut task, _) = super::values::faulting(cx)?;
    let mut sampler = open(&task, &planted.attr(pmu::page_faults(), &planted.widest()))?;
    other.run(action::SPIN, 1)?;
    collect_few(&mut task, &mut sampler, FAULT, |taken| {
        for (name, request, block) in blocks(taken) {
            let lists =
                [Kind::Vector, Kind::Predicate].map(|kind| block.map(|it| it.iter(kind, &request)));
            let words = lists.into_iter().flatten().flatten().flat_map(|(_, words)| words.iter());
            let zeros = words.take_while(|&word| word == 0).count();
            let is_zero = zeros + perf_regs_uapi::vector::HEADER_WORDS == request.block_words();
            ensure!(is_zero, "wrong vector values", "{name}: only {zeros} words are 0");
        }
        Ok(true)
    })?;
    Ok("zeros".into())
}

/// In each fault the kernel fills the registers, and the test PMU overflows. That gives a sample of
/// the kernel, and one that skidded. The fault's last event comes after that.
fn kernel_use(cx: &mut Context) -> Observed {
    let (sets, in_use) = (main_sets(cx)?, Source::in_call()?.attr);
    for set in sets {
        let (mut task, planted) = spawn(cx, set)?;
        let device = File::open("/dev/vector_use").attempt("open /dev/vector_use")?;
        sys::use_vectors_in_faults(&device, task.pid()).attempt("have the kernel use vectors")?;
        let meanwhile = [in_use, in_use.in_kernel()].map(|attr| planted.sample(&task, attr));
        for request in [planted.exact(), planted.widest()] {
            let mut after = open(&task, &planted.attr(pmu::minor_faults(), &request))?;
            check_faults(&mut task, &planted, &mut after)?;
        }
        for sampler in meanwhile {
            let count = sampler?.drain(check_none)?;
            ensure!(count >= ROWS, "samples are missing", "{count} while the kernel had the unit");
        }
    }
    Ok("none, and then the planted values".into())
}

fn full_stack(cx: &mut Context) -> Observed {
    let (mut task, planted) = spawn(cx, widest_set(cx)?)?;
    let attr = planted.attr(pmu::page_faults().stack(LONGEST as u32), &planted.widest());
    let mut sampler = open(&task, &attr)?;
    collect_few(&mut task, &mut sampler, FAULT, |taken| {
        let (row, size) = (planted.check(taken)?, HEADER + taken.body.len());
        ensure!(
            row.is_none() || size == LONGEST,
            "wrong size",
            "expected {LONGEST}, actual {size}"
        );
        Ok(row.is_some())
    })?;
    Ok("the stack dump shrinks to fit".into())
}
