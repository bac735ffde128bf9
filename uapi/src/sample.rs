// SPDX-License-Identifier: MIT OR Apache-2.0

//! The body of a `PERF_RECORD_SAMPLE`, as it stands in a ring buffer or a `perf.data`.
//!
//! ```
//! use perf_regs_uapi::sample::{Layout, Sample, field};
//! use perf_regs_uapi::{Endian, x86::Reg};
//!
//! let layout = Layout {
//!     sample_type: field::IP | field::REGS_USER,
//!     regs_user: Reg::Sp.mask(),
//!     ..Layout::new(Endian::Little)
//! };
//! let body = [0x40_1000u64, 2, 0x7ffc_0000].map(u64::to_le_bytes).concat();
//! let sample = Sample::parse(&body, &layout)?;
//! assert_eq!(sample.ip, Some(0x40_1000));
//! assert_eq!(sample.regs_user.unwrap().get(Reg::Sp.number()), Some(0x7ffc_0000));
//! # Ok::<(), perf_regs_uapi::Truncated>(())
//! ```

use crate::words::Cursor;
use crate::{Dump, Endian, RegMask, Truncated, Words};

/// The bits of `perf_event_attr::sample_type`: `PERF_SAMPLE_*` without the prefix.
#[expect(missing_docs, reason = "perf_event_open(2) describes each")]
pub mod field {
    pub const IP: u64 = 1 << 0;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const WEIGHT: u64 = 1 << 14;
    pub const DATA_SRC: u64 = 1 << 15;
    pub const IDENTIFIER: u64 = 1 << 16;
    pub const TRANSACTION: u64 = 1 << 17;
    pub const REGS_INTR: u64 = 1 << 18;
    pub const PHYS_ADDR: u64 = 1 << 19;
    pub const AUX: u64 = 1 << 20;
    pub const CGROUP: u64 = 1 << 21;
    pub const DATA_PAGE_SIZE: u64 = 1 << 22;
    pub const CODE_PAGE_SIZE: u64 = 1 << 23;
    pub const WEIGHT_STRUCT: u64 = 1 << 24;
}

/// The `misc` field of a sample's header: `PERF_RECORD_MISC_*` without the prefix.
#[expect(missing_docs, reason = "perf_event_open(2) describes each")]
pub mod misc {
    pub const CPUMODE_MASK: u16 = 7;
    pub const KERNEL: u16 = 1;
    pub const USER: u16 = 2;
    pub const HYPERVISOR: u16 = 3;
    pub const GUEST_KERNEL: u16 = 4;
    pub const GUEST_USER: u16 = 5;
    pub const EXACT_IP: u16 = 1 << 14;
}

/// The markers in a call chain that say whose addresses follow: `PERF_CONTEXT_*`.
pub mod context {
    /// The kernel's.
    pub const KERNEL: u64 = -128i64 as u64;
    /// The task's.
    pub const USER: u64 = -512i64 as u64;
    /// The task's come in a later record. The next word is the cookie that this record will have.
    pub const USER_DEFERRED: u64 = -640i64 as u64;
    /// The lowest word that is a marker and not an address.
    pub const MAX: u64 = -4095i64 as u64;
}

const FORMAT_TIMES: u64 = 1 << 0 | 1 << 1;
const FORMAT_ID_AND_LOST: u64 = 1 << 2 | 1 << 4;
const FORMAT_GROUP: u64 = 1 << 3;
const BRANCH_HW_INDEX: u64 = 1 << 17;
const BRANCH_COUNTERS: u64 = 1 << 19;
/// A branch entry is its source, its target and a word of flags.
const BRANCH_WORDS: usize = 3;

/// The parts of an event's `perf_event_attr` that shape its samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The byte order of the kernel that wrote them.
    pub endian: Endian,
    /// `sample_type`: a set of [`field`] bits.
    pub sample_type: u64,
    /// `read_format`.
    pub read_format: u64,
    /// `branch_sample_type`.
    pub branch_sample_type: u64,
    /// `sample_regs_user`.
    pub regs_user: RegMask,
    /// `sample_regs_intr`.
    pub regs_intr: RegMask,
}

impl Layout {
    /// The layout of a sample with no fields.
    pub const fn new(endian: Endian) -> Self {
        Self {
            endian,
            sample_type: 0,
            read_format: 0,
            branch_sample_type: 0,
            regs_user: RegMask::EMPTY,
            regs_intr: RegMask::EMPTY,
        }
    }
}

/// A `BRANCH_STACK` field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branches<'a> {
    hw_index: Option<u64>,
    entries: Words<'a>,
}

/// One entry of a branch stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    /// The address of the branch instruction.
    pub from: u64,
    /// Where it went.
    pub to: u64,
    /// The bit fields of `perf_branch_entry`, undecoded.
    pub flags: u64,
}

impl<'a> Branches<'a> {
    /// The hardware's top-of-stack, if the event asked for it.
    pub const fn hw_index(&self) -> Option<u64> {
        self.hw_index
    }

    /// The entries, newest first.
    pub fn iter(&self) -> impl Iterator<Item = Branch> + Clone + use<'a> {
        let mut words = self.entries.iter();
        core::iter::from_fn(move || {
            Some(Branch { from: words.next()?, to: words.next()?, flags: words.next()? })
        })
    }
}

