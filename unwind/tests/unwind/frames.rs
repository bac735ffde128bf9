//! Frames that do not come from the stack dump, and stacks that end early.

use std::fs;

use perf_regs_uapi::sample::{context, misc};
use perf_regs_uapi::x86::Reg;
use perf_regs_unwind::Stop;

use crate::builder::{Builder, LBR, PID, USER_ONLY, VDSO, words};
use crate::{Unwound, WHOLE, find, fixtures, options, returns};

const TEXT: u64 = 0xffff_ffff_9000_0000;

#[test]
fn skid_is_a_leaf_above_the_tasks_own_stack() {
    let mut b = Builder::new();
    b.sample(|s| (s.event, s.ip) = (USER_ONLY, VDSO)).sample(|s| (s.event, s.ip) = (USER_ONLY, 0));
    b.sample(|s| (s.event, s.ip, s.mode) = (USER_ONLY, TEXT, misc::KERNEL));
    assert_eq!(Unwound::of(&b.bytes()).stacks, vec![(format!("tiny;{WHOLE};[skid]"), None); 3]);
}

#[test]
fn kernel_frames_are_named_from_another_boots_kallsyms() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("proc")).unwrap();
    let kallsyms = "ffffffff81000000 T _text\nffffffff81000100 T entry\n\
                    ffffffff81000180 d data\nffffffff81000200 t driver\n";
    fs::write(root.path().join("proc/kallsyms"), kallsyms).unwrap();

    let mut b = Builder::new();
    b.kernel(TEXT).sample(|s| {
        (s.mode, s.ip) = (misc::KERNEL, TEXT + 0x210);
        s.callchain = vec![context::KERNEL, TEXT + 0x210, TEXT + 0x190];
    });
    b.sample(|s| {
        (s.mode, s.ip, s.pid, s.tid, s.registers) = (misc::KERNEL, TEXT + 0x110, 0, 0, vec![0])
    });
    let mut options = options(&fixtures());
    options.sysroots.push(root.path().into());
    assert_eq!(
        Unwound::with(&b.bytes(), options).stacks,
        [
            (format!("tiny;{WHOLE};entry;driver"), None),
            ("swapper;entry".into(), Some(Stop::NoRegisters))
        ],
    );
    assert!(
        Unwound::of(&b.bytes()).names()[0].ends_with("leaf;[kernel.kallsyms];[kernel.kallsyms]")
    );
}

#[test]
fn lbr_call_stacks_are_shown() {
    let calls: Vec<u64> = returns().iter().map(|address| address - 5).collect();
    let mut b = Builder::new();
    b.sample(|s| (s.event, s.calls) = (LBR, calls.clone()));
    b.sample(|s| (s.event, s.calls) = (LBR, calls[..2].to_vec()));
    // The branches of an event that is not in call-stack mode are no stack.
    b.sample(|s| (s.calls, s.registers) = (calls.clone(), vec![0]));
    assert_eq!(
        Unwound::of(&b.bytes()).stacks,
        [
            (format!("tiny;{WHOLE}"), None),
            ("tiny;middle;inner;leaf".into(), Some(Stop::LbrEnded)),
            ("tiny;leaf".into(), Some(Stop::NoRegisters)),
        ],
    );
}

#[test]
fn a_short_dump_gives_the_inner_frames_and_says_so() {
    let unwound = Unwound::of(&Builder::new().sample(|s| s.stack.truncate(16)).leaf().bytes());
    assert_eq!(unwound.stacks[0], ("tiny;inner;leaf".into(), Some(Stop::StackDumpTooSmall)));
    unwound.assert_reports("1 of 2 stacks whole (50.0%)");
    unwound.assert_reports("1 (50.0%) stack dump too small; remedy: record with a larger one");
}

#[test]
fn a_return_address_outside_all_code_is_not_a_frame() {
    let mut b = Builder::new();
    b.sample(|s| {
        let at = find(&s.stack, &returns()[1].to_le_bytes());
        s.stack[at + 5] = 0x55;
    });
    assert_eq!(Unwound::of(&b.bytes()).usual(), ("inner;leaf", Some(Stop::Unmapped)));
}

#[test]
fn frame_pointers_lead_through_code_that_has_no_file() {
    const JIT: u64 = 0x7000_0000;
    let stack_returning_to = |address: u64| {
        let mut b = Builder::new();
        b.mmap(PID, [JIT, 4096, 0], b"//anon").sample(|s| {
            // In the leaf's place: a function that has pushed its caller's frame pointer.
            s.stack = [&words(&[*s.register(Reg::Bp), address])[..], &s.stack[8..]].concat();
            *s.register(Reg::Sp) -= 8;
            *s.register(Reg::Bp) = *s.register(Reg::Sp);
            (s.ip, *s.register(Reg::Ip)) = (JIT, JIT);
        });
        Unwound::of(&b.bytes())
    };
    assert_eq!(
        stack_returning_to(returns()[0]).usual(),
        ("_start;outer;middle;inner;[anon]", None)
    );
    // No call comes before this address.
    assert_eq!(stack_returning_to(returns()[0] + 1).usual(), ("[anon]", Some(Stop::NoUnwindTable)));
}

#[test]
fn the_second_half_of_the_dynamic_linkers_entry_is_start_up_code() {
    const BASE: u64 = 0x7000_0000;
    let place = crate::made::Place::new(
        "echo '.type work, @function; work: ret; .size work, 1; .globl _start
            _start: call work; _dl_start_user: and $-16, %rsp; call work; jmp *%r12' > ld.s
        x86_64-linux-gnu-gcc -shared -nostdlib -Wl,-e,_start -o ld.so ld.s",
    );
    let [user, work] = ["_dl_start_user", "work"]
        .map(|name| BASE + crate::made::function(&place.path("ld.so"), name).start);
    let mut builder = Builder::new();
    builder.mmap(PID, [BASE, 8192, 0], b"/ld.so").sample(|s| {
        (s.ip, *s.register(Reg::Ip), s.stack) = (work, work, words(&[user + 9, 1, 1]));
    });
    let unwound = Unwound::with(&builder.bytes(), crate::options(&place.path("")));
    assert_eq!(unwound.usual(), ("_dl_start_user;work", None));
}
