//! From the kernel's record to bytes. This is the recorder's inner loop.

use alloc::vec::Vec;
use core::mem::replace;

use bytemuck::{cast, cast_slice};
use perf_regs_uapi::vector::HEADER_WORDS;
use perf_regs_uapi::{Abi, UserAbi};

use super::memory::{
    Context, Dictionary, Memory, PAGE_BYTES, Pages, Thread, Word, place_of_registers, scatter,
};
use super::shape::{MOST_REGISTERS, Shape};
use super::sieve::{Code, NEAR, SMALL_REGISTER, SMALL_VG};
use super::{extra, flag, guess, token};
use crate::wire::{put, put_change, put_u32};

/// Encodes one machine's samples.
pub struct Encoder {
    memory: Memory,
    is_sieved: bool,
    /// Only arm64 has signed return addresses, and a vg on the stack.
    is_arm64: bool,
}

/// A sample's fields.
struct Fields<'a> {
    misc: u16,
    ip: u64,
    tid: u32,
    time: u64,
    context: Context,
    plain: &'a [u64],
    lists: &'a [u64],
    registers: &'a [u64],
    vectors: &'a [u64],
    /// `size` and `dyn_size`.
    sizes: [u32; 2],
    stack: &'a [u64],
}

impl<'a> Fields<'a> {
    #[inline]
    fn of(record: &'a [u64], shape: &Shape, epoch: u32) -> Option<Self> {
        let mut rest = record;
        let [_, _, misc, _]: [u16; 4] = cast(*rest.split_off_first()?);
        let id = if shape.has_id { *rest.split_off_first()? } else { 0 };
        let &[ip, task, time] = rest.split_off(..3)? else { return None };
        let [pid, tid]: [u32; 2] = cast(task);
        let plain = rest.split_off(..shape.plain)?;
        let lists = rest.split_off(..shape.lists(rest)?)?;
        let abi = if shape.registers > 0 { *rest.split_off_first()? as u32 } else { 0 };
        let registers = rest.split_off(..if abi != 0 { shape.registers } else { 0 })?;
        let has_vectors = Abi::from_word(abi.into()).has_vectors();
        let vectors = if has_vectors { rest.split_off(..block_words(rest)?)? } else { &[] };
        let (sizes, stack) = match *rest {
            [size, ref stack @ .., filled] if size as usize == size_of_val(stack) => {
                ([size as u32, (filled as u32).min(size as u32)], stack)
            }
            _ => ([0; 2], &[][..]),
        };
        let context = Context { id, pid, epoch, abi };
        Some(Self { misc, ip, tid, time, context, plain, lists, registers, vectors, sizes, stack })
    }
}

/// The length of the block of vector registers that starts `rest`.
#[cold]
fn block_words(rest: &[u64]) -> Option<usize> {
    let counts = rest.first_chunk::<HEADER_WORDS>()?.map(|count| usize::from(count as u8));
    Some(HEADER_WORDS + counts[0] * counts[1] + counts[2] * counts[3])
}

impl Encoder {
    /// An encoder for a kernel whose own ABI is `abi`.
    pub fn new(abi: &UserAbi, is_sieved: bool) -> Self {
        Self { memory: Memory::default(), is_sieved, is_arm64: abi.signs_return_addresses }
    }

    /// Adds a sample of the `event` of this number to `out`. The `record` includes its header.
    ///
    /// Its process has `code`. The `epoch` must change when that does, and no two processes may
    /// share one. Nothing is written if the record does not have the `shape`.
    pub fn encode(
        &mut self,
        record: &[u64],
        (event, shape): (u32, &Shape),
        (epoch, code): (u32, &Code),
        out: &mut Vec<u8>,
    ) -> Option<()> {
        let fields = Fields::of(record, shape, epoch)?;
        let Memory { time, interval, threads, pages, dictionary } = &mut self.memory;
        let (start, mut flags) = (out.len(), 0);
        out.push(0);
        if replace(&mut threads.current, (fields.tid, event)) != (fields.tid, event) {
            flags |= flag::TASK;
            put_u32(out, fields.tid);
            put_u32(out, event);
        }
        let thread = threads.get();
        let mut tokens = Tokens {
            out,
            dictionary,
            code,
            is_sieved: self.is_sieved,
            address_bits: u64::MAX,
            small: SMALL_REGISTER,
            next: 0,
        };
        flags |= tokens.rare_fields(&fields, shape, thread);
        let elapsed = fields.time.wrapping_sub(replace(time, fields.time));
        put_change(tokens.out, replace(interval, elapsed), elapsed);
        tokens.value(0, fields.ip);

        if let (Some(&pc), Some(&sp)) =
            (fields.registers.get(shape.pc), fields.registers.get(shape.sp))
        {
            if pc != fields.ip {
                flags |= flag::PC;
                tokens.value(0, pc);
            }
            flags |= extent(sp, fields.sizes, thread, tokens.out);
            let is_narrow = Abi::from_word(fields.context.abi.into()).width() == Abi::BITS_32;
            let is_arm64 = self.is_arm64 && !is_narrow;
            if is_arm64 {
                tokens.address_bits = code.address_bits(sp);
            }
            match is_narrow && self.is_sieved {
                true => tokens.registers::<u32>(fields.registers, shape, thread),
                false => tokens.registers::<u64>(fields.registers, shape, thread),
            }
            tokens.small = if is_arm64 { SMALL_VG } else { 1 };
            match is_narrow {
                true => tokens.stack::<u32>(&fields, sp, pages),
                false => tokens.stack::<u64>(&fields, sp, pages),
            }
            tokens.out.push(token::END);
        }
        out[start] = flags;
        Some(())
    }
}