/// A `STACK_USER` field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stack<'a> {
    /// The bytes that the kernel could read, from the user stack pointer up.
    pub bytes: &'a [u8],
    /// The room that the record has for them. If they fill it, the stack may go on.
    pub reserved: usize,
}

/// A decoded sample. A field is `None` if the event did not ask for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "perf_event_open(2) describes each")]
pub struct Sample<'a> {
    /// From `IDENTIFIER` or `ID`.
    pub id: Option<u64>,
    pub ip: Option<u64>,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub time: Option<u64>,
    pub addr: Option<u64>,
    pub stream_id: Option<u64>,
    pub cpu: Option<u32>,
    pub period: Option<u64>,
    /// The counter values, without a group's leading count.
    pub read: Option<Words<'a>>,
    /// Addresses, with [`context`] markers among them.
    pub callchain: Option<Words<'a>>,
    pub raw: Option<&'a [u8]>,
    pub branches: Option<Branches<'a>>,
    pub regs_user: Option<Dump<'a>>,
    pub stack_user: Option<Stack<'a>>,
    pub weight: Option<u64>,
    pub data_src: Option<u64>,
    pub transaction: Option<u64>,
    pub regs_intr: Option<Dump<'a>>,
    pub phys_addr: Option<u64>,
    pub cgroup: Option<u64>,
    pub data_page_size: Option<u64>,
    pub code_page_size: Option<u64>,
    pub aux: Option<&'a [u8]>,
    /// Bytes after the last known field: a newer kernel's fields, or a malformed record.
    pub trailing: &'a [u8],
}

impl<'a> Sample<'a> {
    /// Decodes `body`, which is a record without its 8-byte header.
    pub fn parse(body: &'a [u8], layout: &Layout) -> Result<Self, Truncated> {
        let mut cursor = Cursor { rest: body, endian: layout.endian };
        macro_rules! take {
            ($bits:expr, $read:expr) => {
                if layout.sample_type & $bits != 0 { Some($read?) } else { None }
            };
        }
        let c = &mut cursor;
        let identifier = take!(field::IDENTIFIER, c.u64());
        // The fields are evaluated in the order written, which is the record's.
        Ok(Self {
            ip: take!(field::IP, c.u64()),
            pid: take!(field::TID, c.u32()),
            tid: take!(field::TID, c.u32()),
            time: take!(field::TIME, c.u64()),
            addr: take!(field::ADDR, c.u64()),
            id: take!(field::ID, c.u64()).or(identifier),
            stream_id: take!(field::STREAM_ID, c.u64()),
            cpu: take!(field::CPU, c.u32().and_then(|cpu| c.u32().and(Ok(cpu)))),
            period: take!(field::PERIOD, c.u64()),
            read: take!(field::READ, counters(c, layout.read_format)),
            callchain: take!(field::CALLCHAIN, c.u64().and_then(|count| c.words(count))),
            raw: take!(field::RAW, c.u32().and_then(|size| c.bytes(size.into()))),
            branches: take!(field::BRANCH_STACK, branches(c, layout.branch_sample_type)),
            regs_user: take!(field::REGS_USER, Dump::read(c, layout.regs_user)),
            stack_user: take!(field::STACK_USER, stack(c)),
            weight: take!(field::WEIGHT | field::WEIGHT_STRUCT, c.u64()),
            data_src: take!(field::DATA_SRC, c.u64()),
            transaction: take!(field::TRANSACTION, c.u64()),
            regs_intr: take!(field::REGS_INTR, Dump::read(c, layout.regs_intr)),
            phys_addr: take!(field::PHYS_ADDR, c.u64()),
            cgroup: take!(field::CGROUP, c.u64()),
            data_page_size: take!(field::DATA_PAGE_SIZE, c.u64()),
            code_page_size: take!(field::CODE_PAGE_SIZE, c.u64()),
            aux: take!(field::AUX, c.u64().and_then(|size| c.bytes(size))),
            trailing: c.rest,
        })
    }
}

fn counters<'a>(cursor: &mut Cursor<'a>, format: u64) -> Result<Words<'a>, Truncated> {
    let count = if format & FORMAT_GROUP != 0 { cursor.u64()? } else { 1 };
    let each = 1 + u64::from((format & FORMAT_ID_AND_LOST).count_ones());
    let times = (format & FORMAT_TIMES).count_ones().into();
    cursor.words(count.saturating_mul(each).saturating_add(times))
}

fn branches<'a>(cursor: &mut Cursor<'a>, kind: u64) -> Result<Branches<'a>, Truncated> {
    let count = cursor.u64()?;
    let hw_index = (kind & BRANCH_HW_INDEX != 0).then(|| cursor.u64()).transpose()?;
    let entries = cursor.words(count.saturating_mul(BRANCH_WORDS as u64))?;
    if kind & BRANCH_COUNTERS != 0 {
        cursor.words(count)?;
    }
    Ok(Branches { hw_index, entries })
}

fn stack<'a>(cursor: &mut Cursor<'a>) -> Result<Stack<'a>, Truncated> {
    let size = cursor.u64()?;
    if size == 0 {
        return Ok(Stack::default());
    }
    let room = cursor.bytes(size)?;
    let filled = Cursor { rest: room, endian: cursor.endian }.bytes(cursor.u64()?)?;
    Ok(Stack { bytes: filled, reserved: room.len() })
}
