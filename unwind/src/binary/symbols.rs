//! Function names by address, and how to read them from an ELF symbol table.

use std::cmp::Reverse;
use std::ops::Range;

use object::read::elf::Sym;
use object::{Endianness, Pod, elf};
use perf_regs_uapi::Endian;

use crate::binary::elf::Elf;

/// Of several symbols at one address, the greatest is shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    Weak,
    Local,
    Global,
}

#[derive(Clone, Copy)]
pub struct Symbol {
    pub start: u64,
    pub end: u64,
    /// Where its name starts among the strings.
    name: u32,
    binding: Binding,
    /// `end` is the symbol's own, and not just where the next one starts.
    pub is_sized: bool,
    /// The lowest bit of the value, which on Arm means Thumb code.
    pub mode_bit: bool,
}

impl Symbol {
    /// A symbol that has no size.
    pub(super) fn label(start: u64, name: u32, binding: Binding) -> Self {
        Self { start, end: start, name, binding, is_sized: false, mode_bit: false }
    }

    pub(super) fn name_in<'a>(&self, strings: &'a [u8]) -> &'a [u8] {
        let rest = strings.get(self.name as usize..).unwrap_or_default();
        rest.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    pub fn range(&self) -> Range<u64> {
        self.start..self.end
    }
}

#[derive(Default)]
pub struct Symbols {
    /// In order, with one for each start address.
    symbols: Vec<Symbol>,
    strings: Vec<u8>,
}

impl Symbols {
    /// Every function of the file, from `.symtab`.
    pub fn full(elf: &Elf, mode_mask: u64) -> Option<Self> {
        Some(Self::read(elf, ".symtab", ".strtab", Wanted::Functions { mode_mask })?.tidy(true))
    }

    /// The address of a label in the code, even if a function starts there too.
    pub fn address_in(elf: &Elf, name: &[u8]) -> Option<u64> {
        let all = Self::read(elf, ".symtab", ".strtab", Wanted::Functions { mode_mask: 0 })?;
        all.symbols.iter().find(|symbol| all.name(symbol) == name).map(|symbol| symbol.start)
    }

    /// What stripping leaves: the exported functions in `.dynsym` and, on Fedora and Android, the
    /// others in a MiniDebugInfo section, with any `more`. Some may be missing, so none is
    /// stretched.
    pub fn of_stripped(elf: &Elf, mini: Option<&Elf>, more: Option<Self>, mode_mask: u64) -> Self {
        let mut all = Self::read(elf, ".dynsym", ".dynstr", Wanted::Functions { mode_mask })
            .unwrap_or_default();
        let mini = mini
            .and_then(|elf| Self::read(elf, ".symtab", ".strtab", Wanted::Functions { mode_mask }));
        for others in mini.into_iter().chain(more) {
            let moved = |symbol: Symbol| {
                let name = u32::try_from(all.strings.len()).ok()?.checked_add(symbol.name)?;
                Some(Symbol { name, ..symbol })
            };
            all.symbols.extend(others.symbols.into_iter().filter_map(moved));
            all.strings.extend(others.strings);
        }
        all.tidy(false)
    }

    /// The file's variables, from `.symtab` or else from `.dynsym`.
    pub fn variables(elf: &Elf, is_full: bool) -> Option<Self> {
        let [table, strings] =
            if is_full { [".symtab", ".strtab"] } else { [".dynsym", ".dynstr"] };
        Some(Self::read(elf, table, strings, Wanted::Variables)?.tidy(false))
    }

    /// Symbols with these addresses and names.
    pub fn from_ranges(functions: Vec<(Range<u64>, Vec<u8>)>) -> Self {
        let mut all = Self::default();
        for (Range { start, end }, text) in functions {
            let Ok(name) = u32::try_from(all.strings.len()) else { break };
            all.symbols.push(Symbol {
                end,
                is_sized: true,
                ..Symbol::label(start, name, Binding::Local)
            });
            all.strings.extend(text.into_iter().chain([0]));
        }
        all.tidy(false)
    }

    /// Symbols that each reach to the next.
    pub fn without_sizes(symbols: Vec<Symbol>, strings: Vec<u8>) -> Self {
        Self { symbols, strings }.tidy(true)
    }

    pub fn iter(&self) -> impl Iterator<Item = Symbol> {
        self.symbols.iter().copied()
    }

    pub fn find(&self, address: u64) -> Option<Symbol> {
        let index =
            self.symbols.partition_point(|symbol| symbol.start <= address).checked_sub(1)?;
        Some(self.symbols[index]).filter(|symbol| address < symbol.end)
    }

