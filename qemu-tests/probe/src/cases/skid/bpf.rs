//! What a BPF program on the event is shown of a skidded sample.

use std::os::fd::OwnedFd;

use perf_regs_uapi::Endian;

use super::Source;
use super::cleaned::all_fields;
use super::subject::Subject;
use crate::case::{Context, Observed};
use crate::outcome::{Attempt, Result, Stop, ensure};
use crate::perf::{Target, flag};
use crate::sys::{self, Control, Pinned};
use crate::workload::action;

const ADD: u8 = 0x07;
const SKIP_UNLESS_EQUAL: u8 = 0x55;
const LOAD_32: u8 = 0x61;
const LOAD_64: u8 = 0x79;
const CALL: u8 = 0x85;
const EXIT: u8 = 0x95;
const MOVE: u8 = 0xb7;
const COPY: u8 = 0xbf;

fn instruction(code: u8, to: u8, from: u8, offset: i16, value: i32) -> [u8; 8] {
    let registers = if Endian::NATIVE == Endian::Big { to << 4 | from } else { from << 4 | to };
    let ([o0, o1], [v0, v1, v2, v3]) = (offset.to_ne_bytes(), value.to_ne_bytes());
    [code, registers, o0, o1, v0, v1, v2, v3]
}

/// Loads a program that runs `prologue`, and keeps the sample only if r2 then holds `value`.
fn keep_if(prologue: &[[u8; 8]], value: i32) -> Result<OwnedFd> {
    let test = [
        instruction(MOVE, 0, 0, 0, 0),
        instruction(SKIP_UNLESS_EQUAL, 2, 0, 1, value),
        instruction(MOVE, 0, 0, 0, 1),
        instruction(EXIT, 0, 0, 0, 0),
    ];
    match sys::load_bpf(&[prologue, &test].concat()) {
        Err(error) if error.raw_os_error() == Some(libc::ENOSYS) => {
            Err(Stop::skip("this kernel has no bpf()"))
        }
        loaded => loaded.attempt("load a BPF program"),
    }
}

pub fn frame(cx: &mut Context) -> Observed {
    const CALLS: usize = 8;
    let mut subject = Subject::new(cx, Source::in_call()?)?;
    let call = subject.judge.hello.syscall;
    let bytes = cx.kernel.abis[0].width.bytes() as i16;
    let load = if bytes == 8 { LOAD_64 } else { LOAD_32 };
    let load_pc = [instruction(load, 2, 1, cx.kernel.bpf_pc * bytes, 0)];
    // The second program shows that the first is what lets the samples through.
    for (pc, expected) in [(call.end, CALLS), (call.start, 0)] {
        let program = keep_if(&load_pc, pc as i32)?;
        let mut sampler = subject.task.target().sample(&all_fields(cx, &subject.source))?;
        sampler.event.control(Control::SetBpf(&program))?;
        subject.task.run(action::SYSCALL, CALLS)?;
        let actual = sampler.drain(|taken| subject.judge.check(taken).map(drop))?;
        ensure!(
            actual == expected,
            "BPF does not see the user frame",
            "of {CALLS} overflows, BPF saw pc {pc:#x} in {actual}, and must in {expected}"
        );
    }
    Ok("BPF sees the user frame".into())
}

/// A kernel thread's sample has a stand-in for its call chain. In many kernels `bpf_get_stack`
/// writes to the chain that it reads.
pub fn stack(cx: &mut Context) -> Observed {
    const GET_STACK: i32 = 67;
    const FRAME_POINTER: u8 = 10;
    let count_kernel_bytes = [
        instruction(COPY, 2, FRAME_POINTER, 0, 0),
        instruction(ADD, 2, 0, 0, -8),
        instruction(MOVE, 3, 0, 0, 8),
        instruction(MOVE, 4, 0, 0, 0),
        instruction(CALL, 0, 0, 0, GET_STACK),
        instruction(COPY, 2, 0, 0, 0),
    ];
    let pinned = Pinned::here().attempt("stay on one CPU")?;
    let Subject { mut task, judge, source } = Subject::new(cx, Source::in_thread()?)?;
    let program = keep_if(&count_kernel_bytes, 0)?;
    let attr = all_fields(cx, &source).without(flag::EXCLUDE_CALLCHAIN_KERNEL);
    let mut sampler = Target::cpu(pinned.cpu).sample(&attr)?;
    sampler.event.control(Control::SetBpf(&program))?;
    task.run(action::SYSCALL, 1)?;
    let samples = sampler.drain(|taken| judge.check_without_memory(taken))?;
    ensure!(samples == 1, "BPF gets the kernel's stack", "bpf_get_stack did not return 0");
    Ok("BPF gets an empty kernel stack".into())
}
