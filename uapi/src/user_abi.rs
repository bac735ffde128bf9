// SPDX-License-Identifier: MIT OR Apache-2.0

use crate::{Abi, Arch};

/// A kind of program that a kernel runs: what its samples and its ELF files look like.
///
/// ```
/// use perf_regs_uapi::{Abi, UserAbi};
///
/// // A 32-bit MIPS file with EF_MIPS_ABI2 in its flags.
/// let abi = UserAbi::ALL.iter().find(|abi| abi.is_of_elf(8, false, 0x20)).unwrap();
/// assert_eq!((abi.name, abi.width, abi.address_size), ("n32", Abi::BITS_64, 4));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UserAbi {
    /// Its usual name.
    pub name: &'static str,
    /// The numbering of its registers, in masks and in DWARF.
    pub registers: &'static Arch,
    /// The ABI word of its samples.
    pub width: Abi,
    /// Whether a dump widens its 32-bit registers with their sign, and not with zeros.
    pub sign_extends: bool,
    /// The bytes of a pointer. Its ELF files have the class of that size.
    pub address_size: u8,
    /// The register in which a call leaves its return address.
    pub link: Option<u32>,
    /// The registers that hold a call's first integer or pointer arguments, in order.
    pub arguments: &'static [u32],
    /// At a function's first instruction, the bytes from the stack pointer to the next argument.
    /// Each takes [`register_size`](Self::register_size) bytes there.
    pub stack_arguments: u16,
    /// The register in which a function returns an integer or a pointer.
    pub result: u32,
    /// The bits of a code address that choose an instruction set.
    pub mode_mask: u64,
    /// Whether a return address can carry a signature above the bits that user addresses take.
    pub signs_return_addresses: bool,
    /// `e_machine` of its ELF files.
    pub elf_machine: u16,
    /// The bits of `e_flags` that tell it from other ABIs.
    pub elf_flag_mask: u32,
    /// Which of those bits its files have.
    pub elf_flags: u32,
    /// Rust's `target_arch` for it, if Rust can build for it.
    pub rust_arch: Option<&'static str>,
}

impl UserAbi {
    /// An ABI whose registers are as wide as its pointers, and that has none of the special traits.
    pub(crate) const fn new(
        name: &'static str,
        registers: &'static Arch,
        width: Abi,
        elf_machine: u16,
    ) -> Self {
        Self {
            name,
            registers,
            width,
            sign_extends: false,
            address_size: if width.word() == Abi::BITS_64.word() { 8 } else { 4 },
            link: None,
            arguments: &[],
            stack_arguments: 0,
            result: 0,
            mode_mask: 0,
            signs_return_addresses: false,
            elf_machine,
            elf_flag_mask: 0,
            elf_flags: 0,
            rust_arch: None,
        }
    }

    /// The bytes of a general register.
    pub const fn register_size(&self) -> u8 {
        if self.width.word() == Abi::BITS_64.word() { 8 } else { 4 }
    }

    /// The bits of a sampled register that make an address.
    pub const fn address_mask(&self) -> u64 {
        u64::MAX >> (64 - 8 * self.address_size)
    }

    /// Whether an ELF file with this `e_machine`, class and `e_flags` is its own, in either byte
    /// order.
    pub const fn is_of_elf(&self, machine: u16, is_64: bool, flags: u32) -> bool {
        machine == self.elf_machine
            && is_64 == (self.address_size == 8)
            && flags & self.elf_flag_mask == self.elf_flags
    }
}
