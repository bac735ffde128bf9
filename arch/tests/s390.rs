// SPDX-License-Identifier: GPL-2.0-only

//! The s390 backend, on frames that are written out here.

use perf_regs_arch::s390::{Frame, S390};
use perf_regs_core::{Backend, BadIndex};
use perf_regs_uapi::RegMask;

#[test]
fn registers_come_from_the_frame_and_from_the_task() {
    // The frame starts with a word for a system call's argument, and then the status word.
    let frame = Frame(std::array::from_fn(|word| 100 + word as u64));
    let backend = S390 { floating_point: std::array::from_fn(|index| 200 + index as u64) };
    let values = [0, 15, 16, 31, 32, 33].map(|index| backend.value(&frame, index));
    assert_eq!(values, [103, 118, 200, 215, 101, 102].map(Ok));
    assert_eq!([34, -1].map(|index| backend.value(&frame, index)), [Err(BadIndex); 2]);
    let answers =
        [0, 0x3_ffff_ffff, 1 << 34].map(|bits| backend.validate(RegMask::from_bits(bits)));
    assert_eq!(answers, [false, true, false]);
    assert!(S390::BLANK_USER_FRAME.is_user() && !frame.is_user());
}
