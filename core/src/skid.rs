// SPDX-License-Identifier: GPL-2.0-only

//! What a sample says when an event that excludes the kernel is sampled inside it.
//!
//! Dropping the sample would lose its overflow signal, and keeping it whole would show kernel
//! addresses. So it is kept and cleaned. [`perf_regs_uapi::skid`] has the reader's side.

use perf_regs_uapi::Abi;

/// `perf_regs.skid=` on the kernel command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// `IP` points at the vDSO, and `REGS_INTR` agrees with it.
    Vdso,
    /// `IP` is 0, and there is no `REGS_INTR`.
    Zero,
}

/// What was running when the interrupt came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The kernel, on behalf of a task with user memory.
    Task {
        /// The task's ABI word.
        abi: Abi,
        /// Where its vDSO starts; 0 if it has none.
        vdso: u64,
    },
    /// A KVM guest. The frame is the host kernel's, but the core takes `IP` from the guest.
    Guest {
        /// The ABI word of the host's task.
        abi: Abi,
    },
    /// Idle, a kernel thread, or a task that has given up its memory.
    NoUserMemory,
}

/// What a PMU recorded when the event happened, where the perf core takes `IP` and `misc` from that
/// and not from the frame of the interrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record {
    /// An instruction of the task, at this address.
    User(u64),
    /// An instruction of the hypervisor.
    Hypervisor,
    /// An instruction of the kernel.
    Kernel,
}

/// How much of a sample is replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// Nothing in it is the kernel's.
    Keep,
    /// Its `ip` and data address stay. The rest becomes the task's state at kernel entry.
    KeepRecord {
        /// What the PMU recorded.
        ip: u64,
    },
    /// It skidded: see [`clean`].
    Clean,
}

/// Judges both moments that a sample draws on: the PMU's `record`, and the interrupt.
#[inline]
pub fn treatment(record: Record, interrupted_user_mode: bool) -> Treatment {
    match (record, interrupted_user_mode) {
        (Record::User(_) | Record::Hypervisor, true) => Treatment::Keep,
        (Record::User(ip), false) => Treatment::KeepRecord { ip },
        (Record::Hypervisor, false) | (Record::Kernel, _) => Treatment::Clean,
    }
}

/// What bears on whether the perf core takes a sample's `IP` from a KVM guest.
#[derive(Clone, Copy, Debug)]
pub struct Kvm {
    /// The interrupt came while a guest was running.
    pub in_guest: bool,
    /// The event has `exclude_guest`.
    pub excludes_guest: bool,
    /// This kernel's core looks at that bit. Older ones leave it to the driver.
    pub core_filters: bool,
}

impl Kvm {
    /// Whether the sample's origin is [`Origin::Guest`].
    #[inline]
    pub fn samples_guest(self) -> bool {
        self.in_guest && !(self.core_filters && self.excludes_guest)
    }
}

/// The fields of a skidded sample that cannot come from the user frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cleaned {
    /// `IP`, and the pc in `REGS_INTR`. With `None` the sample keeps its `IP`, and that pc is 0.
    pub ip: Option<u64>,
    /// The ABI word of `REGS_INTR`, whose other registers are all 0.
    pub intr_abi: Abi,
}

/// Decides what stands in for the kernel's state.
#[inline]
pub fn clean(mode: Mode, origin: Origin) -> Cleaned {
    match (mode, origin) {
        (Mode::Vdso, Origin::Task { abi, vdso }) => Cleaned { ip: Some(vdso), intr_abi: abi },
        (Mode::Vdso, Origin::Guest { abi }) => Cleaned { ip: None, intr_abi: abi },
        (Mode::Zero, Origin::Guest { .. }) => Cleaned { ip: None, intr_abi: Abi::NONE },
        (Mode::Zero, Origin::Task { .. }) | (_, Origin::NoUserMemory) => {
            Cleaned { ip: Some(0), intr_abi: Abi::NONE }
        }
    }
}
