// SPDX-License-Identifier: GPL-2.0-only

//! The MIPS backends, which differ in their word and in little else.

#[cfg(kernel)]
#[expect(unsafe_code, reason = "this is the kernel boundary")]
pub mod kernel;

use perf_regs_uapi::RegMask;
use perf_regs_uapi::mips::Reg;

/// The exception code in `cp0_cause`, and its value for a system call.
const EXCEPTION: u64 = 0x1f << 2;
const EXCEPTION_SYSCALL: u64 = 8 << 2;

/// The user-mode bits of `cp0_status`.
const STATUS_USER: u8 = 0x10;

/// The temporaries that no system call saves. Their slots hold what some earlier exception left.
/// s0 to s7 and fp, which unwinders need, are saved by our patch to the entry code.
const UNSAVED_IN_SYSCALL: RegMask = Reg::R1
    .mask()
    .union(RegMask::range(Reg::R10.number(), Reg::R15.number()))
    .union(Reg::R24.mask());

macro_rules! backend {
    ($bindings:literal, $word:ty, $unsaved:expr) => {
        use perf_regs_core::Backend;
        use perf_regs_uapi::{Arch, mips};

        use super::*;

        frame!($bindings, $word: regs, cp0_status, cp0_cause, cp0_epc);

        /// The backend.
        pub struct Mips;

        impl Backend for Mips {
            const ARCH: &'static Arch = &mips::MIPS;
            const BLANK_USER_FRAME: Frame = {
                let mut frame = Frame::ZERO;
                frame.0[slot::cp0_status] = STATUS_USER as $word;
                frame
            };

            type Frame = Frame;

            #[inline(always)]
            fn general(&self, Frame(words): &Frame, number: u32) -> u64 {
                let in_syscall = u64::from(words[slot::cp0_cause]) & EXCEPTION == EXCEPTION_SYSCALL;
                let word = match number {
                    _ if number == Reg::Pc.number() => words[slot::cp0_epc],
                    // The kernel keeps other things in the slots of k0 and k1.
                    _ if mips::KERNEL_ONLY.contains(number) => 0,
                    _ if $unsaved.contains(number) && in_syscall => 0,
                    _ if number <= Reg::R31.number() => words[slot::regs + number as usize],
                    _ => 0,
                };
                i64::from(word.cast_signed()).cast_unsigned()
            }
        }
    };
}

/// A 64-bit kernel.
#[cfg(any(not(kernel), target_arch = "mips64"))]
pub mod bits64 {
    backend!("bindings/mips64el.rs", u64, UNSAVED_IN_SYSCALL);
}

/// A 32-bit kernel. `$8` and `$9` carry no arguments there, so a system call leaves them out too.
#[cfg(any(not(kernel), target_arch = "mips"))]
pub mod bits32 {
    backend!(
        "bindings/mips.rs",
        u32,
        UNSAVED_IN_SYSCALL.union(Reg::R8.mask()).union(Reg::R9.mask())
    );
}
