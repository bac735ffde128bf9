// SPDX-License-Identifier: GPL-2.0-only

mod dumps;
mod indices;
#[cfg(target_arch = "x86_64")]
mod nmi;
mod skid;
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
mod xmm;

use perf_regs_arch::kernel::{Frame, Native};
use perf_regs_core::Backend;
use perf_regs_uapi::{Arch, RegMask};

use crate::kernel::{self, DriverFrame};

kunit_suite! {
    "perf_regs":
    indices::validate_each_bit,
    indices::valid_indices_are_silent,
    dumps::dump_at_every_offset,
    dumps::sparse_dump_at_every_offset,
    dumps::dump_without_registers,
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))] xmm::xmm_from_the_driver,
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))] xmm::xmm_without_a_driver,
    #[cfg(target_arch = "x86_64")] nmi::abi_follows_cs,
    #[cfg(target_arch = "x86_64")] nmi::nmi_gets_a_partial_copy,
    #[cfg(target_arch = "x86_64")] nmi::nmi_during_entry_gets_nothing,
    #[cfg(target_arch = "x86_64")] nmi::nmi_in_entry_code_gets_a_whole_frame,
    skid::skid_uncleaned_shows_the_kernel,
    skid::skid_of_a_pebs_record,
    skid::skid_of_an_ibs_record,
    skid::skid_keeps_user_branches,
    skid::skid_in_zero_mode,
    skid::skid_in_a_kvm_guest,
    skid::skid_in_a_kernel_thread,
    // Last, since the kernel warns only once.
    indices::bad_indices_warn,
}

const ARCH: &Arch = Native::ARCH;

/// A frame in which no two words are alike, and none is 0.
fn crafted<'a>() -> DriverFrame<'a> {
    let mut frame = Frame::ZERO;
    for (word, i) in frame.0.iter_mut().zip(1u64..) {
        *word = (i.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1) as _;
    }
    DriverFrame { frame, xmm: None }
}

/// Every register that this machine serves.
fn served() -> RegMask {
    let is_served = |&number: &u32| kernel::validate(RegMask::bit(number)) == 0;
    ARCH.general | ARCH.extended.iter().filter(is_served).collect()
}

/// A register's name, for a report.
fn name(number: u32) -> &'static str {
    ARCH.register(number).map_or("no register", |register| register.name)
}
