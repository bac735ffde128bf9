// SPDX-License-Identifier: GPL-2.0-only

//! Writes a `REGS_USER` or `REGS_INTR` dump in one pass, straight into the ring buffer.
//!
//! The pass is unrolled over register numbers, so that every value comes from a constant offset
//! and the mask is only ever tested against constants: no bit scan, no table, and no state to
//! prepare. Numbers go in groups of eight. A group that the mask wants whole is copied as a block,
//! one that it does not want costs a test, and the rest are picked bit by bit.
//!
//! Room is checked once, for the longest dump that there is. The last words of a page, where that
//! may not fit, are filled by a plain loop.

use core::cell::Cell;
use core::marker::PhantomData;

use perf_regs_uapi::{Abi, RegMask};

use crate::Backend;

/// The write position in a record that has been reserved in a ring of pages.
///
/// A backward ring differs only in where its records start, so it needs nothing special here.
pub trait Ring {
    /// The words from the write position to the end of its page: at least one. Those past the
    /// record belong to the reader or to a nested writer, so they are shared and left alone.
    fn page(&self) -> &[Cell<u64>];

    /// Moves forward until only `words` of the page are left, and on to the next page if none is.
    fn leave(&mut self, words: usize);

    /// Moves forward by `words`, which are fewer than the page has.
    #[inline(always)]
    fn advance(&mut self, words: usize) {
        self.leave(self.page().len().saturating_sub(words));
    }
}

/// Writes the dump of `frame`. The record must have room for it, `mask` must be valid, and `abi`
/// not none.
#[inline(always)]
pub fn write<B: Backend>(
    ring: &mut impl Ring,
    abi: Abi,
    mask: RegMask,
    backend: B,
    frame: &B::Frame,
) {
    pass(ring, abi.word() as usize, mask, Frame { backend, frame });
}

/// Writes a dump in which every register but the pc is 0.
#[inline(always)]
pub fn write_blank<B: Backend>(ring: &mut impl Ring, abi: Abi, mask: RegMask, pc: u64) {
    pass(
        ring,
        abi.word() as usize,
        mask,
        Blank::<B> { pc, at: B::pc_numbers(abi), backend: PhantomData },
    );
}

/// Writes a dump without registers.
#[inline(always)]
pub fn write_none(ring: &mut impl Ring) {
    put(ring, Abi::NONE.word());
}

/// Where the values of a dump come from.
trait Source {
    const GENERAL: RegMask;
    fn general(&self, number: u32) -> u64;
    fn extended(&self, number: u32) -> u64;
}

struct Frame<'a, B: Backend> {
    backend: B,
    frame: &'a B::Frame,
}

impl<B: Backend> Source for Frame<'_, B> {
    const GENERAL: RegMask = B::ARCH.general;

    #[inline(always)]
    fn general(&self, number: u32) -> u64 {
        self.backend.general(self.frame, number)
    }

    fn extended(&self, number: u32) -> u64 {
        self.backend.extended(self.frame, number)
    }
}

struct Blank<B> {
    pc: u64,
    at: RegMask,
    backend: PhantomData<B>,
}

impl<B: Backend> Source for Blank<B> {
    const GENERAL: RegMask = B::ARCH.general;

    #[inline(always)]
    fn general(&self, number: u32) -> u64 {
        // The first test is constant, and spares all other numbers the second.
        let may_be_pc = B::pc_numbers(Abi::BITS_32) | B::pc_numbers(Abi::BITS_64);
        if may_be_pc.contains(number) && self.at.contains(number) { self.pc } else { 0 }
    }

    fn extended(&self, _number: u32) -> u64 {
        0
    }
}

#[inline(always)]
fn put(ring: &mut impl Ring, word: u64) {
    if let [first, rest @ ..] = ring.page() {
        first.set(word);
        ring.leave(rest.len());
    }
}

/// Repeats a statement with `$i` from 0 to 7, whatever the optimiser thinks of unrolling.
macro_rules! eight_times {
    (|$i:ident| $body:expr) => { eight_times!($i, $body, 0 1 2 3 4 5 6 7) };
    ($i:ident, $body:expr, $($n:literal)+) => { $({ let $i: u32 = $n; $body; })+ };
}

/// Writes `abi` unless it is 0, then the values. Out of line, so that the pass exists once although
/// a page's end resumes it.
#[inline(never)]
fn pass<S: Source>(ring: &mut impl Ring, abi: usize, mask: RegMask, source: S) {
    // The ABI word, every general register, and a word to spare so that the page cannot fill up.
    // With a constant length, the compiler drops the check that each store would need.
    let Some(room) = ring.page().get(..S::GENERAL.len() + 2) else {
        return end_page(ring, abi, mask, source);
    };
    let mut rest = room;
    if abi != 0 {
        take(&mut rest, abi as u64);
    }
    eight_times!(|i| group(&mut rest, mask, &source, 8 * i));
    ring.advance((rest.as_ptr().addr() - room.as_ptr().addr()) / size_of::<u64>());
    if !mask.without(S::GENERAL).is_empty() {
        extended(ring, mask.without(S::GENERAL), source);
    }
}

/// Writes as much as the page has room for, one register at a time, and leaves the rest to the
/// pass.
#[cold]
#[inline(never)]
fn end_page<S: Source>(ring: &mut impl Ring, abi: usize, mask: RegMask, source: S) {
    let (mut page, mut left) = (ring.page(), mask);
    if abi != 0 {
        take(&mut page, abi as u64);
    }
    for number in (mask & S::GENERAL).iter().take(page.len()) {
        take(&mut page, look_up(&source, number));
        left = RegMask::from_bits(left.bits() & left.bits().wrapping_sub(1));
    }
    ring.leave(page.len());
    if (left & S::GENERAL).is_empty() {
        extended(ring, left, source);
    } else {
        pass(ring, 0, left, source);
    }
}

/// Out of line, or the loop around it would first copy every register to the stack.
#[inline(never)]
fn look_up(source: &impl Source, number: u32) -> u64 {
    source.general(number)
}

/// The extended registers have the highest numbers. They may take a call into C, and are kept apart
/// so that the pass saves no registers.
#[inline(never)]
fn extended(ring: &mut impl Ring, mask: RegMask, source: impl Source) {
    for number in mask.iter() {
        put(ring, source.extended(number));
    }
}

/// Writes the registers from `first` to `first + 7` that are in `mask`.
#[inline(always)]
fn group<S: Source>(room: &mut &[Cell<u64>], mask: RegMask, source: &S, first: u32) {
    let served = S::GENERAL & RegMask::range(first, first + 7);
    if served.without(mask).is_empty() {
        eight_times!(|i| if i.is_multiple_of(2) {
            pair(room, served, source, first + i)
        });
    } else if !(mask & served).is_empty() {
        eight_times!(|i| pick(room, mask & served, source, first + i));
    }
}

/// Reads two neighbours before it writes them, since arm64 has a load and a store for two words.
#[inline(always)]
fn pair(room: &mut &[Cell<u64>], served: RegMask, source: &impl Source, first: u32) {
    let (low, high) = (source.general(first), source.general(first + 1));
    if served.contains(first) {
        take(room, low);
    }
    if served.contains(first + 1) {
        take(room, high);
    }
}

#[inline(always)]
fn pick(room: &mut &[Cell<u64>], mask: RegMask, source: &impl Source, number: u32) {
    if mask.contains(number) {
        take(room, source.general(number));
    }
}

/// Fills the first word of `room`, and takes it off.
#[inline(always)]
fn take(room: &mut &[Cell<u64>], value: u64) {
    if let Some(word) = room.split_off_first() {
        word.set(value);
    }
}
