// SPDX-License-Identifier: GPL-2.0-only

//! The skid policy, row by row.

use perf_regs_core::skid::{Cleaned, Kvm, Mode, Origin, Record, Treatment, clean, treatment};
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

#[test]
fn a_record_and_its_interrupt_are_both_judged() {
    use Treatment::{Clean, Keep, KeepRecord};
    let records = [Record::User(0x7000), Record::Hypervisor, Record::Kernel];
    assert_eq!(records.map(|it| treatment(it, true)), [Keep, Keep, Clean]);
    assert_eq!(records.map(|it| treatment(it, false)), [KeepRecord { ip: 0x7000 }, Clean, Clean]);
}

#[test]
fn a_guest_is_sampled_unless_the_core_filters_it_out() {
    let samples = |in_guest, excludes_guest, core_filters| {
        Kvm { in_guest, excludes_guest, core_filters }.samples_guest()
    };
    assert!(samples(true, false, true) && samples(true, true, false));
    assert!(!samples(true, true, true) && !samples(false, false, false));
}
