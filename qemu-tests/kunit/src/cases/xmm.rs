// SPDX-License-Identifier: GPL-2.0-only

use perf_regs_uapi::Abi;

use super::{ARCH, crafted, dumps, name};
use crate::kernel::DriverFrame;
use crate::kunit::Test;

pub fn xmm_from_the_driver(test: &Test) {
    let halves = core::array::from_fn(|i| 0xf00d_0000_8000_0000 | i as u64);
    let frame = DriverFrame { xmm: Some(&halves), ..crafted() };
    for (number, half) in ARCH.extended.iter().zip(halves) {
        test.equal(name(number), number, frame.value(number as i32), half);
    }
    dumps::at_every_offset(test, Abi::BITS_64, ARCH.general | ARCH.extended, &frame);
}

pub fn xmm_without_a_driver(test: &Test) {
    for number in ARCH.extended.iter() {
        test.equal(name(number), number, crafted().value(number as i32), 0u64);
    }
}
