//! The code in one address space.

use std::cmp::Ordering;
use std::ops::{Bound, Range};

use rpds::RedBlackTreeMapSync;

use super::modules::{Backing, ModuleId};
use crate::rule::UnwindAbi;

#[derive(Clone, Copy)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    /// Where `start` is in the file.
    pub offset: u64,
    pub module: ModuleId,
    pub backing: Backing,
}

impl Mapping {
    pub fn contains(&self, address: u64) -> bool {
        self.start <= address && address < self.end
    }

    pub fn file_offset(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start).wrapping_add(self.offset)
    }
}

/// Addresses from `first` to `last`. Spans that overlap count as equal, so a look-up among disjoint
/// ones finds any that it touches.
#[derive(Clone, Copy)]
struct Span {
    first: u64,
    last: u64,
}

impl Ord for Span {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        if self.last < other.first {
            Ordering::Less
        } else if other.last < self.first {
            Ordering::Greater
        } else {
            Ordering::Equal
        }
    }
}

impl PartialOrd for Span {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Span {}

/// The executable part of an address space.
#[derive(Clone, Default)]
pub struct Space {
    /// Disjoint. A child shares the tree with its parent, and a change copies only one path in it.
    mappings: RedBlackTreeMapSync<Span, Mapping>,
    /// Two spaces with the same version have the same mappings.
    pub version: u64,
    /// Where the vDSO starts.
    pub vdso: Option<u64>,
    /// The ABI of its last sample, until the mappings change.
    pub abi: Option<&'static UnwindAbi>,
}

impl Space {
    /// Lowest first.
    pub fn mappings(&self) -> impl Iterator<Item = &Mapping> {
        self.mappings.values()
    }

    /// The highest address that has code, or 0.
    pub fn highest(&self) -> u64 {
        self.mappings.last().map_or(0, |(span, _)| span.last)
    }

    #[inline]
    pub fn find(&self, address: u64) -> Option<Mapping> {
        self.mappings.get(&Span { first: address, last: address }).copied()
    }

    /// The nearest mapping that starts at or below `address`, and the nearest above.
    pub fn around(&self, address: u64) -> [Option<Mapping>; 2] {
        let span = Span { first: address, last: address };
        let below = self.mappings.range(..=span).next_back();
        let above = self.mappings.range((Bound::Excluded(span), Bound::Unbounded)).next();
        [below, above].map(|it| it.map(|(_, mapping)| *mapping))
    }

    /// Maps a module's `code` from `offset` on, or else data. No space has had `version` yet.
    pub fn map(
        &mut self,
        Range { start, end }: Range<u64>,
        mut offset: u64,
        code: Option<(ModuleId, Backing)>,
        version: u64,
    ) {
        match code {
            Some((_, Backing::Vdso)) => (self.vdso, offset) = (Some(start), 0),
            // Code without a file is known by its address.
            Some((_, Backing::Anonymous)) => offset = start,
            _ => {}
        }
        // Most records are of data, and a new version would void every shortcut.
        if code.is_some() || self.has_code_in(start, end) {
            self.version = version;
        }
        let mapping = code.map(|(module, backing)| Mapping { start, end, offset, module, backing });
        self.replace(start, end, mapping);
    }

    fn has_code_in(&self, start: u64, end: u64) -> bool {
        start < end && self.mappings.contains_key(&Span { first: start, last: end - 1 })
    }

    /// Puts `new`, or nothing, in the place of whatever lies from `start` to `end`.
    fn replace(&mut self, start: u64, end: u64, new: Option<Mapping>) {
        if start >= end {
            return;
        }
        let covered = Span { first: start, last: end - 1 };
        while let Some((&span, &old)) = self.mappings.get_key_value(&covered) {
            self.mappings.remove_mut(&span);
            self.abi = None;
            if old.start < start {
                self.insert(Mapping { end: start, ..old });
            }
            if old.end > end {
                self.insert(Mapping { start: end, offset: old.file_offset(end), ..old });
            }
        }
        if let Some(new) = new {
            self.insert(new);
        }
    }

    fn insert(&mut self, mapping: Mapping) {
        self.mappings.insert_mut(Span { first: mapping.start, last: mapping.end - 1 }, mapping);
        self.abi = None;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        /// Against a model that keeps the file offset of every byte.
        #[test]
        fn a_mapping_hides_exactly_what_it_covers(
            changes in prop::collection::vec((0..32u64, 0..32u64, any::<Option<u16>>()), 0..12),
        ) {
            let (mut space, mut model) = (Space::default(), [None; 64]);
            for (start, len, offset) in changes {
                let (end, offset) = (start + len, offset.map(u64::from));
                let code = offset.map(|_| (ModuleId::default(), Backing::File));
                space.map(start..end, offset.unwrap_or(0), code, 1);
                for address in start..end {
                    model[address as usize] = offset.map(|offset| offset + address - start);
                }
            }
            for (address, offset) in (0..).zip(model) {
                prop_assert_eq!(space.find(address).map(|m| m.file_offset(address)), offset);
            }
        }
    }
}
