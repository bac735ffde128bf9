use perf_regs_uapi::aarch32::AARCH32;
use perf_regs_uapi::{Abi, RegMask};

use super::{Port, arm64};
use crate::kernel::{Kernel, LAST_ADDRESS, UserAbi};

pub const ARM: Port = Port {
    kernel: Kernel {
        machines: &["armv7l", "armv6l"],
        numbering: &AARCH32,
        // As on arm64, but this kernel has only one numbering.
        abis: &[UserAbi { derived: &[], vectors: Vec::new, ..arm64::AARCH32 }],
        private: RegMask::EMPTY,
        extended: |_| None,
        addresses: &[0xbf00_0000..=LAST_ADDRESS as u32 as u64],
        thread_word: Abi::BITS_32,
        forgets_vdso: false,
        switches_blind: false,
        bpf_pc: 15,
    },
    cases: &[],
};

/// These CPUs have no ASIDs, and the kernel gives them a task's page tables late.
pub const ARMV5: Port = Port {
    kernel: Kernel { machines: &["armv5tejl", "armv5tel"], switches_blind: true, ..ARM.kernel },
    ..ARM
};
