//! The user ABIs. Each is a row of data, and a module that can read its machine code.

mod aarch32;
mod arm64;
mod mips;
#[cfg(test)]
mod tests;
mod x86;

use perf_regs_uapi::{Abi, Arch, RegMask};

use crate::Stop;
use crate::binary::{Binary, Kind};
use crate::rule::{Rule, Spot};

pub static ALL: [&UserAbi; 7] = [
    &x86::X86_64,
    &x86::I386,
    &arm64::AARCH64,
    &aarch32::AARCH32,
    &mips::N64,
    &mips::N32,
    &mips::O32,
];

pub struct UserAbi {
    pub name: &'static str,
    pub registers: &'static Arch,
    /// What `uname -m` can say on a machine that runs it.
    pub machines: &'static [&'static Arch],
    /// The ABI word of its samples, which gives the size of a saved register too.
    pub width: Abi,
    pub address_size: u8,
    /// Whether a binary is of this ABI.
    pub runs: fn(&Kind) -> bool,
    /// The register in which a call leaves its return address.
    pub link: Option<u32>,
    /// The bits of a code address that choose an instruction set.
    pub mode_mask: u64,
    /// A return address can carry a signature above the bits that user addresses take.
    pub signs_return_addresses: bool,
    /// Frame pointers form a chain, which can be followed through code that has no file.
    pub has_frame_records: bool,
    /// Registers that a recording may well lack, and what to report when a rule needs one.
    pub optional: &'static [(u32, Stop)],
    /// The kernel's signal frames. One that starts with a `siginfo` comes last, so that the
    /// others, tried on it, find its zeros.
    pub signal_frames: &'static [SignalFrame],
    /// Whether the code at this address is a signal trampoline.
    pub is_sigreturn: fn(&Binary, u64) -> bool,
    /// A rule for code that DWARF does not cover.
    pub infer: fn(&Spot) -> Option<Rule>,
    /// Whether this is where a thread's function returns to, if DWARF does not mark that.
    pub ends_thread: fn(&Spot) -> bool,
    /// Whether the code at this address is what glibc's `makecontext` has its function return to.
    pub ends_context: fn(&Binary, u64) -> bool,
    /// If a PLT stub starts at this address, the address of the pointer through which it jumps.
    pub plt_slot: fn(&Binary, u64) -> Option<u64>,
    /// Whether a call would return to this spot.
    pub follows_call: fn(&Spot) -> bool,
}

/// Where the kernel puts the registers that a signal interrupted.
pub struct SignalFrame {
    /// From the trampoline's stack pointer to the first slot.
    pub offset: u64,
    pub slot_size: u8,
    /// Runs of slots: the index of the first, and the registers that fill them in order.
    pub slots: &'static [(u64, RegMask)],
}

impl UserAbi {
    /// The bits of a register that make an address. MIPS sign-extends 32-bit ones.
    pub fn address_mask(&self) -> u64 {
        u64::MAX >> (64 - 8 * self.address_size)
    }

    pub fn register_size(&self) -> u8 {
        if self.width == Abi::BITS_64 { 8 } else { 4 }
    }

    pub fn runs_on(&self, machine: &Arch) -> bool {
        self.machines.iter().any(|known| known.name == machine.name)
    }
}
