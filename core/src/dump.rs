// SPDX-License-Identifier: GPL-2.0-only

//! Writes a `REGS_USER` or `REGS_INTR` dump in one pass, straight into the ring buffer.
//!
//! The pass is unrolled over register numbers, so that every value comes from a constant offset
//! and the mask is only ever tested against constants: no bit scan, no table, and no state to
//! prepare. Numbers go in groups of eight. A group that the mask wants whole is copied as a block,
//! one that it does not want costs a test, and the rest are picked bit by bit.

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
}

/// Writes the dump of `frame`. The record must have room for it, `mask` must be valid, and `abi` not none.
#[inline(always)]
pub fn write<B: Backend>(
    ring: &mut impl Ring,
    abi: Abi,
    mask: RegMask,
    backend: B,
    frame: &B::Frame,
) {
    pass(ring, abi.word() as u8, mask, Frame { backend, frame });
}

/// Writes a dump in which every register but the pc is 0.
#[inline(always)]
pub fn write_blank<B: Backend>(ring: &mut impl Ring, abi: Abi, mask: RegMask, pc: u64) {
    pass(
        ring,
        abi.word() as u8,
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
        B::general(self.frame, number)
    }

    fn extended(&self, number: u32) -> u64 {
        self.backend.extended(number)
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

/// Writes `abi` unless it is 0, then the values. Out of line, so that the pass exists once although
/// a page's end resumes it.
#[inline(never)]
fn pass<S: Source>(ring: &mut impl Ring, abi: u8, mask: RegMask, source: S) {
    let mut page = ring.page();
    if abi != 0
        && let Some(first) = page.split_off_first()
    {
        first.set(abi.into());
    }
    if general(&mut page, mask, &source).is_none() {
        return resume(ring, abi, mask, source);
    }
    if page.is_empty() || !mask.without(S::GENERAL).is_empty() {
        return finish(ring, page.len(), mask.without(S::GENERAL), source);
    }
    ring.leave(page.len());
}

/// Goes on with the registers that a full page had no room for. A page holds several dumps, so this
/// calls back once.
#[cold]
#[inline(never)]
fn resume(ring: &mut impl Ring, abi: u8, mask: RegMask, source: impl Source) {
    let written = ring.page().iter().skip(usize::from(abi != 0));
    let rest = written.fold(mask.bits(), |bits, _| bits & bits.wrapping_sub(1));
    ring.leave(0);
    pass(ring, 0, RegMask::from_bits(rest), source);
}

/// What may take a call into C, kept apart so that the pass saves no registers: turning the page, and
/// the extended registers, which have the highest numbers.
#[inline(never)]
fn finish(ring: &mut impl Ring, left: usize, extended: RegMask, source: impl Source) {
    ring.leave(left);
    for number in extended.iter() {
        put(ring, source.extended(number));
    }
}

/// Repeats a statement with `$i` from 0 to 7, whatever the optimiser thinks of unrolling.
macro_rules! eight_times {
    (|$i:ident| $body:expr) => { eight_times!($i, $body, 0 1 2 3 4 5 6 7) };
    ($i:ident, $body:expr, $($n:literal)+) => { $({ let $i: u32 = $n; $body; })+ };
}

/// Takes a word off `page` for each general register in `mask`. `None` if it filled up first.
#[inline(always)]
fn general<S: Source>(page: &mut &[Cell<u64>], mask: RegMask, source: &S) -> Option<()> {
    eight_times!(|i| group(page, mask, source, 8 * i)?);
    Some(())
}

#[inline(always)]
fn group<S: Source>(page: &mut &[Cell<u64>], mask: RegMask, source: &S, first: u32) -> Option<()> {
    let served = S::GENERAL & RegMask::range(first, first + 7);
    let wanted = mask & served;
    if wanted.is_empty() {
        return Some(());
    }
    if wanted == served
        && let Some(mut block) = page.split_off(..served.len())
    {
        eight_times!(|i| pick(&mut block, served, source, first + i)?);
    } else {
        eight_times!(|i| pick(page, wanted, source, first + i)?);
    }
    Some(())
}

#[inline(always)]
fn pick(page: &mut &[Cell<u64>], mask: RegMask, source: &impl Source, number: u32) -> Option<()> {
    if mask.contains(number) {
        page.split_off_first()?.set(source.general(number));
    }
    Some(())
}