/// Writes where the stack dump starts and ends, and gives the guesses for the first byte.
#[inline]
fn extent(sp: u64, sizes: [u32; 2], thread: &mut Thread, out: &mut Vec<u8>) -> u8 {
    let old_sp = replace(&mut thread.sp, sp);
    put_change(out, old_sp, sp);
    let grown = (old_sp as u32).wrapping_sub(sp as u32);
    let mut flags = 0;
    for (index, old) in replace(&mut thread.sizes, sizes).into_iter().enumerate() {
        let guess = match sizes[index] {
            size if size == old => guess::SAME,
            size if size == old.wrapping_add(grown) => guess::SAME_END,
            size => {
                put_u32(out, size);
                guess::NONE
            }
        };
        flags |= guess << flag::GUESS_SHIFTS[index];
    }
    flags
}

/// Writes one sample's tokens.
struct Tokens<'a> {
    out: &'a mut Vec<u8>,
    dictionary: &'a mut Dictionary,
    code: &'a Code,
    is_sieved: bool,
    address_bits: u64,
    /// A word is kept if it is less.
    small: u32,
    /// The position after the last token's. The registers come first, and then the stack's words.
    next: usize,
}

/// Words that follow each other in a sample.
#[derive(Clone, Copy)]
struct Run<W> {
    /// The first one's position.
    position: usize,
    /// The first one's address, or the stack pointer for registers.
    address: W,
    /// The bytes from one's address to the next's.
    stride: usize,
}

