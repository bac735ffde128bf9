// SPDX-License-Identifier: GPL-2.0-only

//! The RISC-V backend, on frames that are written out here.

use perf_regs_arch::riscv::{Frame, Riscv};
use perf_regs_core::{Backend, BadIndex};
use perf_regs_uapi::RegMask;

#[test]
fn the_frame_starts_with_the_registers_in_order() {
    let frame = Frame(std::array::from_fn(|word| 100 + word as u64));
    let values = [0, 1, 2, 31, 32, -1].map(|index| Riscv.value(&frame, index));
    assert_eq!(values, [Ok(100), Ok(101), Ok(102), Ok(131), Err(BadIndex), Err(BadIndex)]);
    let answers = [0, 0xffff_ffff, 1 << 32].map(|bits| Riscv.validate(RegMask::from_bits(bits)));
    assert_eq!(answers, [false, true, false]);
}
