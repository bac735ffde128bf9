//! From bytes back to the kernel's record. The bytes are not trusted.

use alloc::vec::Vec;

use perf_regs_uapi::{Abi, Arch, Endian, UserAbi};

use super::memory::{
    Context, Dictionary, Memory, PAGE_BYTES, Pages, Thread, Word, place_of_registers,
};
use super::shape::Shape;
use super::sieve::DROPPED;
use super::{extra, flag, guess, token};
use crate::wire::{Cursor, Garbled, Result};

const RECORD_SAMPLE: u32 = 9;

/// Decodes one machine's samples.
pub struct Decoder {
    memory: Memory,
    is_sieved: bool,
    sign_extends: bool,
    record: Record,
    addresses: Vec<u64>,
}

/// A decoded sample.
pub struct Decoded<'a> {
    /// As the kernel wrote it, but for what the sieve dropped and the unfilled part of the dump.
    pub record: &'a [u8],
    /// Its process.
    pub pid: u32,
    /// Its timestamp.
    pub time: u64,
    /// Each address of code that it has, unless an earlier sample of the process had it too. Other
    /// values are among them.
    pub addresses: &'a [u64],
}

struct Record {
    bytes: Vec<u8>,
    endian: Endian,
}

impl Record {
    fn push(&mut self, value: u64, size: usize) {
        match self.endian {
            Endian::Little => self.bytes.extend_from_slice(&value.to_le_bytes()[..size]),
            Endian::Big => self.bytes.extend_from_slice(&value.to_be_bytes()[8 - size..]),
        }
    }

    /// Fills in the header's last field.
    fn set_size(&mut self) -> Result<()> {
        let size = self.bytes.len();
        self.push(u16::try_from(size).map_err(|_| Garbled)?.into(), 2);
        self.bytes.copy_within(size.., 6);
        self.bytes.truncate(size);
        Ok(())
    }
}

impl Decoder {
    /// A decoder for a kernel with the registers of `arch`.
    pub fn new(arch: &Arch, endian: Endian, is_sieved: bool) -> Self {
        Self {
            memory: Memory::default(),
            is_sieved,
            sign_extends: UserAbi::ALL.iter().any(|abi| abi.registers == arch && abi.sign_extends),
            record: Record { bytes: Vec::new(), endian },
            addresses: Vec::new(),
        }
    }

    /// Takes a sample off the front of `input`. `shapes` has each event's.
    pub fn decode(&mut self, input: &mut &[u8], shapes: &[Shape]) -> Result<Decoded<'_>> {
        let Self { memory, record, addresses, .. } = self;
        let Memory { time, interval, threads, pages, dictionary } = memory;
        addresses.clear();
        let mut tokens = Tokens { from: Cursor(input), dictionary, addresses, next: None };
        let flags = tokens.from.byte()?;
        if flags & flag::TASK != 0 {
            threads.current = (tokens.from.number()?, tokens.from.number()?);
        }
        let (tid, event) = threads.current;
        let (shape, thread) = (shapes.get(event as usize).ok_or(Garbled)?, threads.get());
        let [lists, vectors] = tokens.rare_fields(flags, thread)?;
        *interval = tokens.from.change(*interval)?;
        *time = time.wrapping_add(*interval);
        let (ip, Context { id, pid, abi, .. }) = (tokens.value()?, thread.context);

        record.bytes.clear();
        let header = [(RECORD_SAMPLE.into(), 4), (thread.misc.into(), 2), (0, 2)];
        let id = shape.has_id.then_some((id, 8));
        let first = [(ip, 8), (pid.into(), 4), (tid.into(), 4), (*time, 8)];
        header
            .into_iter()
            .chain(id)
            .chain(first)
            .for_each(|(value, size)| record.push(value, size));
        let lists = lists.as_deref().unwrap_or(if shape.has_chain { &[0] } else { &[] });
        thread.plain[..shape.plain].iter().chain(lists).for_each(|&word| record.push(word, 8));

