//! `perf_event_attr`.

use perf_regs_uapi::sample::{Layout, field};
use perf_regs_uapi::vector::{Request, Selection};
use perf_regs_uapi::{Endian, RegMask};

/// The types of event that have the same number on every kernel: `PERF_TYPE_*`.
#[expect(missing_docs, reason = "perf_event_open(2) describes each")]
pub mod pmu {
    pub const HARDWARE: u32 = 0;
    pub const SOFTWARE: u32 = 1;
    pub const TRACEPOINT: u32 = 2;
    pub const CACHE: u32 = 3;
    pub const RAW: u32 = 4;
    pub const BREAKPOINT: u32 = 5;
}

/// Positions among the bit fields of `perf_event_attr`.
#[expect(missing_docs, reason = "perf_event_open(2) describes each")]
pub mod flag {
    pub const DISABLED: u32 = 0;
    pub const INHERIT: u32 = 1;
    pub const PINNED: u32 = 2;
    pub const EXCLUSIVE: u32 = 3;
    pub const EXCLUDE_USER: u32 = 4;
    pub const EXCLUDE_KERNEL: u32 = 5;
    pub const EXCLUDE_HV: u32 = 6;
    pub const EXCLUDE_IDLE: u32 = 7;
    pub const MMAP: u32 = 8;
    pub const COMM: u32 = 9;
    pub const FREQ: u32 = 10;
    pub const ENABLE_ON_EXEC: u32 = 12;
    pub const TASK: u32 = 13;
    pub const WATERMARK: u32 = 14;
    /// The first of the two bits of `precise_ip`.
    pub const PRECISE: u32 = 15;
    pub const MMAP_DATA: u32 = 17;
    pub const SAMPLE_ID_ALL: u32 = 18;
    pub const EXCLUDE_HOST: u32 = 19;
    pub const EXCLUDE_GUEST: u32 = 20;
    pub const EXCLUDE_CALLCHAIN_KERNEL: u32 = 21;
    pub const EXCLUDE_CALLCHAIN_USER: u32 = 22;
    pub const MMAP2: u32 = 23;
    pub const COMM_EXEC: u32 = 24;
    pub const USE_CLOCKID: u32 = 25;
    pub const CONTEXT_SWITCH: u32 = 26;
    pub const WRITE_BACKWARD: u32 = 27;
    pub const REMOVE_ON_EXEC: u32 = 36;
    pub const SIGTRAP: u32 = 37;
}

/// `perf_event_attr`, as Linux 7.3 has it. Without vector registers its `size` is that of 4.9.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "perf_event_open(2) describes each")]
pub struct Attr {
    pub kind: u32,
    pub size: u32,
    pub config: u64,
    /// Or the frequency, with [`flag::FREQ`].
    pub period: u64,
    pub sample_type: u64,
    pub read_format: u64,
    flags: u64,
    /// In samples, or in bytes with [`flag::WATERMARK`].
    pub wakeup: u32,
    pub bp_type: u32,
    /// Also `config1`.
    pub bp_addr: u64,
    /// Also `config2`.
    pub bp_len: u64,
    pub branch_sample_type: u64,
    regs_user: u64,
    stack_user: u32,
    pub clockid: i32,
    regs_intr: u64,
    aux_watermark: u32,
    pub max_stack: u16,
    reserved: u16,
    unused: [u64; 4],
    has_vectors: u16,
    predicate_words: u16,
    vector_words: u16,
    padding: u16,
    /// For `REGS_INTR`, then for `REGS_USER`.
    predicates: [u32; 2],
    vectors: [u64; 2],
}

