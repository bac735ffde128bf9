//! Where an event's samples have their fields.

use perf_regs_uapi::sample::{Layout, field};
use perf_regs_uapi::{Arch, RegMask};

/// The fields that every sample has.
const NEEDED: u64 = field::IP | field::TID | field::TIME;
/// The fields of one word that come after those.
const PLAIN: u64 = field::ADDR | field::CPU | field::PERIOD;
const LISTS: u64 = field::READ | field::CALLCHAIN | field::RAW;
const DUMPS: u64 = field::REGS_USER | field::STACK_USER;

pub(super) const MOST_PLAIN: usize = PLAIN.count_ones() as usize;
pub(super) const MOST_REGISTERS: usize = 48;

/// The layout of an event's samples, as positions of 64-bit words.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub(super) has_id: bool,
    pub(super) plain: usize,
    counters: usize,
    pub(super) has_chain: bool,
    has_raw: bool,
    /// It is 0 if the samples have no dumps.
    pub(super) registers: usize,
    pub(super) pc: usize,
    pub(super) sp: usize,
}

impl Shape {
    /// The shape of samples with this layout, if the stream can carry them. Their `READ` field has
    /// `counters` words, which only an encoder needs to know.
    pub fn new(layout: &Layout, arch: &Arch, counters: usize) -> Option<Self> {
        let (fields, mask) = (layout.sample_type, layout.regs_user);
        let has_dumps = fields & DUMPS == DUMPS && mask.contains(arch.pc) && mask.contains(arch.sp);
        let dumps = if has_dumps && mask.len() <= MOST_REGISTERS { DUMPS } else { 0 };
        let place = |number| mask.without(RegMask::range(number, 63)).len();
        (fields & !(field::IDENTIFIER | PLAIN | LISTS) == NEEDED | dumps).then(|| Self {
            has_id: fields & field::IDENTIFIER != 0,
            plain: (fields & PLAIN).count_ones() as usize,
            counters,
            has_chain: fields & field::CALLCHAIN != 0,
            has_raw: fields & field::RAW != 0,
            registers: if has_dumps { mask.len() } else { 0 },
            pc: place(arch.pc),
            sp: place(arch.sp),
        })
    }

    /// The call chain of a sample, which is given with its header.
    pub fn call_chain<'a>(&self, record: &'a [u64]) -> Option<&'a [u64]> {
        let before = 1 + usize::from(self.has_id) + 3 + self.plain + self.counters;
        let (&count, rest) = record.get(before..).filter(|_| self.has_chain)?.split_first()?;
        rest.get(..count as usize)
    }

    /// How many words at the start of `rest` are counter values, the call chain and the raw data.
    #[inline]
    pub(super) fn lists(&self, rest: &[u64]) -> Option<usize> {
        let mut words = self.counters;
        if self.has_chain {
            words += 1 + usize::from(*rest.get(words)? as u16);
        }
        if self.has_raw {
            let [bytes, _]: [u32; 2] = bytemuck::cast(*rest.get(words)?);
            words += (4 + usize::from(bytes as u16)).div_ceil(8);
        }
        Some(words)
    }
}
