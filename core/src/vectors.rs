// SPDX-License-Identifier: GPL-2.0-only

//! Writes the block of vector and predicate registers that may follow a dump.
//!
//! Registers go from the CPU straight into the ring. Only where a page ends, or where the event
//! wants less than a whole register, do they pass through a buffer on the stack.

use core::cell::Cell;

use perf_regs_uapi::RegMask;
use perf_regs_uapi::vector::{HEADER_WORDS, Kind, MAX_WORDS, Request, Selection};

use crate::dump::Ring;

const WORD: usize = size_of::<u64>();
/// All of NEON's registers fit, and all of AVX's.
const BUFFER_WORDS: usize = 2 * MAX_WORDS as usize;
/// The most that a record can hold.
const RECORD_WORDS: usize = u16::MAX as usize / WORD;
/// The most that the perf core allows for counter values and raw data, and 4 KiB for the rest.
const OTHER_WORDS: usize = ((16 + 8 + 4) << 10) / WORD;

/// What a machine serves of one [`Kind`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offer {
    /// The registers' numbers.
    pub numbers: RegMask,
    /// Whether an event must ask for all of them or none.
    pub is_whole: bool,
    /// Each number of words that it may ask for.
    pub widths: RegMask,
}

impl Offer {
    /// Nothing.
    pub const NONE: Self =
        Self { numbers: RegMask::EMPTY, is_whole: false, widths: RegMask::EMPTY };

    /// Any of `numbers`, from `fewest` words up to those that hold `longest` bytes.
    pub fn up_to(numbers: RegMask, fewest: u32, longest: usize) -> Self {
        let most = u32::try_from(longest.div_ceil(WORD)).unwrap_or(u32::MAX);
        match (fewest..=MAX_WORDS.into()).contains(&most) {
            true => Self { numbers, is_whole: false, widths: RegMask::range(fewest, most) },
            false => Self::NONE,
        }
    }

    /// Both dumps of an event share a width, so one that wants no register may still have it.
    fn allows(&self, Selection { mask, words }: Selection) -> bool {
        let has_width = self.widths.contains(words.into());
        match (mask.is_empty(), self.is_whole) {
            (true, _) => has_width || words == 0,
            (false, true) => has_width && mask == self.numbers,
            (false, false) => has_width && mask.without(self.numbers).is_empty(),
        }
    }
}

/// Where the current task's registers of one [`Kind`] are. Whatever a place lacks is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place<'a, S> {
    /// They are in their initial state.
    Nowhere,
    /// In the CPU.
    Cpu {
        /// How to store them.
        store: S,
        /// The length of each, which is at most [`MAX_WORDS`].
        bytes: usize,
        /// Those that can be read, which are the lowest.
        numbers: RegMask,
    },
    /// Where the kernel has saved them.
    Memory {
        /// The low parts of the registers, lowest number first, and then their high parts.
        parts: [&'a [u8]; 2],
        /// The length of each part. If there are high parts, it is whole words.
        bytes: usize,
    },
}

/// An architecture's vector unit, while the current task is stopped at its user frame.
pub trait Unit {
    /// The instructions that can store registers.
    type Store: Copy;

    /// General registers that an event cannot have together with vectors.
    const DISPLACED: RegMask = RegMask::EMPTY;

    /// What this machine serves.
    fn offer(&self, kind: Kind) -> Offer;

    /// Where to get the registers for an event that wants `words` of each.
    fn place(&self, kind: Kind, words: usize) -> Place<'_, Self::Store>;

    /// Stores the registers of `mask`, each `words` after the one before, as [`Unit::place`] has
    /// said. `to` has room for the whole of each.
    fn store(&self, store: Self::Store, mask: RegMask, to: &[Cell<u64>], words: usize);
}

/// `perf_simd_reg_validate`: whether a dump may ask for this.
pub fn is_valid(unit: &impl Unit, request: &Request) -> bool {
    let [vectors, predicates] = [Kind::Vector, Kind::Predicate].map(|kind| unit.offer(kind));
    vectors != Offer::NONE
        && vectors.allows(request.vectors)
        && predicates.allows(request.predicates)
}

/// Whether an event's blocks go with its `general` registers, and fit a record beside the longest
/// call chain that it may have. A stack dump shrinks by itself.
pub fn fits<U: Unit>(blocks: [Option<Request>; 2], general: RegMask, chain: usize) -> bool {
    let words: usize = blocks.iter().flatten().map(Request::block_words).sum();
    (general & U::DISPLACED).is_empty() && words + chain + OTHER_WORDS <= RECORD_WORDS
}

