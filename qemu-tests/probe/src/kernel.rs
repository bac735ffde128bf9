//! What the cases know of a kernel and its user ABIs. Each module of `arch` fills this in.

use std::ops::RangeInclusive;

use perf_regs_uapi::{Abi, Arch, RegMask};

use crate::perf::pmu::Pmu;

pub struct Kernel {
    /// What `uname -m` may print.
    pub machines: &'static [&'static str],
    pub numbering: &'static Arch,
    /// The native one first.
    pub abis: &'static [UserAbi],
    /// Registers that it accepts, but that a task does not own.
    pub private: RegMask,
    /// Its answer to a request for an extended register. `None` leaves that to a case of its own.
    pub extended: fn(Pmu) -> Option<Answer>,
    /// Where its own code and data can be. Empty if a task can have the same addresses.
    pub addresses: &'static [RangeInclusive<u64>],
    /// The ABI word of a kernel thread's `REGS_INTR`.
    pub thread_word: Abi,
    /// Whether it notices that a task unmaps its vDSO.
    pub forgets_vdso: bool,
    /// Whether interrupts come on after a context switch before the task's memory can be read.
    pub switches_blind: bool,
    /// The index of the pc among the words of the frame that BPF programs see.
    pub bpf_pc: i16,
}

impl Kernel {
    /// The mask of a full dump.
    pub fn mask(&self) -> RegMask {
        self.numbering.general.without(self.private)
    }

    /// Whether `address` is surely its own.
    pub fn owns(&self, address: u64) -> bool {
        self.addresses.iter().any(|range| range.contains(&address))
    }

    pub fn may_own(&self, address: u64) -> bool {
        self.owns(address) || (self.addresses.is_empty() && address != 0)
    }
}

/// The result of `perf_event_open`: nothing, or an errno.
pub type Answer = Result<(), i32>;

/// The highest 64-bit word that is neither an errno nor a call chain's marker.
pub const LAST_ADDRESS: u64 = perf_regs_uapi::sample::context::MAX - 1;

/// A kind of task, as one kernel sees it.
pub struct UserAbi {
    pub name: &'static str,
    pub numbering: &'static Arch,
    pub width: Width,
    /// The registers that its workload loads from a row.
    pub planted: RegMask,
    /// Turns a register's number, a row and a pattern into a value that the register can hold.
    pub loadable: fn(u32, usize, u64) -> u64,
    /// The bits of a register that a sample must get right.
    pub significant: fn(u32) -> u64,
    /// Registers whose values are known without being planted.
    pub derived: &'static [(u32, Source)],
    pub call: Convention,
    /// The vector registers that its workload can plant on this CPU, the widest last.
    pub vectors: fn() -> Vec<VectorSet>,
}

impl UserAbi {
    /// An ABI in which any planted register can hold any value, and no other register is known.
    pub const fn new(abi: &perf_regs_uapi::UserAbi, planted: RegMask, call: Convention) -> Self {
        let width = match (abi.register_size(), abi.sign_extends) {
            (8, _) => Width::Full,
            (_, true) => Width::SignExtended,
            (_, false) => Width::ZeroExtended,
        };
        Self {
            name: abi.name,
            numbering: abi.registers,
            width,
            planted,
            loadable: |_number, _row, pattern| pattern,
            significant: |_number| u64::MAX,
            derived: &[],
            call,
            vectors: Vec::new,
        }
    }

    /// A register's name in messages, such as `ax` or `k0 (r26)`.
    pub fn label(&self, number: u32) -> String {
        let Some(register) = self.numbering.register(number) else {
            return format!("bit {number}");
        };
        match register.aliases.first() {
            Some(alias) if register.name == format!("r{number}") => {
                format!("{alias} ({})", register.name)
            }
            _ => register.name.into(),
        }
    }
}

/// Vector registers that a workload plants together.
#[derive(Clone, Copy, Debug)]
pub struct VectorSet {
    /// The workload's number for it.
    pub number: u64,
    pub vectors: usize,
    pub predicates: usize,
    pub length: Length,
}

/// The bytes in each vector register.
#[derive(Clone, Copy, Debug)]
pub enum Length {
    Fixed(usize),
    /// The task asks for so many, and gets the next that the CPU has.
    Chosen {
        bytes: u64,
        is_streaming: bool,
    },
    /// As many as an event may ask for.
    Longest,
}

impl VectorSet {
    pub const fn fixed(number: u64, vectors: usize, bytes: usize) -> Self {
        Self { number, vectors, predicates: 0, length: Length::Fixed(bytes) }
    }
}

/// How wide a task's registers are, and how a dump widens them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Width {
    Full,
    ZeroExtended,
    SignExtended,
}

impl Width {
    pub fn word(self) -> Abi {
        if self == Self::Full { Abi::BITS_64 } else { Abi::BITS_32 }
    }

    pub fn bytes(self) -> usize {
        if self == Self::Full { 8 } else { 4 }
    }

    pub fn extend(self, value: u64) -> u64 {
        match self {
            Self::Full => value,
            Self::ZeroExtended => (value as u32).into(),
            Self::SignExtended => value as i32 as u64,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Source {
    Value(u64),
    /// A value from this version of Linux on. An older one may leave the register as it was.
    ValueSince(u64, [u32; 2]),
    /// The same as this register.
    Register(u32),
}

/// How a system call uses the registers.
pub struct Convention {
    pub number: u32,
    pub arguments: [u32; 3],
    pub result: u32,
    /// What entry to the kernel overwrites.
    pub changes: &'static [(u32, Source)],
    /// What a stock kernel's entry code leaves out of the frame.
    pub unsaved: RegMask,
    /// Those of `unsaved` that an unwinder needs.
    pub callee_saved: RegMask,
}
