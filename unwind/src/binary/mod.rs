//! A program or library: where its file is, and its code, symbols and lines, each read when first
//! needed.

pub mod elf;
pub mod host;
mod identity;
mod inline;
pub mod jit;
mod kernel;
mod plt;
mod scope;
mod search;
mod symbols;

use std::collections::hash_map::Entry;
use std::iter;
use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use foldhash::HashMap;
use perf_regs_uapi::UserAbi;

use self::elf::Elf;
pub use self::identity::{BuildId, Mapped, is_injected};
use self::inline::Inlines;
pub use self::inline::SourceFrame;
pub use self::kernel::{KernelPlace, KernelSymbols};
pub use self::plt::SUFFIX as PLT_SUFFIX;
pub use self::search::{Found, Roots, Search};
pub use self::symbols::Symbol;
use self::symbols::Symbols;
use perf_regs_perf_data::Bytes;

/// Code is read from the file in blocks of this size.
const BLOCK: u64 = 32 << 10;

/// What reading a binary takes of its ABI.
pub trait Abi: Sync {
    fn definition(&self) -> &UserAbi;

    /// If a PLT stub starts at `address`, the address of the pointer through which it jumps.
    fn plt_slot(&self, binary: &Binary, address: u64) -> Option<u64>;
}

pub struct Binary {
    pub elf: Elf,
    pub abi: &'static UserAbi,
    stubs: &'static dyn Abi,
    debug_file: Option<Elf>,
    symbols: OnceLock<Symbols>,
    plt_sections: Vec<Range<u64>>,
    plt_symbols: OnceLock<Symbols>,
    inlines: OnceLock<Option<Mutex<Inlines>>>,
    blocks: Mutex<HashMap<u64, Vec<u8>>>,
}

impl Binary {
    pub fn new(elf: Elf, debug_file: Option<Elf>, abi: &'static dyn Abi) -> Self {
        Self {
            plt_sections: plt::sections(&elf),
            plt_symbols: OnceLock::new(),
            elf,
            abi: abi.definition(),
            stubs: abi,
            debug_file,
            symbols: OnceLock::new(),
            inlines: OnceLock::new(),
            blocks: Mutex::default(),
        }
    }

    /// The function or the PLT stub that covers `address`.
    pub fn symbol_at(&self, address: u64) -> Option<Symbol> {
        self.symbols_for(address).find(address)
    }

    pub fn symbol_name(&self, symbol: &Symbol) -> &[u8] {
        self.symbols_for(symbol.start).name(symbol)
    }

    /// The section of PLT stubs that holds `address`.
    pub fn plt_section(&self, address: u64) -> Option<Range<u64>> {
        self.plt_sections.iter().find(|section| section.contains(&address)).cloned()
    }

    fn symbols_for(&self, address: u64) -> &Symbols {
        match self.plt_section(address) {
            Some(_) => self.plt_symbols.get_or_init(|| plt::symbols(self)),
            None => self.symbols(),
        }
    }

    fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| {
            let full = self.files().find_map(|elf| Symbols::full(elf, self.abi.mode_mask));
            full.unwrap_or_else(|| Symbols::of_stripped(&self.elf, self.abi.mode_mask))
        })
    }

    /// The functions inlined at `address`, innermost first, and then the one that holds them.
    pub fn source_at(&self, address: u64, search: &Search) -> Vec<SourceFrame> {
        let read = |elf| Inlines::read(elf, || search.shared_debug_file(elf));
        let inlines = self.inlines.get_or_init(|| self.files().find_map(read).map(Mutex::new));
        inlines.as_ref().and_then(|inlines| inlines.lock().ok()?.at(address)).unwrap_or_default()
    }

    pub fn u8(&self, address: u64) -> Option<u8> {
        self.with_bytes(address, |bytes| bytes.rest.first().copied())
    }

    pub fn u16(&self, address: u64) -> Option<u16> {
        self.with_bytes(address, |mut bytes| bytes.u16())
    }

    pub fn u32(&self, address: u64) -> Option<u32> {
        self.with_bytes(address, |mut bytes| bytes.u32())
    }

    /// The `count` bytes that were linked at `address`, or as many of them as there are.
    pub fn bytes(&self, address: u64, count: usize) -> Vec<u8> {
        let mut all = Vec::new();
        while all.len() < count
            && let Some(1..) = self.with_bytes(address.wrapping_add(all.len() as u64), |bytes| {
                let piece = &bytes.rest[..bytes.rest.len().min(count - all.len())];
                all.extend_from_slice(piece);
                Some(piece.len())
            })
        {}
        all
    }

    fn with_bytes<T>(&self, address: u64, read: impl FnOnce(Bytes) -> Option<T>) -> Option<T> {
        let offset = self.elf.offset_of(address)?;
        let mut blocks = self.blocks.lock().ok()?;
        let block = match blocks.entry(offset / BLOCK) {
            Entry::Occupied(entry) => entry.into_mut(),
            // Blocks overlap, so that no word straddles two.
            Entry::Vacant(entry) => entry.insert(self.elf.read(offset / BLOCK * BLOCK, BLOCK + 4)?),
        };
        read(Bytes::new(block, self.elf.kind.endian).at(offset % BLOCK)?)
    }

    /// The binary, and then its debug file.
    pub fn files(&self) -> impl Iterator<Item = &Elf> {
        iter::once(&self.elf).chain(&self.debug_file)
    }
}
