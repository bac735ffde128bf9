// SPDX-License-Identifier: MIT OR Apache-2.0

//! What Linux and user space agree on when perf samples registers: register numbers, names and
//! DWARF numbers, masks, the ABI word, and the layout of a sample record.
//!
//! Every architecture is available on every host. Nothing here allocates.
//!
//! Build the mask for `perf_event_attr::sample_regs_user`:
//!
//! ```
//! use perf_regs_uapi::arm64::{ARM64, Reg};
//!
//! let mask = ARM64.parse_mask("pc, SP, vg")?;
//! assert_eq!(mask, Reg::Pc.mask() | Reg::Sp.mask() | Reg::Vg.mask());
//! assert_eq!(mask.to_string(), "0x400180000000");
//! assert_eq!(ARM64.names(mask).to_string(), "sp,pc,vg");
//! # Ok::<(), perf_regs_uapi::ParseMaskError>(())
//! ```
//!
//! Read what a big-endian MIPS kernel wrote for it:
//!
//! ```
//! use perf_regs_uapi::{Abi, Dump, Endian, mips::Reg};
//!
//! let bytes = [1u64, 0x40_0120, 0x7fff_6a80].map(u64::to_be_bytes).concat();
//! let (dump, rest) = Dump::parse(&bytes, Reg::Pc.mask() | Reg::R29.mask(), Endian::Big)?;
//! assert_eq!(dump.abi(), Abi::BITS_32);
//! assert_eq!(dump.get(Reg::R29.number()), Some(0x7fff_6a80));
//! assert!(rest.is_empty());
//! # Ok::<(), perf_regs_uapi::Truncated>(())
//! ```
//!
//! [`sample`] decodes whole records, and [`skid`] recognises those that the kernel cleaned.
//! [`vector`] has the vector registers.

#![no_std]
#![forbid(unsafe_code)]

#[macro_use]
mod register;

mod abi;
mod arch;
mod bank;
mod dump;
mod mask;
mod user_abi;
mod words;

pub mod sample;
pub mod skid;
pub mod vector;

/// Declares each architecture's module, and lists its numberings and its user ABIs.
macro_rules! architectures {
    ($($module:ident: [$($numbering:ident),+], [$($abi:ident),+];)+) => {
        $(pub mod $module;)+

        impl Arch {
            /// Every numbering that this crate knows.
            pub const ALL: &[&Self] = &[$($(&$module::$numbering),+),+];
        }

        impl UserAbi {
            /// Every user ABI that this crate knows.
            pub const ALL: &[&Self] = &[$($(&$module::$abi),+),+];
        }
    };
}

architectures! {
    x86: [X86_64, I386], [X86_64_ABI, I386_ABI];
    arm64: [ARM64], [AARCH64_ABI];
    aarch32: [AARCH32], [AARCH32_ABI];
    mips: [MIPS], [N64_ABI, N32_ABI, O32_ABI];
    riscv: [RISCV64], [RV64_ABI];
    powerpc: [PPC64], [ELFV2_ABI];
    s390: [S390X], [S390X_ABI];
}

pub use abi::Abi;
pub use arch::{Arch, ParseMaskError, Refusal};
pub use dump::Dump;
pub use mask::RegMask;
pub use register::Register;
pub use user_abi::UserAbi;
pub use words::{Endian, Truncated, Words};
