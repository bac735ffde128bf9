//! What both ends remember. Its size is fixed: whatever is pushed out is sent again.

use alloc::boxed::Box;

use bytemuck::Pod;

use super::shape::{MOST_PLAIN, MOST_REGISTERS};
use super::sieve::DROPPED;

pub const PAGE_BYTES: usize = 1 << 10;
const PAGES: usize = 256;
const THREADS: usize = 64;
const DICTIONARY_BITS: u32 = 12;

/// A word of a task's stack.
pub trait Word: Pod + Eq + Into<u64> {
    const BYTES: usize = size_of::<Self>();

    /// Takes the low bits.
    fn of(value: u64) -> Self;
    /// Its distance from `address`, if that fits.
    fn distance(self, address: Self) -> Option<i32>;
}

impl Word for u32 {
    #[inline]
    fn of(value: u64) -> Self {
        value as Self
    }

    #[inline]
    fn distance(self, address: Self) -> Option<i32> {
        Some(self.wrapping_sub(address).cast_signed())
    }
}

impl Word for u64 {
    #[inline]
    fn of(value: u64) -> Self {
        value
    }

    #[inline]
    fn distance(self, address: Self) -> Option<i32> {
        self.wrapping_sub(address).cast_signed().try_into().ok()
    }
}

/// Words as they last were. The encoder has their true values, and the decoder what it was told.
pub struct Words<const LONGS: usize, const MOST: usize> {
    /// Whose they are. The sieve's verdict on a word holds only while this stays the same.
    owner: Option<(u64, u32)>,
    values: [u64; LONGS],
    /// Whether the decoder has [`DROPPED`] there.
    dropped: [bool; MOST],
}

impl<const LONGS: usize, const MOST: usize> Words<LONGS, MOST> {
    const UNUSED: Self = Self { owner: None, values: [0; LONGS], dropped: [false; MOST] };

    /// The words of the `place` in an epoch, and which are dropped. If they were another's, all
    /// are.
    #[inline]
    pub fn of<W: Word>(
        &mut self,
        place: u64,
        epoch: u32,
        is_sieved: bool,
    ) -> (&mut [W], &mut [bool; MOST]) {
        let owner =
            Some((place << 2 | u64::from(W::BYTES == 8) << 1 | u64::from(is_sieved), epoch));
        let values = bytemuck::cast_slice_mut(&mut self.values);
        if self.owner != owner {
            self.owner = owner;
            values.fill(W::of(DROPPED));
            self.dropped.fill(true);
        }
        (values, &mut self.dropped)
    }
}

/// What seldom changes between a thread's samples.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Context {
    pub id: u64,
    pub pid: u32,
    /// It changes whenever the process's code does, and no two processes share one.
    pub epoch: u32,
    pub abi: u32,
}

/// The last sample of a thread and an event.
pub struct Thread {
    pub context: Context,
    pub misc: u16,
    pub plain: [u64; MOST_PLAIN],
    pub sp: u64,
    /// `size` and `dyn_size`.
    pub sizes: [u32; 2],
    pub registers: Words<MOST_REGISTERS, MOST_REGISTERS>,
}

/// The threads that were sampled lately.
pub struct Threads {
    /// The last sample's thread and event.
    pub current: (u32, u32),
    slots: [Option<Box<Thread>>; THREADS],
}

impl Threads {
    /// The current one. It may have another's values, which are then a poor guess and no more.
    #[inline]
    pub fn get(&mut self) -> &mut Thread {
        let (tid, event) = self.current;
        self.slots[tid.wrapping_add(event << 4) as usize % THREADS].get_or_insert_with(|| {
            let (context, plain, sizes) = Default::default();
            Box::new(Thread { context, misc: 0, plain, sp: 0, sizes, registers: Words::UNUSED })
        })
    }
}

/// The place of a thread's registers. It moves with the stack, since the sieve judges them by that.
#[inline]
pub fn place_of_registers(sp: u64) -> u64 {
    sp >> 20
}

type Page = Words<{ PAGE_BYTES / 8 }, { PAGE_BYTES / 4 }>;

/// Stack memory, by address.
pub struct Pages([Option<Box<Page>>; PAGES]);

impl Pages {
    /// Neighbours get neighbouring slots, so that one stack does not push itself out.
    #[inline]
    pub fn get(&mut self, number: u64, epoch: u32) -> &mut Page {
        let first = scatter((number as u32 / PAGES as u32) ^ epoch << 20) >> 24;
        self.0[first.wrapping_add(number as u32) as usize % PAGES].get_or_insert_with(new_page)
    }
}

#[cold]
fn new_page() -> Box<Page> {
    Box::new(Page::UNUSED)
}

/// The values that were sent lately.
pub struct Dictionary {
    pub values: Box<[u64; 1 << DICTIONARY_BITS]>,
    /// The last new value in each of a few regions of memory.
    pub recent: [u64; 8],
}

impl Dictionary {
    #[inline]
    pub fn place(value: u64) -> usize {
        (scatter(value as u32) >> (u32::BITS - DICTIONARY_BITS)) as usize
    }
}

/// Fibonacci hashing: the high bits of the result depend on all of `value`.
#[inline]
pub fn scatter(value: u32) -> u32 {
    value.wrapping_mul(0x9e37_79b1)
}

pub struct Memory {
    pub time: u64,
    pub interval: u64,
    pub threads: Threads,
    pub pages: Pages,
    pub dictionary: Dictionary,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            time: 0,
            interval: 0,
            threads: Threads { current: (0, 0), slots: [const { None }; THREADS] },
            pages: Pages([const { None }; PAGES]),
            dictionary: Dictionary { values: Box::new([0; _]), recent: [0; _] },
        }
    }
}
