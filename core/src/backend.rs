// SPDX-License-Identifier: GPL-2.0-only

use perf_regs_uapi::{Abi, Arch, RegMask};

/// What an architecture must say for its registers to be sampled.
///
/// A value of this type stands for the machine during one call: it knows what is not in the frame.
pub trait Backend {
    /// The numbering, and which numbers are served.
    const ARCH: &'static Arch;

    /// Numbers that [`Backend::validate`] refuses but that [`Backend::value`] does not object to.
    const TOLERATED: RegMask = RegMask::EMPTY;

    /// Whether no address is valid both in a task and in the kernel, so that it tells whose it is.
    const SPLITS_ADDRESSES: bool = true;

    /// A frame that says "user mode" and nothing else.
    const BLANK_USER_FRAME: Self::Frame;

    /// The kernel's `struct pt_regs`.
    type Frame;

    /// A register of [`Arch::general`]; 0 for any other number.
    ///
    /// The dump calls this with constant numbers. Inlined, each call should come to a load.
    fn general(&self, frame: &Self::Frame, number: u32) -> u64;

    /// Those of [`Arch::extended`] that this machine has.
    #[inline]
    fn extended_mask(&self) -> RegMask {
        Self::ARCH.extended
    }

    /// A register of [`Backend::extended_mask`].
    fn extended(&self, _frame: &Self::Frame, _number: u32) -> u64 {
        0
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

    /// `perf_reg_value`: one register, for any index that C may pass.
    #[inline]
    fn value(&self, frame: &Self::Frame, index: i32) -> Result<u64, BadIndex> {
        let number = index.cast_unsigned();
        if Self::ARCH.general.union(Self::TOLERATED).contains(number) {
            Ok(self.general(frame, number))
        } else if Self::ARCH.extended.contains(number) && self.extended_mask().contains(number) {
            Ok(self.extended(frame, number))
        } else {
            Err(BadIndex)
        }
    }
}

/// `perf_reg_abi`, where a flag of the task tells that its registers are narrower than those of a
/// kernel with `kernel_bits`.
#[inline]
pub fn task_abi(kernel_bits: u32, compat: bool) -> Abi {
    if kernel_bits == 32 || compat { Abi::BITS_32 } else { Abi::BITS_64 }
}

/// A caller asked for a register that no valid mask holds: a kernel bug, worth a warning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadIndex;
