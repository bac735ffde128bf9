// SPDX-License-Identifier: GPL-2.0-only

use perf_regs_arch::x86::x86_64::{Frame, USER_CS, slot};
use perf_regs_uapi::Abi;
use perf_regs_uapi::x86::Reg;

use super::{ARCH, crafted, name};
use crate::kernel::{DriverFrame, UserFrame, entry_labels};
use crate::kunit::Test;

const USER32_CS: u64 = 0x23;

fn user(cs: u64) -> Frame {
    let mut frame = crafted().frame;
    (frame.0[slot::cs], frame.0[slot::ss]) = (cs, 0x2b);
    frame
}

fn kernel_at(sp: u64) -> DriverFrame<'static> {
    let mut interrupted = crafted();
    interrupted.frame.0[slot::sp] = sp;
    interrupted
}

pub fn abi_follows_cs(test: &Test) {
    // With FRED, the bits above a selector hold flags.
    let long = u64::from(USER_CS);
    for (cs, abi) in [
        (long, Abi::BITS_64),
        (long | 1 << 18, Abi::BITS_64),
        (USER32_CS, Abi::BITS_32),
        (0, Abi::BITS_32),
    ] {
        test.equal("the ABI word, by cs", cs as u32, UserFrame::plant(user(cs)).abi(), abi.word());
    }
}

pub fn nmi_gets_a_partial_copy(test: &Test) {
    let unsaved =
        Reg::Bx.mask() | Reg::R12.mask() | Reg::R13.mask() | Reg::R14.mask() | Reg::R15.mask();
    for (cs, expected_abi) in [(USER_CS.into(), Abi::BITS_64), (USER32_CS, Abi::BITS_32)] {
        let planted = UserFrame::plant(user(cs));
        let (abi, copy) = planted.seen_from_nmi(&kernel_at(planted.address() - 512));
        test.equal("the ABI word, by cs", cs as u32, abi, expected_abi.word());
        let [copy, real] =
            [copy.unwrap_or(Frame::ZERO), user(cs)].map(|frame| DriverFrame { frame, xmm: None });
        for number in ARCH.general.iter() {
            let expected =
                if unsaved.contains(number) { u64::MAX } else { real.value(number as i32) };
            test.equal(name(number), number, copy.value(number as i32), expected);
        }
    }
}

/// Entry code pushes 21 words. The NMI must give up until the stack has reached the last.
pub fn nmi_during_entry_gets_nothing(test: &Test) {
    let planted = UserFrame::plant(user(USER_CS.into()));
    for pushed in 0..=22 {
        let (abi, copy) =
            planted.seen_from_nmi(&kernel_at(planted.address() + 8 * 21 - 8 * u64::from(pushed)));
        test.equal("there is a frame, by words pushed", pushed, copy.is_some(), pushed >= 21);
        test.equal("there is an ABI, by words pushed", pushed, abi != 0, pushed >= 21);
    }
    // Just after SYSCALL sp is still the task's, and the frame is the previous entry's.
    let (_, copy) = planted.seen_from_nmi(&kernel_at(0x7fff_0000));
    test.that("there is no frame while sp is the task's", copy.is_none());
}

/// The slow mitigations run in the entry code, with the frame whole. Real skid gathers there.
pub fn nmi_in_entry_code_gets_a_whole_frame(test: &Test) {
    let (planted, labels) = (UserFrame::plant(user(USER_CS.into())), entry_labels());
    let frame = planted.address();
    let places = [
        ("after the last push", labels.pushing, frame, true),
        ("before the last push", labels.pushing, frame + 8, false),
        ("in the stub of an interrupt of the kernel", labels.stub, frame - 512, true),
        ("just before SYSRET", labels.sysret, 0x7fff_0000, true),
        ("with an sp that the task has chosen", labels.gap, frame - 512, false),
    ];
    for (what, ip, sp, is_served) in places {
        let mut interrupted = kernel_at(sp);
        interrupted.frame.0[slot::ip] = ip;
        test.equal(what, 0, planted.seen_from_nmi(&interrupted).1.is_some(), is_served);
    }
}