        if shape.registers > 0 {
            record.push(abi.into(), 8);
        }
        if shape.registers > 0 && abi != 0 {
            let pc = if flags & flag::PC != 0 { tokens.value()? } else { ip };
            tokens.extent(flags, thread)?;
            tokens.advance(0)?;
            let mut dump =
                Dump { tokens: &mut tokens, shape, thread, record, is_sieved: self.is_sieved };
            let is_narrow = Abi::from_word(abi.into()).width() == Abi::BITS_32;
            match (is_narrow && self.is_sieved, self.sign_extends) {
                (true, true) => dump.registers(pc, |word: u32| i64::from(word as i32) as u64),
                (true, false) => dump.registers(pc, |word: u32| word.into()),
                (false, _) => dump.registers(pc, |word: u64| word),
            }?;
            vectors.into_iter().flatten().for_each(|word| dump.record.push(word, 8));
            if is_narrow { dump.stack::<u32>(pages) } else { dump.stack::<u64>(pages) }?;
        } else if shape.registers > 0 {
            record.push(0, 8);
        }
        if tokens.next.is_some() {
            return Err(Garbled);
        }
        *input = tokens.from.0;
        record.set_size()?;
        Ok(Decoded { record: &record.bytes, pid, time: *time, addresses })
    }
}

/// Reads one sample's tokens.
struct Tokens<'a, 'b> {
    from: Cursor<'a>,
    dictionary: &'b mut Dictionary,
    addresses: &'b mut Vec<u64>,
    /// The position and the kind of the token whose first byte has been read.
    next: Option<(usize, u8)>,
}

impl Tokens<'_, '_> {
    /// Reads the context and the extras, and gives the lists and the vector registers if they are among those.
    fn rare_fields(&mut self, flags: u8, thread: &mut Thread) -> Result<[Option<Vec<u64>>; 2]> {
        let from = &mut self.from;
        if flags & flag::CONTEXT != 0 {
            let (id, pid) = (from.number()?, from.number()?);
            thread.context = Context { id, pid, epoch: from.number()?, abi: from.number()? };
        }
        let extras = if flags & flag::EXTRA != 0 { from.byte()? } else { 0 };
        if extras & extra::MISC != 0 {
            thread.misc = from.number()?;
        }
        for (index, word) in thread.plain.iter_mut().enumerate() {
            if extras & 1 << index != 0 {
                *word = from.change(*word)?;
            }
        }
        let mut list = |bit: u8| {
            let count = (extras & bit != 0).then(|| self.from.number::<u16>()).transpose()?;
            count.map(|count| (0..count).map(|_| self.value()).collect()).transpose()
        };
        Ok([list(extra::LISTS)?, list(extra::VECTORS)?])
    }

    fn extent(&mut self, flags: u8, thread: &mut Thread) -> Result<()> {
        let old_sp = thread.sp;
        thread.sp = self.from.change(old_sp)?;
        for (size, shift) in thread.sizes.iter_mut().zip(flag::GUESS_SHIFTS) {
            *size = match flags >> shift & 3 {
                guess::SAME => *size,
                guess::SAME_END => size.wrapping_add(old_sp.wrapping_sub(thread.sp) as u32),
                _ => self.from.number()?,
            };
        }
        let [size, filled] = thread.sizes;
        (filled <= size && size <= u16::MAX.into() && size % 8 == 0).then_some(()).ok_or(Garbled)
    }

    /// Reads a token that stands alone.
    fn value(&mut self) -> Result<u64> {
        let kind = self.from.byte()?;
        self.rest_of(kind, 0)
    }

    /// Reads the first byte of a token, whose position is at least `position`.
    fn advance(&mut self, position: usize) -> Result<()> {
        let byte = self.from.byte()?;
        let (mut gap, kind) =
            (usize::from(byte >> token::GAP_SHIFT), byte % (1 << token::GAP_SHIFT));
        if gap == token::LONG_GAP {
            gap += usize::from(self.from.number::<u16>()?);
        }
        self.next = (kind != token::END).then_some((position + gap, kind));
        Ok(())
    }

