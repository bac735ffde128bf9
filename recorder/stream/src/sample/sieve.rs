//! Which words unwinding can need.
//!
//! A rule reads a return address, which points at code, or the address of a frame, which lies near
//! the word that holds it. A return address of 0 ends a stack. A few rules multiply by a small
//! number: arm64's vector length, or a count that hand-written code keeps in a register.

use alloc::vec::Vec;

/// What a decoded sample has in place of a word that the sieve dropped. No task has anything mapped
/// there, and the sieve keeps no word that has this value.
pub const DROPPED: u64 = 0xbad;

/// A register is kept if it is less than this.
pub(super) const SMALL_REGISTER: u32 = 1 << 10;
/// A saved vg is less than this.
pub(super) const SMALL_VG: u32 = 33;
/// An aligned address is kept if it is this near: the usual limit of a stack's size.
pub(super) const NEAR: u32 = 8 << 20;

/// A bit of the filter stands for the addresses that agree in the ten bits above this many.
const FILTER_SHIFT: u32 = 20;
const FILTER_BITS: usize = 1 << 10;

/// The addresses at which a process has had code since its `exec`. Nothing is ever taken out, since
/// the kernel does not report what is unmapped.
#[derive(Clone, Debug, Default)]
pub struct Code {
    /// Sorted and apart. Each includes its end, which a call can return to.
    ranges: Vec<(u64, u64)>,
    /// It spares most words of data the search.
    filter: [u32; FILTER_BITS / 32],
}

impl Code {
    /// Whether all from `start` to `end` is code already.
    pub fn covers(&self, start: u64, end: u64) -> bool {
        self.end_of_range_at(start).is_some_and(|known| end <= known)
    }

    /// Adds a mapping.
    pub fn add(&mut self, mut start: u64, mut end: u64) {
        for step in (start >> FILTER_SHIFT..=end >> FILTER_SHIFT).take(FILTER_BITS) {
            let bit = step as usize % FILTER_BITS;
            self.filter[bit / 32] |= 1 << (bit % 32);
        }
        let first = self.ranges.partition_point(|range| range.1 < start);
        while let Some(&touched) = self.ranges.get(first).filter(|range| range.0 <= end) {
            (start, end) = (start.min(touched.0), end.max(touched.1));
            self.ranges.remove(first);
        }
        self.ranges.insert(first, (start, end));
    }

    /// False for most addresses that are not code, given their low half.
    #[inline]
    pub(super) fn may_contain(&self, address: u32) -> bool {
        let bit = (address >> FILTER_SHIFT) as usize % FILTER_BITS;
        self.filter[bit / 32] >> (bit % 32) & 1 != 0
    }

    pub(super) fn contains(&self, address: u64) -> bool {
        self.end_of_range_at(address).is_some()
    }

    /// The bits of a signed return address that are left without its signature.
    pub(super) fn address_bits(&self, sp: u64) -> u64 {
        u64::MAX >> (self.ranges.last().map_or(0, |range| range.1) | sp | 1).leading_zeros()
    }

    #[inline]
    fn end_of_range_at(&self, address: u64) -> Option<u64> {
        let range = self.ranges.get(self.ranges.partition_point(|range| range.1 < address))?;
        (range.0 <= address).then_some(range.1)
    }
}
