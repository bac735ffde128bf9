//! Stacks with unusual ends: where they are whole, and why they stop where they are not.

use perf_regs_unwind::Stop;

use crate::judge::{Judge, View};
use crate::machines::{RISCV64, X86_64};
use crate::task::Task;
use crate::{BARE, compile};

/// The names of the frames when the task has come to `symbol`, outermost first, and the stop.
fn stack_at(task: &mut Task, symbol: &str) -> (String, Option<Stop>) {
    assert!(task.emulator.run_to(task.symbols[symbol]), "{symbol} is not reached");
    task.registers = task.emulator.registers();
    Judge::new(symbol.into(), &[View::Debug]).names(task)
}

#[test]
#[ignore = "needs qemu-user and Boost.Context: make test runs it"]
fn x86_64_stacks_end_for_their_true_reasons() {
    let library = compile(&X86_64, "ends", "-DLIBRARY -O2 -shared -fPIC -Wl,--entry=entry_point");
    let options = format!(
        "-O2 -Wl,-z,now {} -l:libboost_context.so.1.74.0",
        library.join("program").display()
    );
    let mut task = Task::start(&X86_64, &compile(&X86_64, "ends", &options), &["program"]);

    let (names, stop) = stack_at(&mut task, "in_library");
    assert!(
        names.starts_with("_start;") && names.ends_with(";main;entry_point;in_library"),
        "{names}"
    );
    assert_eq!(stop, None);
    assert_eq!(
        stack_at(&mut task, "in_red_zone"),
        ("red_zone".into(), Some(Stop::BelowStackPointer))
    );
    let (names, stop) = stack_at(&mut task, "runtime.asyncPreempt");
    assert!(names.ends_with(";main;preempted;runtime.asyncPreempt") && stop.is_none(), "{names}");
    assert_eq!(stack_at(&mut task, "fiber"), ("make_fcontext;fiber".into(), None));
}

#[test]
#[ignore = "needs the cross compiler and qemu-user: make test-all runs it"]
fn extended_a_riscv_vector_frame_stops_for_want_of_the_vector_length() {
    let mut task =
        Task::start(&RISCV64, &compile(&RISCV64, "ends", &format!("-O2 {BARE}")), &["program"]);
    assert_eq!(
        stack_at(&mut task, "in_vector_frame"),
        ("vector_frame".into(), Some(Stop::NoVectorLength))
    );
}
