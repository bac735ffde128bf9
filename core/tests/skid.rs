// SPDX-License-Identifier: GPL-2.0-only

//! The skid policy, row by row.

use perf_regs_core::skid::{Cleaned, Mode, Origin, clean};
use perf_regs_uapi::Abi;

#[test]
fn each_origin_in_each_mode() {
    let abi = Abi::BITS_32;
    let nothing = (Some(0), Abi::NONE);
    let rows = [
        (Origin::Task { abi, vdso: 0x7000 }, (Some(0x7000), abi), nothing),
        (Origin::Task { abi, vdso: 0 }, (Some(0), abi), nothing),
        (Origin::Guest { abi }, (None, abi), (None, Abi::NONE)),
        (Origin::NoUserMemory, nothing, nothing),
    ];
    for (origin, by_default, in_zero_mode) in rows {
        for (mode, (ip, intr_abi)) in [(Mode::Vdso, by_default), (Mode::Zero, in_zero_mode)] {
            assert_eq!(clean(mode, origin), Cleaned { ip, intr_abi }, "{origin:?} {mode:?}");
        }
    }
}
