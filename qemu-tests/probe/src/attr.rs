use perf_regs_uapi::sample::{Layout, field};
use perf_regs_uapi::{Endian, RegMask};

/// Positions among the bit fields of `perf_event_attr`.
pub mod flag {
    pub const DISABLED: u32 = 0;
    pub const INHERIT: u32 = 1;
    pub const PINNED: u32 = 2;
    pub const EXCLUSIVE: u32 = 3;
    pub const EXCLUDE_KERNEL: u32 = 5;
    /// The low bit of `precise_ip`.
    pub const PRECISE: u32 = 15;
    pub const EXCLUDE_CALLCHAIN_KERNEL: u32 = 21;
    pub const WRITE_BACKWARD: u32 = 27;
    pub const REMOVE_ON_EXEC: u32 = 36;
    pub const SIGTRAP: u32 = 37;
}

/// `perf_event_attr`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Attr {
    pub kind: u32,
    pub size: u32,
    pub config: u64,
    pub period: u64,
    pub sample_type: u64,
    pub read_format: u64,
    flags: u64,
    wakeup_events: u32,
    pub bp_type: u32,
    pub bp_addr: u64,
    pub bp_len: u64,
    pub branch_sample_type: u64,
    regs_user: u64,
    stack_user: u32,
    clockid: i32,
    regs_intr: u64,
}

/// `PERF_ATTR_SIZE_VER4`.
const _: () = assert!(size_of::<Attr>() == 104);

/// C compilers lay bit fields out from the top of the word on big-endian machines.
const fn flag_bit(flag: u32) -> u64 {
    match Endian::NATIVE {
        Endian::Little => 1 << flag,
        Endian::Big => 1 << (63 - flag),
    }
}

impl Attr {
    /// An event that counts in user mode, starts disabled and has no sample fields.
    pub fn new(kind: u32, config: u64, period: u64) -> Self {
        let attr = Self { kind, config, period, ..Self::default() };
        attr.with(flag::DISABLED).with(flag::EXCLUDE_KERNEL)
    }

    pub fn with(self, flag: u32) -> Self {
        Self { flags: self.flags | flag_bit(flag), ..self }
    }

    pub fn without(self, flag: u32) -> Self {
        Self { flags: self.flags & !flag_bit(flag), ..self }
    }

    pub fn has(&self, flag: u32) -> bool {
        self.flags & flag_bit(flag) != 0
    }

    /// Counts in the kernel too.
    pub fn in_kernel(self) -> Self {
        self.without(flag::EXCLUDE_KERNEL)
    }

    pub fn fields(self, fields: u64) -> Self {
        Self { sample_type: self.sample_type | fields, ..self }
    }

    pub fn regs_user(self, mask: RegMask) -> Self {
        Self { regs_user: mask.bits(), ..self.fields(field::REGS_USER) }
    }

    pub fn regs_intr(self, mask: RegMask) -> Self {
        Self { regs_intr: mask.bits(), ..self.fields(field::REGS_INTR) }
    }

    /// Asks for `IP` and both dumps.
    pub fn dumps(self, mask: RegMask) -> Self {
        self.fields(field::IP).regs_user(mask).regs_intr(mask)
    }

    pub fn stack(self, bytes: u32) -> Self {
        Self { stack_user: bytes, ..self.fields(field::STACK_USER) }
    }

    pub fn stack_bytes(&self) -> usize {
        self.stack_user as usize
    }

    pub fn without_regs_intr(self) -> Self {
        Self { sample_type: self.sample_type & !field::REGS_INTR, regs_intr: 0, ..self }
    }

    pub fn layout(&self) -> Layout {
        Layout {
            endian: Endian::NATIVE,
            sample_type: self.sample_type,
            read_format: self.read_format,
            branch_sample_type: self.branch_sample_type,
            regs_user: RegMask::from_bits(self.regs_user),
            regs_intr: RegMask::from_bits(self.regs_intr),
        }
    }
}
