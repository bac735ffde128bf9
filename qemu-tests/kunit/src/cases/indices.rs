// SPDX-License-Identifier: GPL-2.0-only

use perf_regs_arch::kernel::Native;
use perf_regs_core::Backend;
use perf_regs_uapi::RegMask;

use super::{ARCH, crafted, name, served};
use crate::kernel::validate;
use crate::kunit::Test;

const EINVAL: i32 = 22;

pub fn validate_each_bit(test: &Test) {
    test.that("the empty mask is refused", validate(RegMask::EMPTY) == -EINVAL);
    for number in 0..64 {
        let errno = if served().contains(number) { 0 } else { EINVAL };
        for mask in [RegMask::bit(number), RegMask::bit(number) | ARCH.general] {
            test.equal(name(number), number, validate(mask).unsigned_abs(), errno.unsigned_abs());
        }
    }
}

/// Any warning fails this case: k0 and k1 on MIPS, and ds to gs on x86_64, must not cause one.
pub fn valid_indices_are_silent(test: &Test) {
    let frame = crafted();
    for number in ARCH.general.iter() {
        test.equal(name(number), number, frame.value(number as i32), frame.general(number));
    }
    for number in Native::TOLERATED.iter() {
        test.equal(name(number), number, frame.value(number as i32), 0u64);
    }
}

pub fn bad_indices_warn(test: &Test) {
    test.expect_warning();
    let frame = crafted();
    let refused = (!served()).iter().map(u32::cast_signed);
    for index in refused.chain([-1, 64, 65, 256, 1 << 20, i32::MIN, i32::MAX]) {
        test.equal("a bad index", index.cast_unsigned(), frame.value(index), 0u64);
    }
}
