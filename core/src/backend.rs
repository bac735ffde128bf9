// SPDX-License-Identifier: GPL-2.0-only

use perf_regs_uapi::{Abi, Arch, RegMask};

/// What an architecture must say for its registers to be sampled.
///
/// A value of this type stands for the machine during one call: it knows what is not in the frame.
pub trait Backend {
    /// The numbering, and which numbers are served.
    const ARCH: &'static Arch;

    /// Extended registers that are task state and need no PMU, so that software events serve them.
    const TASK_STATE: RegMask = RegMask::EMPTY;

    /// Numbers that [`Backend::validate`] refuses but that [`Backend::value`] does not object to.
    const TOLERATED: RegMask = RegMask::EMPTY;

    /// Whether no address is valid both in a task and in the kernel, so that it tells whose it is.
    const SPLITS_ADDRESSES: bool = true;

    /// A frame that says "user mode" and nothing else.
    const BLANK_USER_FRAME: Self::Frame;

    /// The kernel's `struct pt_regs`.
    type Frame;

    /// What decides a task's ABI word.
    type Task<'a>;

    /// The width of a task's registers.
    fn abi(task: Self::Task<'_>) -> Abi;

    /// A register of [`Arch::general`]; 0 for any other number.
    ///
    /// The dump calls this with constant numbers. Inlined, each call should come to a load.
    fn general(frame: &Self::Frame, number: u32) -> u64;

    /// Whether this machine has the registers of [`Arch::extended`].
    fn has_extended(&self) -> bool {
        true
    }

    /// A register of [`Arch::extended`], on a machine that has them.
    fn extended(&self, _number: u32) -> u64 {
        0
    }

    /// Those of [`Arch::extended`] that this machine has.
    #[inline]
    fn extended_mask(&self) -> RegMask {
        if self.has_extended() { Self::ARCH.extended } else { RegMask::EMPTY }
    }

    /// [`Backend::general`], for a backend that also needs the machine to answer.
    #[inline(always)]
    fn read_general(&self, frame: &Self::Frame, number: u32) -> u64 {
        Self::general(frame, number)
    }

    /// [`Backend::extended`], for a backend that also needs the frame to answer.
    #[inline(always)]
    fn read_extended(&self, _frame: &Self::Frame, number: u32) -> u64 {
        self.extended(number)
    }

    /// The numbers under which a task of this ABI has its pc.
    fn pc_numbers(_abi: Abi) -> RegMask {
        RegMask::bit(Self::ARCH.pc)
    }

    /// `perf_reg_validate`: whether an event may ask for `mask`.
    #[inline]
    fn validate(&self, mask: RegMask) -> bool {
        !mask.is_empty() && mask.without(Self::ARCH.general | self.extended_mask()).is_empty()
    }

    /// Whether a software event may ask for `mask`, given that it is valid.
    #[inline]
    fn software_serves(mask: RegMask) -> bool {
        (mask & Self::ARCH.extended).without(Self::TASK_STATE).is_empty()
    }

    /// `perf_reg_value`: one register, for any index that C may pass.
    #[inline]
    fn value(&self, frame: &Self::Frame, index: i32) -> Result<u64, BadIndex> {
        let number = index.cast_unsigned();
        if Self::ARCH.general.union(Self::TOLERATED).contains(number) {
            Ok(self.read_general(frame, number))
        } else if Self::ARCH.extended.contains(number) && self.extended_mask().contains(number) {
            Ok(self.read_extended(frame, number))
        } else {
            Err(BadIndex)
        }
    }
}

/// A caller asked for a register that no valid mask holds: a kernel bug, worth a warning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadIndex;