impl Tokens<'_> {
    /// Writes the context and the extras, if they have changed, and gives their flags.
    #[inline]
    fn rare_fields(&mut self, fields: &Fields, shape: &Shape, thread: &mut Thread) -> u8 {
        let mut flags = 0;
        if thread.context != fields.context {
            (flags, thread.context) = (flag::CONTEXT, fields.context);
            let Context { id, pid, epoch, abi } = fields.context;
            for number in [id, pid.into(), epoch.into(), abi.into()] {
                put(self.out, number);
            }
        }
        let (start, mut extras) = (self.out.len(), 0);
        self.out.push(0);
        if replace(&mut thread.misc, fields.misc) != fields.misc {
            extras |= extra::MISC;
            put(self.out, fields.misc.into());
        }
        for (index, (old, &new)) in thread.plain.iter_mut().zip(fields.plain).enumerate() {
            if *old != new {
                extras |= 1 << index;
                put_change(self.out, replace(old, new), new);
            }
        }
        if !matches!((fields.lists, shape.has_chain), ([0], true) | ([], _)) {
            extras |= extra::LISTS;
            self.list(fields.lists);
        }
        if !fields.vectors.is_empty() {
            extras |= extra::VECTORS;
            self.list(fields.vectors);
        }
        if extras == 0 {
            self.out.truncate(start);
            return flags;
        }
        self.out[start] = extras;
        flags | flag::EXTRA
    }

    fn list(&mut self, words: &[u64]) {
        put(self.out, words.len() as u64);
        words.iter().for_each(|&word| self.value(0, word));
    }

    #[inline]
    fn registers<W: Word>(&mut self, values: &[u64], shape: &Shape, thread: &mut Thread) {
        let mut words = [W::zeroed(); MOST_REGISTERS];
        words.iter_mut().zip(values).for_each(|(word, &value)| *word = W::of(value));
        let place = place_of_registers(thread.sp);
        let (old, dropped) = thread.registers.of(place, thread.context.epoch, self.is_sieved);
        // These two have been sent.
        (words[shape.pc], words[shape.sp]) = (old[shape.pc], old[shape.sp]);
        let run = Run { position: 0, address: W::of(thread.sp), stride: 0 };
        self.changes(&words[..values.len()], old, dropped, run);
    }

    #[inline]
    fn stack<W: Word>(&mut self, fields: &Fields, sp: u64, pages: &mut Pages) {
        // Nothing says where the words are in a dump that starts in the middle of one.
        self.is_sieved &= (sp as usize).is_multiple_of(W::BYTES);
        let count = (fields.sizes[1] as usize).div_ceil(W::BYTES);
        let mut rest: &[W] = &cast_slice(fields.stack)[..count];
        let (mut page, mut first) = (sp / PAGE_BYTES as u64, sp as usize % PAGE_BYTES / W::BYTES);
        let (epoch, mut done) = (fields.context.epoch, 0);
        while !rest.is_empty() {
            let (old, dropped) = pages.get(page, epoch).of(page, epoch, self.is_sieved);
            let new;
            (new, rest) = rest.split_at(rest.len().min(old.len() - first));
            let address = W::of(sp.wrapping_add((done * W::BYTES) as u64));
            let run = Run { position: fields.registers.len() + done, address, stride: W::BYTES };
            self.changes(new, &mut old[first..], &mut dropped[first..], run);
            (page, first, done) = (page + 1, 0, done + new.len());
        }
    }

    /// Writes a token for each word of `new` that the decoder must learn.
    #[inline(never)]
    fn changes<W: Word>(&mut self, new: &[W], old: &mut [W], dropped: &mut [bool], run: Run<W>) {
        let (old, dropped) = (&mut old[..new.len()], &mut dropped[..new.len()]);
        let mut index = 0;
        while index < new.len() {
            index += same_blocks(&new[index..], &old[index..]);
            let end = new.len().min(index + BLOCK);
            while index < end {
                let word = new[index];
                if word != old[index] {
                    old[index] = word;
                    let address =
                        W::of(run.address.into().wrapping_add((index * run.stride) as u64));
                    let is_kept = self.keep(run.position + index, word, address);
                    if !replace(&mut dropped[index], !is_kept) && !is_kept {
                        self.start(run.position + index, token::DROPPED);
                    }
                }
                index += 1;
            }
        }
    }

    /// Writes the token of a word at `address`, unless the sieve drops it.
    #[inline(always)]
    fn keep<W: Word>(&mut self, position: usize, word: W, address: W) -> bool {
        let value: u64 = word.into();
        let is_near = |distance: &i32| {
            distance.cast_unsigned().wrapping_add(NEAR) < 2 * NEAR && distance % 4 == 0
        };
        if value < self.small.into() {
            self.start(position, if value == 0 { token::ZERO } else { token::SMALL });
            if value != 0 {
                put_u32(self.out, value as u32);
            }
        } else if let Some(distance) = word.distance(address).filter(is_near) {
            self.start(position, token::NEAR);
            put_u32(self.out, (distance >> 1 ^ distance >> 31).cast_unsigned());
        } else if !self.is_sieved || self.code.may_contain(value as u32) {
            return self.keep_if_code(position, value);
        } else {
            return false;
        }
        true
    }

    #[inline(never)]
    fn keep_if_code(&mut self, position: usize, value: u64) -> bool {
        // A value that has been sent is no secret, and its token is short.
        let is_kept = self.dictionary.values[Dictionary::place(value)] == value
            || !self.is_sieved
            || self.code.contains(value & self.address_bits);
        if is_kept {
            let gap = position - replace(&mut self.next, position + 1);
            self.value(gap, value);
        }
        is_kept
    }

    #[inline(always)]
    fn value(&mut self, gap: usize, value: u64) {
        let place = Dictionary::place(value);
        if self.dictionary.values[place] == value {
            self.first_byte(gap, token::KNOWN | (place >> 8) as u8);
            self.out.push(place as u8);
        } else {
            self.new_value(gap, value);
        }
    }

    #[inline(never)]
    fn new_value(&mut self, gap: usize, value: u64) {
        self.dictionary.values[Dictionary::place(value)] = value;
        let region = (scatter((value >> 26) as u32) >> 29) as usize;
        self.first_byte(gap, token::NEW | region as u8);
        put_change(self.out, replace(&mut self.dictionary.recent[region], value), value);
    }

    #[inline(always)]
    fn start(&mut self, position: usize, kind: u8) {
        let gap = position - replace(&mut self.next, position + 1);
        self.first_byte(gap, kind);
    }

    #[inline(always)]
    fn first_byte(&mut self, gap: usize, kind: u8) {
        if gap < token::LONG_GAP {
            self.out.push((gap as u8) << token::GAP_SHIFT | kind);
        } else {
            self.out.push((token::LONG_GAP as u8) << token::GAP_SHIFT | kind);
            put_u32(self.out, (gap - token::LONG_GAP) as u32);
        }
    }
}

/// The words that are compared at once.
const BLOCK: usize = 8;

/// How many words at the start are the same in both, in whole blocks.
#[inline(always)]
fn same_blocks<W: Word>(new: &[W], old: &[W]) -> usize {
    let blocks = new.as_chunks::<BLOCK>().0.iter().zip(old.as_chunks::<BLOCK>().0);
    let is_same = |(new, old): &(&[W; BLOCK], &[W; BLOCK])| (0..BLOCK).all(|at| new[at] == old[at]);
    BLOCK * blocks.take_while(is_same).count()
}
