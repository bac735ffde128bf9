//! A program or library: where its file is, and its code, symbols and lines, each read when first
//! needed.

pub mod elf;
mod go;
pub mod host;
mod identity;
mod inline;
pub mod jit;
mod kallsyms;
mod kernel;
mod plt;
mod scope;
mod search;
mod split;
mod symbols;

use std::collections::hash_map::Entry;
use std::iter;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;
use perf_regs_uapi::UserAbi;

use self::elf::Elf;
pub use self::identity::{BuildId, Mapped, is_injected};
pub use self::inline::SourceFrame;
use self::inline::{Inlines, Origin};
pub use self::kallsyms::KallsymsReader;
pub use self::kernel::{KernelCode, KernelSymbols};
pub use self::plt::SUFFIX as PLT_SUFFIX;
pub use self::search::kernel::vdso;
pub use self::search::{Debuginfod, Found, Roots, Search, as_path, name_in_apk};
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
    /// The search that found it, and its recorded path.
    origin: Option<(Arc<Search>, PathBuf)>,
    debug_file: OnceLock<Option<Elf>>,
    mini_debug_info: OnceLock<Option<Elf>>,
    go: OnceLock<Option<go::Table>>,
    symbols: OnceLock<Symbols>,
    variables: OnceLock<Symbols>,
    plt_sections: OnceLock<Vec<Range<u64>>>,
    imports: OnceLock<plt::Imports>,
    plt_symbols: OnceLock<Symbols>,
    /// `None` until it is read.
    inlines: Mutex<Option<Option<Box<Inlines>>>>,
    blocks: Mutex<HashMap<u64, Vec<u8>>>,
}

impl Binary {
    pub fn new(elf: Elf, origin: Option<(Arc<Search>, PathBuf)>, abi: &'static dyn Abi) -> Self {
        Self {
            variables: OnceLock::new(),
            plt_sections: OnceLock::new(),
            imports: OnceLock::new(),
            plt_symbols: OnceLock::new(),
            elf,
            abi: abi.definition(),
            stubs: abi,
            origin,
            debug_file: OnceLock::new(),
            mini_debug_info: OnceLock::new(),
            go: OnceLock::new(),
            symbols: OnceLock::new(),
            inlines: Mutex::default(),
            blocks: Mutex::default(),
        }
    }

    /// One function that was made at run time.
    pub fn generated(elf: Elf, function: Range<u64>, abi: &'static dyn Abi) -> Self {
        let symbols = Symbols::from_ranges(vec![(function, Vec::new())]).into();
        Self { symbols, ..Self::new(elf, None, abi) }
    }

    /// The function or the PLT stub that covers `address`.
    pub fn symbol_at(&self, address: u64) -> Option<Symbol> {
        self.symbols_for(address).find(address)
    }

    pub fn symbol_name(&self, symbol: &Symbol) -> &[u8] {
        self.symbols_for(symbol.start).name(symbol)
    }

    /// The name of the function or the variable that holds `address`, and the offset in it.
    pub fn object_at(&self, address: u64) -> Option<(&[u8], u64)> {
        let code = address & !self.abi.mode_mask;
        if let Some(function) = self.symbol_at(code) {
            return Some((self.symbol_name(&function), code - function.start));
        }
        let variables = self.variables.get_or_init(|| {
            let full = self.full_files().find_map(|elf| Symbols::variables(elf, true));
            full.or_else(|| Symbols::variables(&self.elf, false)).unwrap_or_default()
        });
        variables.find(address).map(|it| (variables.name(&it), address - it.start))
    }

    /// Whether no file lists all of its functions.
    pub fn is_stripped(&self) -> bool {
        self.files().all(|elf| elf.section(".symtab").is_none()) && self.go().is_none()
    }

    /// The section of PLT stubs that holds `address`.
    pub fn plt_section(&self, address: u64) -> Option<Range<u64>> {
        self.plt_sections().iter().find(|section| section.contains(&address)).cloned()
    }

    fn plt_sections(&self) -> &[Range<u64>] {
        self.plt_sections.get_or_init(|| plt::sections(self))
    }

    /// If a PLT stub starts at `address`, the address of the pointer through which it jumps.
    pub fn stub_slot(&self, address: u64) -> Option<u64> {
        self.stubs.plt_slot(self, address)
    }

