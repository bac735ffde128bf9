// SPDX-License-Identifier: GPL-2.0-only

//! The 32-bit Arm backend, on frames that are written out here.

use perf_regs_arch::arm::{Arm, Frame};
use perf_regs_core::{Backend, BadIndex};
use perf_regs_uapi::RegMask;

#[test]
fn values_have_no_sign_and_the_status_register_is_not_served() {
    let frame = Frame(std::array::from_fn(|word| 0x8000_0000 + word as u32));
    let values = [0, 15, 16, -1].map(|index| Arm.value(&frame, index));
    assert_eq!(values, [Ok(0x8000_0000), Ok(0x8000_000f), Err(BadIndex), Err(BadIndex)]);
    let answers = [0, 0xffff, 1 << 16].map(|bits| Arm.validate(RegMask::from_bits(bits)));
    assert_eq!(answers, [false, true, false]);
}
