//! What the unwinder must know of a user ABI, beyond its definition.

use std::ops::Deref;

use perf_regs_uapi::{Arch, RegMask};

use super::Spot;
use crate::Stop;
use crate::binary::{self, Binary};
use crate::rule::Rule;

pub struct UnwindAbi {
    /// Its name, registers and sizes, which read as fields of this struct.
    pub definition: perf_regs_uapi::UserAbi,
    /// What `uname -m` can say on a machine that runs it.
    pub machines: &'static [&'static Arch],
    /// Frame pointers form a chain, which can be followed through code that has no file.
    pub has_frame_records: bool,
    /// The kernel puts the link register into its call chains, whether or not that is current.
    pub chains_have_link: bool,
    /// Its start-up code leaves no frame, only a return address of 0.
    pub ends_at_zero: bool,
    /// The rule to use where DWARF gives this one. `None` goes on as if there were no table.
    pub mend_table: fn(&Spot, Rule) -> Option<Rule>,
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
    /// The reader for the spot's instruction set, if that is known.
    pub reader: fn(&Spot) -> Option<&'static dyn Reader>,
    /// The register that has a system call's result.
    pub result: u32,
}

/// What the code itself says about a spot, besides its rule.
pub trait Reader: Sync {
    /// Whether a call would return there.
    fn follows_call(&self, spot: &Spot) -> bool;

    /// Whether it is in the code that a process starts with.
    fn is_start_up(&'static self, spot: &Spot) -> bool;

    fn new_thread(&'static self, spot: &Spot) -> NewThread;

    /// Where its function starts, if the binary's calls show that.
    fn function_start(&'static self, spot: &Spot) -> Option<u64>;
}

/// Whether a task at some spot is a new thread that has not called its function yet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NewThread {
    No,
    /// Its parent comes there too, with the thread's id as the result of `clone`.
    IfResultIsZero,
    Yes,
}

/// Where the kernel puts the registers that a signal interrupted.
pub struct SignalFrame {
    /// From the trampoline's stack pointer to the first slot.
    pub offset: u64,
    pub slot_size: u8,
    /// Runs of slots: the index of the first, and the registers that fill them in order.
    pub slots: &'static [(u64, RegMask)],
}

impl UnwindAbi {
    pub fn runs_on(&self, machine: &Arch) -> bool {
        self.machines.iter().any(|known| known.name == machine.name)
    }
}

impl Deref for UnwindAbi {
    type Target = perf_regs_uapi::UserAbi;

    fn deref(&self) -> &Self::Target {
        &self.definition
    }
}

impl binary::Abi for UnwindAbi {
    fn definition(&self) -> &perf_regs_uapi::UserAbi {
        &self.definition
    }

    fn plt_slot(&self, binary: &Binary, address: u64) -> Option<u64> {
        (self.plt_slot)(binary, address)
    }
}
