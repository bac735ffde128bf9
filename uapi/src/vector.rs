// SPDX-License-Identifier: MIT OR Apache-2.0

//! Vector and predicate registers, which a dump can have since Linux 7.3.
//!
//! The numbers of arm64 and RISC-V are provisional: no released kernel has any.
//!
//! ```
//! use perf_regs_uapi::vector::{Kind, Request};
//! use perf_regs_uapi::{Dump, Endian, RegMask, arm64::ARM64};
//!
//! let request = Request::parse(&ARM64, "v3")?;
//! assert_eq!((request.vectors.mask, request.vectors.words), (RegMask::bit(3), 2));
//!
//! // The ABI word, the four counts, and v3.
//! let bytes = [6u64, 1, 2, 0, 0, 0xaa, 0xbb].map(u64::to_le_bytes).concat();
//! let (dump, _) = Dump::parse(&bytes, RegMask::EMPTY, Endian::Little)?;
//! let v3 = dump.vectors().and_then(|block| block.get(Kind::Vector, &request, 3));
//! assert!(v3.is_some_and(|words| words.iter().eq([0xaa, 0xbb])));
//! # Ok::<(), Box<dyn core::error::Error>>(())
//! ```

use core::fmt;

pub use crate::bank::{Bank, Kind};
use crate::words::Cursor;
use crate::{Arch, RegMask, Truncated, Words};

/// The words in the longest vector that is served, which has 2048 bits.
pub const MAX_WORDS: u16 = 32;

/// The words that start a block: the vectors, the words in each, and the same for the predicates.
pub const HEADER_WORDS: usize = 4;

/// The registers of one [`Kind`] that an event asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Selection {
    /// Their numbers.
    pub mask: RegMask,
    /// The words of each. [`Request::parse`] leaves it 0 if it depends on the CPU.
    pub words: u16,
}

impl Selection {
    /// From a mask and a width as `perf_event_attr` has them.
    pub const fn new(mask: u64, words: u16) -> Self {
        Self { mask: RegMask::from_bits(mask), words }
    }
}

/// The `sample_simd_*` fields of `perf_event_attr`, for one dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// `sample_simd_vec_reg_*`
    pub vectors: Selection,
    /// `sample_simd_pred_reg_*`
    pub predicates: Selection,
}

impl Request {
    /// No register.
    pub const NONE: Self = Self { vectors: Selection::new(0, 0), predicates: Selection::new(0, 0) };

    /// Reads names such as `z0-z7,p,ffr`, `ymm` or `sve`, in any letter case.
    pub fn parse<'a>(arch: &'static Arch, text: &'a str) -> Result<Self, UnknownVector<'a>> {
        let mut request = Self::NONE;
        for item in text.split(|c: char| c == ',' || c.is_whitespace()).filter(|it| !it.is_empty())
        {
            let named = arch.vector_banks.iter().filter_map(|bank| Some((bank, bank.named(item)?)));
            named.clone().next().ok_or(UnknownVector { arch, item })?;
            for (bank, mask) in named {
                let own = match bank.kind {
                    Kind::Vector => &mut request.vectors,
                    Kind::Predicate => &mut request.predicates,
                };
                // The wider of two banks has the other in its low words.
                let is_scalable = bank.words == 0 || (own.words == 0 && !own.mask.is_empty());
                own.words = if is_scalable { 0 } else { own.words.max(bank.words) };
                own.mask = own.mask | mask;
            }
        }
        Some(request).filter(|it| *it != Self::NONE).ok_or(UnknownVector { arch, item: text })
    }

    /// Its part for one kind of register.
    pub const fn of(&self, kind: Kind) -> Selection {
        match kind {
            Kind::Vector => self.vectors,
            Kind::Predicate => self.predicates,
        }
    }

    /// The words of a block that has all of it.
    pub const fn block_words(&self) -> usize {
        HEADER_WORDS
            + self.vectors.mask.len() * self.vectors.words as usize
            + self.predicates.mask.len() * self.predicates.words as usize
    }

    /// The name of a register, at the width that this asks for.
    pub fn name(&self, arch: &Arch, kind: Kind, number: u32) -> impl fmt::Display + use<> {
        let fits = |bank: &&Bank| [0, self.of(kind).words].contains(&bank.words);
        let mut banks = arch.vector_banks.iter().filter(fits);
        let bank = banks.find(|bank| bank.kind == kind && bank.numbers.contains(number));
        fmt::from_fn(move |f| match (bank, kind) {
            (Some(bank), _) if bank.numbers.len() == 1 => f.write_str(bank.name),
            (Some(bank), _) => write!(f, "{}{number}", bank.name),
            (None, Kind::Vector) => write!(f, "vector{number}"),
            (None, Kind::Predicate) => write!(f, "predicate{number}"),
        })
    }
}

/// Text that names no vector register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnknownVector<'a> {
    arch: &'static Arch,
    item: &'a str,
}

impl fmt::Display for UnknownVector<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.arch.vector_banks.is_empty() {
            return write!(f, "no vector register of {} can be sampled", self.arch.name);
        }
        write!(f, "unknown vector register `{}`: {} has", self.item, self.arch.name)?;
        let mut separator = "";
        for Bank { name, numbers, .. } in self.arch.vector_banks {
            match numbers.len() {
                1 => write!(f, "{separator} {name}")?,
                count => write!(f, "{separator} {name}0-{name}{}", count - 1)?,
            }
            separator = ",";
        }
        Ok(())
    }
}

impl core::error::Error for UnknownVector<'_> {}

/// The block that follows the values of a [`Dump`](crate::Dump).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block<'a> {
    /// For each kind: how many registers there are, and all their words.
    lists: [(u64, Words<'a>); 2],
}

impl<'a> Block<'a> {
    pub(crate) fn read(cursor: &mut Cursor<'a>) -> Result<Self, Truncated> {
        let [vectors, vector_words, predicates, predicate_words] =
            [cursor.u64()?, cursor.u64()?, cursor.u64()?, cursor.u64()?];
        let mut list = |count: u64, words| Ok((count, cursor.words(count.saturating_mul(words))?));
        Ok(Self { lists: [list(vectors, vector_words)?, list(predicates, predicate_words)?] })
    }

    /// Whether it has no register: the kernel could not be sure of the task's values.
    pub fn is_empty(&self) -> bool {
        self.lists.iter().all(|(_, words)| words.is_empty())
    }

    /// Each register's number and its words, lowest first. `request` is the event's.
    pub fn iter(
        &self,
        kind: Kind,
        request: &Request,
    ) -> impl Iterator<Item = (u32, Words<'a>)> + use<'a> {
        let (count, words) = self.lists[kind as usize];
        let each = (words.len() as u64).checked_div(count).unwrap_or(0);
        let mut cursor = words.cursor();
        let numbers = request.of(kind).mask.iter().filter(move |_| each != 0);
        numbers.map_while(move |number| Some((number, cursor.words(each).ok()?)))
    }

    /// The words of one register, if it is there.
    pub fn get(&self, kind: Kind, request: &Request, number: u32) -> Option<Words<'a>> {
        self.iter(kind, request).find_map(|(own, words)| (own == number).then_some(words))
    }
}