/// `PERF_ATTR_SIZE_VER5`.
const OLD_SIZE: u32 = 112;
/// `PERF_ATTR_SIZE_VER10`.
const _: () = assert!(size_of::<Attr>() == 176);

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
        let attr = Self { kind, size: OLD_SIZE, config, period, ..Self::default() };
        attr.with(flag::DISABLED).with(flag::EXCLUDE_KERNEL)
    }

    /// Sets a [`flag`].
    pub fn with(self, flag: u32) -> Self {
        Self { flags: self.flags | flag_bit(flag), ..self }
    }

    /// Clears a [`flag`].
    pub fn without(self, flag: u32) -> Self {
        Self { flags: self.flags & !flag_bit(flag), ..self }
    }

    /// Whether a [`flag`] is set.
    pub fn has(&self, flag: u32) -> bool {
        self.flags & flag_bit(flag) != 0
    }

    /// Sets or clears a [`flag`].
    pub fn set(&mut self, flag: u32, on: bool) {
        *self = if on { self.with(flag) } else { self.without(flag) };
    }

    /// Where `precise_ip` has its low and its high bit.
    const PRECISE_BITS: [u32; 2] = match Endian::NATIVE {
        Endian::Little => [flag::PRECISE, flag::PRECISE + 1],
        Endian::Big => [flag::PRECISE + 1, flag::PRECISE],
    };

    /// `precise_ip`.
    pub fn precision(&self) -> u8 {
        let [low, high] = Self::PRECISE_BITS.map(|bit| u8::from(self.has(bit)));
        high << 1 | low
    }

    /// Sets `precise_ip`, which is at most 3.
    pub fn set_precision(&mut self, level: u8) {
        self.set(Self::PRECISE_BITS[0], level & 1 != 0);
        self.set(Self::PRECISE_BITS[1], level & 2 != 0);
    }

    /// The struct as the kernel reads it.
    #[expect(unsafe_code)]
    pub fn as_bytes(&self) -> &[u8] {
        // SAFETY: The struct has only numbers, and no padding between or after them.
        let all =
            unsafe { core::slice::from_raw_parts((&raw const *self).cast(), size_of::<Self>()) };
        all.get(..self.size as usize).unwrap_or(all)
    }

    /// Counts in the kernel too.
    pub fn in_kernel(self) -> Self {
        self.without(flag::EXCLUDE_KERNEL)
    }

    /// Asks for more sample fields.
    pub fn fields(self, fields: u64) -> Self {
        Self { sample_type: self.sample_type | fields, ..self }
    }

    /// Asks for the task's registers.
    pub fn regs_user(self, mask: RegMask) -> Self {
        Self { regs_user: mask.bits(), ..self.fields(field::REGS_USER) }
    }

    /// Asks for the registers at the interrupt.
    pub fn regs_intr(self, mask: RegMask) -> Self {
        Self { regs_intr: mask.bits(), ..self.fields(field::REGS_INTR) }
    }

    /// Asks for `IP` and both dumps.
    pub fn dumps(self, mask: RegMask) -> Self {
        self.fields(field::IP).regs_user(mask).regs_intr(mask)
    }

    /// Asks for vector registers in `dump`, which is `field::REGS_USER` or `field::REGS_INTR`. The
    /// two share their widths.
    pub fn vectors(mut self, dump: u64, request: &Request) -> Self {
        let (Request { vectors, predicates }, index) =
            (request, usize::from(dump == field::REGS_USER));
        (self.vectors[index], self.vector_words) = (vectors.mask.bits(), vectors.words);
        (self.predicates[index], self.predicate_words) =
            (predicates.mask.bits() as u32, predicates.words);
        Self { size: size_of::<Self>() as u32, has_vectors: 1, ..self.fields(dump) }
    }

    /// The vector registers that it asks for in `dump`.
    pub fn vector_request(&self, dump: u64) -> Option<Request> {
        let index = usize::from(dump == field::REGS_USER);
        (self.has_vectors != 0 && self.sample_type & dump != 0).then(|| Request {
            vectors: Selection::new(self.vectors[index], self.vector_words),
            predicates: Selection::new(self.predicates[index].into(), self.predicate_words),
        })
    }

    /// Asks for a stack dump.
    pub fn stack(self, bytes: u32) -> Self {
        Self { stack_user: bytes, ..self.fields(field::STACK_USER) }
    }

    /// The size of the stack dump that it asks for.
    pub fn stack_bytes(&self) -> usize {
        self.stack_user as usize
    }

    /// Takes back [`Self::regs_intr`].
    pub fn without_regs_intr(self) -> Self {
        Self { sample_type: self.sample_type & !field::REGS_INTR, regs_intr: 0, ..self }
    }

    /// The shape of its samples.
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