    /// The name as it is stored, without a version.
    pub fn name(&self, symbol: &Symbol) -> &[u8] {
        symbol.name_in(&self.strings)
    }

    fn read(elf: &Elf, table: &str, strings: &str, wanted: Wanted) -> Option<Self> {
        let (table, mut strings) = (elf.contents(table)?, elf.contents(strings)?);
        // A version follows an `@`.
        strings.iter_mut().for_each(|byte| *byte = if *byte == b'@' { 0 } else { *byte });
        let symbols = match elf.kind.is_64 {
            true => parse::<elf::Sym64<Endianness>>(elf, &table, &strings, wanted),
            false => parse::<elf::Sym32<Endianness>>(elf, &table, &strings, wanted),
        };
        Some(Self { symbols: symbols?, strings })
    }

    /// Keeps the alias that perf would show, and drops labels inside functions. With `stretch`, a
    /// symbol without a size reaches to the next.
    fn tidy(mut self, stretch: bool) -> Self {
        let merit = |symbol: &Symbol| {
            let name = symbol.name_in(&self.strings);
            let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
            Reverse((symbol.is_sized, symbol.binding, Reverse(underscores), name.len()))
        };
        self.symbols.sort_by(|a, b| a.start.cmp(&b.start).then_with(|| merit(a).cmp(&merit(b))));
        self.symbols.dedup_by(|next, kept| {
            let is_inside = kept.is_sized && next.end <= kept.end;
            let is_label = !next.is_sized && kept.is_sized && next.start < kept.end;
            next.start == kept.start || is_inside || is_label
        });
        self.symbols.retain(|symbol| symbol.is_sized || stretch);
        self
    }
}

#[derive(Clone, Copy)]
enum Wanted {
    Functions { mode_mask: u64 },
    Variables,
}

fn parse<S: Sym<Endian = Endianness> + Pod>(
    elf: &Elf,
    table: &[u8],
    strings: &[u8],
    wanted: Wanted,
) -> Option<Vec<Symbol>> {
    let e = if elf.kind.endian == Endian::Big { Endianness::Big } else { Endianness::Little };
    let symbols = object::slice_from_all_bytes::<S>(table).ok()?.iter();
    let Wanted::Functions { mode_mask } = wanted else {
        let variable = |symbol: &S| {
            let (start, size): (u64, u64) = (symbol.st_value(e).into(), symbol.st_size(e).into());
            let label = Symbol::label(start, symbol.st_name(e), binding(symbol));
            (symbol.st_type() == elf::STT_OBJECT
                && symbol.st_shndx(e).index().is_some()
                && start != 0)
                .then(|| Symbol { end: start.saturating_add(size), is_sized: size != 0, ..label })
        };
        return Some(symbols.filter_map(variable).collect());
    };
    let function = |symbol: &S| {
        let section =
            elf.section_of_symbol(symbol.st_shndx(e).index()? as usize, symbol.st_value(e).into())?;
        let name = symbol.st_name(e);
        let is_function = match symbol.st_type() {
            elf::STT_FUNC | elf::STT_GNU_IFUNC => true,
            // Assembly often leaves its functions untyped. `$t`, `$d` and `.L1` are not functions.
            elf::STT_NOTYPE => !matches!(strings.get(name as usize)?, 0 | b'$' | b'.'),
            _ => false,
        };
        let (value, size): (u64, u64) = (symbol.st_value(e).into(), symbol.st_size(e).into());
        let value =
            value.wrapping_add(if elf.is_relocatable { section.addresses.start } else { 0 });
        let start = value & !mode_mask;
        // MIPS marks compressed code there, and in `.symtab` often nowhere else.
        let is_compressed = elf.kind.machine == elf::EM_MIPS && symbol.st_other().0 & 0x80 != 0;
        (is_function && section.is_code && section.addresses.contains(&start)).then(|| Symbol {
            start,
            end: if size == 0 { section.addresses.end } else { start.saturating_add(size) },
            name,
            binding: binding(symbol),
            is_sized: size != 0,
            mode_bit: value != start || is_compressed,
        })
    };
    Some(symbols.filter_map(function).collect())
}

fn binding(symbol: &impl Sym) -> Binding {
    match symbol.st_bind() {
        elf::STB_WEAK => Binding::Weak,
        elf::STB_GLOBAL => Binding::Global,
        _ => Binding::Local,
    }
}
