//! Function names by address, from an ELF symbol table or from kallsyms.

use std::cmp::Reverse;
use std::ops::Range;

use object::read::elf::Sym;
use object::{Endianness, Pod, elf};
use perf_regs_uapi::Endian;

use super::elf::Elf;

/// kallsyms gives no sizes. An address this far past a symbol is taken to be something else's.
const MAX_KERNEL_FUNCTION: u64 = 256 << 10;

#[derive(Clone, Copy)]
pub struct Symbol {
    pub start: u64,
    pub end: u64,
    /// Where its name starts among the strings.
    name: u32,
    /// Of several at one address: weak 0, local 1, global 2.
    binding: u8,
    /// `end` is the symbol's own, and not just where the next one starts.
    pub is_sized: bool,
    /// The lowest bit of the value, which on Arm means Thumb code.
    pub mode_bit: bool,
}

impl Symbol {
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
        Some(Self::read(elf, ".symtab", ".strtab", mode_mask)?.tidy(true))
    }

    /// The exported functions, from `.dynsym`. Others lie between them, so none is stretched.
    pub fn exported(elf: &Elf, mode_mask: u64) -> Option<Self> {
        Some(Self::read(elf, ".dynsym", ".dynstr", mode_mask)?.tidy(false))
    }

    /// Reads the lines of `/proc/kallsyms`: an address, a type letter and a name. A copy from
    /// another boot is moved so that the symbol `anchor` lies at `address`.
    pub fn kernel(mut strings: Vec<u8>, anchor: &[u8], address: u64) -> Self {
        let mut symbols = Vec::new();
        let mut position = 0;
        // A tab comes before a module's name. A NUL in its place ends the symbol's, as in ELF.
        while let Some(len) = memchr::memchr2(b'\n', b'\t', &strings[position..]) {
            symbols.extend(kernel_symbol(&strings[position..][..len], position));
            strings[position + len] = 0;
            position += len + 1;
        }
        let found = symbols.iter().find(|symbol| address != 0 && name(&strings, symbol) == anchor);
        let shift = found.map_or(0, |symbol| address.wrapping_sub(symbol.start));
        for symbol in &mut symbols {
            symbol.start = symbol.start.wrapping_add(shift);
            symbol.end = symbol.start.saturating_add(MAX_KERNEL_FUNCTION);
        }
        Self { symbols, strings }.tidy(true)
    }

    pub fn is_empty(&self) -> bool {
        self.symbols.is_empty()
    }

    pub fn find(&self, address: u64) -> Option<Symbol> {
        let index =
            self.symbols.partition_point(|symbol| symbol.start <= address).checked_sub(1)?;
        Some(self.symbols[index]).filter(|symbol| address < symbol.end)
    }

    /// The name as it is stored, without a version.
    pub fn name(&self, symbol: &Symbol) -> &[u8] {
        name(&self.strings, symbol)
    }

    fn read(elf: &Elf, table: &str, strings: &str, mode_mask: u64) -> Option<Self> {
        let (table, strings) = (elf.contents(table)?, elf.contents(strings)?);
        let symbols = match elf.kind.is_64 {
            true => functions::<elf::Sym64<Endianness>>(elf, &table, &strings, mode_mask),
            false => functions::<elf::Sym32<Endianness>>(elf, &table, &strings, mode_mask),
        };
        Some(Self { symbols: symbols?, strings })
    }

    /// Keeps the alias that perf would show, and drops labels inside functions. With `stretch`, a
    /// symbol without a size reaches to the next.
    fn tidy(mut self, stretch: bool) -> Self {
        let merit = |symbol: &Symbol| {
            let name = name(&self.strings, symbol);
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

fn name<'a>(strings: &'a [u8], symbol: &Symbol) -> &'a [u8] {
    let rest = strings.get(symbol.name as usize..).unwrap_or_default();
    rest.split(|&byte| byte == 0 || byte == b'@').next().unwrap_or_default()
}

fn functions<S: Sym<Endian = Endianness> + Pod>(
    elf: &Elf,
    table: &[u8],
    strings: &[u8],
    mode_mask: u64,
) -> Option<Vec<Symbol>> {
    let e = if elf.kind.endian == Endian::Big { Endianness::Big } else { Endianness::Little };
    let function = |symbol: &S| {
        let section = elf.sections.get(symbol.st_shndx(e).index()? as usize)?;
        let name = symbol.st_name(e);
        let is_function = match symbol.st_type() {
            elf::STT_FUNC | elf::STT_GNU_IFUNC => true,
            // Assembly often leaves its functions untyped. `$t`, `$d` and `.L1` are not functions.
            elf::STT_NOTYPE => !matches!(strings.get(name as usize)?, 0 | b'$' | b'.'),
            _ => false,
        };
        let (value, size): (u64, u64) = (symbol.st_value(e).into(), symbol.st_size(e).into());
        let start = value & !mode_mask;
        (is_function && section.is_code && section.addresses.contains(&start)).then(|| Symbol {
            start,
            end: if size == 0 { section.addresses.end } else { start.saturating_add(size) },
            name,
            binding: u8::from(!symbol.is_weak()) + u8::from(symbol.st_bind() == elf::STB_GLOBAL),
            is_sized: size != 0,
            mode_bit: value != start,
        })
    };
    Some(object::slice_from_all_bytes::<S>(table).ok()?.iter().filter_map(function).collect())
}

/// `line` is at `position` among the strings.
fn kernel_symbol(line: &[u8], position: usize) -> Option<Symbol> {
    let digits = [16, 8].into_iter().find(|&digits| line.get(digits) == Some(&b' '))?;
    let binding = match line.get(digits + 1)? {
        b'w' | b'W' => 0,
        b't' => 1,
        b'T' => 2,
        _ => return None,
    };
    let start = u64::from_str_radix(str::from_utf8(&line[..digits]).ok()?, 16).ok()?;
    let name = u32::try_from(position + digits + 3).ok()?;
    (start != 0).then_some(Symbol {
        start,
        end: start,
        name,
        binding,
        is_sized: false,
        mode_bit: false,
    })
}
