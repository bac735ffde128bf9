// SPDX-License-Identifier: GPL-2.0-only

//! When an NMI may trust x86's user frame.

use perf_regs_arch::x86::nmi::{Code, Place, Stack, bits32, bits64};
use perf_regs_arch::x86::{i386, x86_64};

fn whole(code: Code, stack: Stack, below_frame: isize) -> bool {
    bits64::is_whole(&x86_64::Frame([1; _]), Place { code, stack, below_frame })
}

#[test]
fn the_entry_code_is_served_from_the_last_push_on() {
    for code in [Code::Syscall, Code::Entry, Code::Other] {
        let answers = [-168, -8, 0, 8, 512].map(|below| whole(code, Stack::Task, below));
        assert_eq!(answers, [false, false, true, true, true], "{code:?}");
        assert!(whole(code, Stack::Interrupt, -1) && !whole(code, Stack::Other, 512), "{code:?}");
    }
}

#[test]
fn a_task_cannot_fake_its_way_in_with_its_sp() {
    assert!([Stack::Task, Stack::Interrupt].iter().all(|&it| !whole(Code::SyscallGap, it, 512)));
}

#[test]
fn the_way_out_is_served_but_an_interrupts_way_in_is_not() {
    assert!(whole(Code::Return, Stack::Other, 0) && whole(Code::Return, Stack::Task, -80));
    assert!(
        whole(Code::Syscall, Stack::Trampoline, 0) && !whole(Code::Entry, Stack::Trampoline, 0)
    );
}

#[test]
fn a_frame_without_its_ip_or_under_a_faulting_iret_is_not_whole() {
    use x86_64::slot::{di, ip, si};
    let with = |words: &[(usize, u64)]| {
        let mut user = x86_64::Frame([1; _]);
        words.iter().for_each(|&(slot, word)| user.0[slot] = word);
        bits64::is_whole(&user, Place { code: Code::Entry, stack: Stack::Task, below_frame: 64 })
    };
    assert!(!with(&[(ip, 0)]) && !with(&[(di, 0x18), (si, 0xffff_c900_0001_3fd8)]));
    assert!(with(&[(di, 0), (si, u64::MAX)]));
}

#[test]
fn i386_trusts_nothing_in_its_entry_code() {
    let whole = |code, below_frame| {
        bits32::is_whole(&i386::Frame([1; _]), Place { code, stack: Stack::Task, below_frame })
    };
    assert!(whole(Code::Other, 4) && !whole(Code::Other, 0) && !whole(Code::Entry, 64));
}