    /// The name of what the dynamic linker puts at `slot`.
    pub fn imported_name(&self, slot: u64) -> Option<&[u8]> {
        self.imports.get_or_init(|| plt::Imports::read(self)).name(self, slot)
    }

    pub fn symbol_named(&self, name: &[u8]) -> Option<Symbol> {
        self.symbols().iter().find(|symbol| self.symbols().name(symbol) == name)
    }

    /// Whether the symbol is that of a part which the compiler has moved out of its function.
    pub fn is_fragment(&self, symbol: &Symbol) -> bool {
        memchr::memmem::find(self.symbol_name(symbol), b".cold").is_some()
    }

    /// The entry point and each function's start, with the mode bit.
    pub fn function_addresses(&self) -> impl Iterator<Item = u64> {
        let functions = self.symbols().iter().filter(|it| !self.is_fragment(it));
        functions.map(|it| it.start | u64::from(it.mode_bit)).chain(self.elf.entry)
    }

    fn symbols_for(&self, address: u64) -> &Symbols {
        match self.plt_section(address) {
            Some(_) => self.plt_symbols.get_or_init(|| plt::symbols(self)),
            None => self.symbols(),
        }
    }

    fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| {
            let mask = self.abi.mode_mask;
            self.full_files().find_map(|elf| Symbols::full(elf, mask)).unwrap_or_else(|| {
                let go = self.go().map(|table| Symbols::from_ranges(table.symbols()));
                Symbols::of_stripped(&self.elf, self.mini_debug_info(), go, mask)
            })
        })
    }

    /// The functions inlined at `address`, innermost first, and then the one that holds them.
    pub fn source_at(&self, address: u64) -> Vec<SourceFrame> {
        let origin = self.origin.as_ref().map(|(search, path)| Origin { search, path });
        let from_dwarf = || {
            let elf = self.full_files().find(|elf| elf.section(".debug_info").is_some())?;
            let mut inlines = self.inlines.lock().ok()?;
            let inlines = inlines.get_or_insert_with(|| Inlines::read(elf, origin).map(Box::new));
            inlines.as_mut()?.at(address, elf, origin).filter(|it| !it.is_empty())
        };
        from_dwarf().or_else(|| self.go()?.source_at(address, &self.elf)).unwrap_or_default()
    }

    /// Frees its code and its DWARF. They are read again if they are needed.
    pub fn unload(&self) {
        if let (Ok(mut blocks), Ok(mut inlines)) = (self.blocks.lock(), self.inlines.lock()) {
            (*blocks, *inlines) = Default::default();
        }
    }

    /// How many bytes the Go function at `address` has put on the stack by then.
    pub fn go_frame_size(&self, address: u64) -> Option<u32> {
        self.go()?.frame_size(address)
    }

    fn go(&self) -> Option<&go::Table> {
        self.go.get_or_init(|| go::Table::read(&self.elf)).as_ref()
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

    /// Those that end at `end`, from `size` bytes before it or from the start of its segment.
    pub fn halfwords_before(&self, end: u64, size: u64) -> Vec<u16> {
        let starts =
            self.elf.segments.iter().filter_map(|segment| end.checked_sub(segment.address));
        let size = starts.min().unwrap_or(0).min(size) & !1;
        let bytes = self.bytes(end - size, size as usize);
        bytes.as_chunks().0.iter().map(|&half| self.elf.kind.endian.u16(half)).collect()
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

    /// The binary, its debug file and its MiniDebugInfo. Each is looked for only when it is
    /// reached.
    pub fn files(&self) -> impl Iterator<Item = &Elf> {
        self.full_files().chain(iter::once_with(|| self.mini_debug_info()).flatten())
    }

    fn full_files(&self) -> impl Iterator<Item = &Elf> {
        let find = || {
            let (search, path) = self.origin.as_ref()?;
            search::debug::debug_file(search, &self.elf, path)
        };
        iter::once(&self.elf)
            .chain(iter::once_with(move || self.debug_file.get_or_init(find)).flatten())
    }

    fn mini_debug_info(&self) -> Option<&Elf> {
        self.mini_debug_info.get_or_init(|| self.elf.mini_debug_info()).as_ref()
    }
}