/// Writes a block that says that it has no registers.
#[inline(always)]
pub fn write_none(ring: &mut impl Ring) {
    put(ring, [0; HEADER_WORDS]);
}

/// Writes the block of a valid `request`, for which the record must have room.
#[inline(always)]
pub fn write(ring: &mut impl Ring, request: &Request, unit: &impl Unit) {
    let Request { vectors, predicates } = *request;
    let counts = [vectors, predicates].map(|it| if it.mask.is_empty() { 0 } else { it.mask.len() });
    put(ring, [counts[0] as u64, vectors.words.into(), counts[1] as u64, predicates.words.into()]);
    list(ring, unit, Kind::Vector, vectors, counts[0]);
    list(ring, unit, Kind::Predicate, predicates, counts[1]);
}

#[inline(always)]
fn list<U: Unit>(ring: &mut impl Ring, unit: &U, kind: Kind, wanted: Selection, count: usize) {
    if count == 0 {
        return;
    }
    let (mask, words) = (wanted.mask, usize::from(wanted.words));
    let place = unit.place(kind, words);
    match (place, ring.page().get(..=count * words)) {
        (Place::Cpu { store, bytes, numbers }, Some(room))
            if bytes == words * WORD && mask.without(numbers).is_empty() =>
        {
            unit.store(store, mask, room, words);
            ring.advance(count * words);
        }
        _ => in_parts(ring, unit, &place, mask, words),
    }
}

/// Writes as many registers at a time as fit the buffer.
#[inline(never)]
fn in_parts<U: Unit>(
    ring: &mut impl Ring,
    unit: &U,
    place: &Place<U::Store>,
    mut left: RegMask,
    words: usize,
) {
    // The next register's store overwrites what a long one has too much. The last needs room.
    let excess = match *place {
        Place::Cpu { bytes, .. } => bytes.div_ceil(WORD).saturating_sub(words),
        _ => 0,
    };
    let Some(most @ 1..) = BUFFER_WORDS.saturating_sub(excess).checked_div(words) else { return };
    while !left.is_empty() {
        let (mask, count) = lowest(left, most);
        left = left.without(mask);
        let buffer = [const { Cell::new(0) }; BUFFER_WORDS];
        match *place {
            Place::Nowhere => {}
            Place::Cpu { store, numbers, .. } => {
                unit.store(store, mask & numbers, &buffer, words);
                if !mask.without(numbers).is_empty() {
                    buffer.iter().skip((mask & numbers).len() * words).for_each(|it| it.set(0));
                }
            }
            Place::Memory { parts, bytes } => {
                let mut slots = buffer.iter();
                for number in mask.iter() {
                    let mut saved = saved_words(parts, bytes, number as usize);
                    slots.by_ref().take(words).for_each(|it| it.set(saved.next().unwrap_or(0)));
                }
            }
        }
        copy(ring, buffer.get(..count * words).unwrap_or_default());
    }
}

/// Up to `most` of the lowest numbers, and how many those are.
fn lowest(mask: RegMask, most: usize) -> (RegMask, usize) {
    match mask.len() {
        count if count <= most => (mask, count),
        _ => (mask.iter().take(most).collect(), most),
    }
}

/// The words of one saved register. A part that is empty is in its initial state.
fn saved_words(parts: [&[u8]; 2], bytes: usize, number: usize) -> impl Iterator<Item = u64> {
    parts.into_iter().flat_map(move |part| {
        let own = part.get(number * bytes..(number + 1) * bytes).unwrap_or_default();
        (0..bytes.div_ceil(WORD)).map(move |index| {
            let rest = own.get(index * WORD..).unwrap_or_default();
            let short = || rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
            rest.first_chunk().map_or_else(short, |&word| u64::from_le_bytes(word))
        })
    })
}

#[inline(always)]
fn put(ring: &mut impl Ring, header: [u64; HEADER_WORDS]) {
    match ring.page().get(..=HEADER_WORDS) {
        Some(room) => {
            room.iter().zip(header).for_each(|(slot, word)| slot.set(word));
            ring.advance(HEADER_WORDS);
        }
        None => copy(ring, &header.map(Cell::new)),
    }
}

#[inline(never)]
fn copy(ring: &mut impl Ring, mut words: &[Cell<u64>]) {
    while !words.is_empty() {
        let page = ring.page();
        let (now, later) = words.split_at_checked(page.len()).unwrap_or((words, &[]));
        page.iter().zip(now).for_each(|(slot, word)| slot.set(word.get()));
        words = later;
        ring.leave(page.len().saturating_sub(now.len()));
    }
}