    fn rest_of(&mut self, kind: u8, address: u64) -> Result<u64> {
        let Dictionary { values, recent } = &mut *self.dictionary;
        let value = match kind {
            token::KNOWN..token::NEW => {
                values[usize::from(kind) << 8 | usize::from(self.from.byte()?)]
            }
            token::NEW..token::DROPPED => {
                let value = &mut recent[usize::from(kind - token::NEW)];
                *value = self.from.change(*value)?;
                values[Dictionary::place(*value)] = *value;
                *value
            }
            token::DROPPED => return Ok(DROPPED),
            token::ZERO => return Ok(0),
            token::SMALL => return self.from.number(),
            token::NEAR => address.wrapping_add(self.from.change(0)? << 2),
            _ => return Err(Garbled),
        };
        self.addresses.push(value);
        Ok(value)
    }

    /// Applies the tokens for `words`, which start at the position `first`.
    fn apply<W: Word>(
        &mut self,
        words: &mut [W],
        first: usize,
        address: impl Fn(usize) -> u64,
    ) -> Result<()> {
        while let Some((position, kind)) = self.next
            && let Some(word) = words.get_mut(position - first)
        {
            *word = W::of(self.rest_of(kind, W::of(address(position)).into())?);
            self.advance(position + 1)?;
        }
        Ok(())
    }
}

/// Rebuilds one sample's dumps.
struct Dump<'a, 'b, 'c> {
    tokens: &'a mut Tokens<'b, 'c>,
    shape: &'a Shape,
    thread: &'a mut Thread,
    record: &'a mut Record,
    is_sieved: bool,
}

impl Dump<'_, '_, '_> {
    fn registers<W: Word>(&mut self, pc: u64, widen: fn(W) -> u64) -> Result<()> {
        let Thread { context, sp, ref mut registers, .. } = *self.thread;
        let (words, _) = registers.of(place_of_registers(sp), context.epoch, self.is_sieved);
        let words = &mut words[..self.shape.registers];
        self.tokens.apply(words, 0, |_| sp)?;
        for (index, &word) in words.iter().enumerate() {
            let sent =
                [(self.shape.pc, pc), (self.shape.sp, sp)].into_iter().find(|it| it.0 == index);
            self.record.push(sent.map_or(widen(word), |(_, value)| value), 8);
        }
        Ok(())
    }

    fn stack<W: Word>(&mut self, pages: &mut Pages) -> Result<()> {
        let Thread { context: Context { epoch, .. }, sp, sizes, .. } = *self.thread;
        let (record, registers) = (&mut *self.record, self.shape.registers);
        let [size, filled] = sizes.map(|size| size as usize);
        record.push(size as u64, 8);
        let start = record.bytes.len();
        let is_sieved = self.is_sieved && sp.is_multiple_of(W::BYTES as u64);
        let address = |position: usize| sp.wrapping_add(((position - registers) * W::BYTES) as u64);
        let (mut page, mut first) = (sp / PAGE_BYTES as u64, sp as usize % PAGE_BYTES / W::BYTES);
        let (count, mut done) = (filled.div_ceil(W::BYTES), 0);
        while done < count {
            let (words, _) = pages.get(page, epoch).of::<W>(page, epoch, is_sieved);
            let end = words.len().min(first + count - done);
            let words = &mut words[first..end];
            self.tokens.apply(words, registers + done, address)?;
            words.iter().for_each(|&word| record.push(word.into(), W::BYTES));
            (page, first, done) = (page + 1, 0, done + words.len());
        }
        record.bytes.truncate(start + filled);
        record.bytes.resize(start + size, 0);
        if size > 0 {
            record.push(filled as u64, 8);
        }
        Ok(())
    }
}
