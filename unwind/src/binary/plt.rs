//! Names for the stubs of the procedure linkage table (PLT), which have no symbols.
//!
//! A stub jumps through a slot in memory, and the relocation that fills the slot names the function.

use std::ops::Range;

use foldhash::HashMap;

use super::{Binary, Elf, Symbols};
use perf_regs_perf_data::Bytes;

pub const SUFFIX: &str = "@plt";

const SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];
const RELOCATIONS: [&str; 5] = [".rela.plt", ".rela.iplt", ".rela.dyn", ".rel.plt", ".rel.dyn"];
/// Stubs start at multiples of this on every architecture.
const ALIGNMENT: usize = 4;
/// A larger section is damaged: it would hold a quarter of a million stubs.
const MAX_SECTION: u64 = 4 << 20;

/// The addresses of each section of stubs.
pub fn sections(elf: &Elf) -> Vec<Range<u64>> {
    let all = SECTIONS.into_iter().filter_map(|name| elf.section(name));
    // On some architectures `.plt` is data.
    let code = all.filter(|section| section.is_code).map(|section| section.addresses.clone());
    code.filter(|addresses| addresses.end - addresses.start <= MAX_SECTION).collect()
}

/// A symbol `NAME@plt` for each stub.
pub fn symbols(binary: &Binary) -> Symbols {
    let mut by_slot = HashMap::default();
    for section in &binary.plt_sections {
        let starts = section.clone().step_by(ALIGNMENT);
        let mut stubs: Vec<_> = starts
            .filter_map(|start| Some((start, binary.stubs.plt_slot(binary, start)?)))
            .collect();
        // A stub with a landing pad is also found without it.
        stubs.dedup_by_key(|(_, slot)| *slot);
        let ends = stubs.iter().skip(1).map(|&(start, _)| start).chain([section.end]);
        by_slot.extend(stubs.iter().zip(ends).map(|(&(start, slot), end)| (slot, start..end)));
    }

    let dynamic = DynamicSymbols::read(&binary.elf);
    let mut stubs = Vec::new();
    for section in RELOCATIONS {
        let table = binary.elf.contents(section).unwrap_or_default();
        for relocation in relocations(binary, &table, section.starts_with(".rela")) {
            if let Some(addresses) = by_slot.remove(&relocation.slot)
                && let Some(name) = relocation.function(binary, &dynamic)
            {
                stubs.push((addresses, [name, SUFFIX.as_bytes()].concat()));
            }
        }
    }
    Symbols::from_ranges(stubs)
}

struct Relocation {
    slot: u64,
    /// An index into `.dynsym`.
    symbol: u64,
    /// Without one, the slot itself holds it.
    addend: Option<u64>,
}

impl Relocation {
    fn function<'a>(&self, binary: &'a Binary, dynamic: &'a DynamicSymbols) -> Option<&'a [u8]> {
        if self.symbol != 0 {
            return dynamic.name(&binary.elf, self.symbol);
        }
        // An indirect function, such as `memcpy` inside the C library. The addend is the address of
        // the code that picks a version for the CPU, and that has the function's name.
        let resolver = self.addend.or_else(|| binary.u32(self.slot).map(u64::from))?;
        let symbols = binary.symbols();
        Some(symbols.name(&symbols.find(resolver & !binary.abi.mode_mask)?))
    }
}

fn relocations(
    binary: &Binary,
    table: &[u8],
    has_addends: bool,
) -> impl Iterator<Item = Relocation> {
    let (mut bytes, size) = (Bytes::new(table, binary.elf.kind.endian), binary.abi.address_size);
    // The relocation's type lies below the symbol.
    let type_bits = if binary.elf.kind.is_64 { 32 } else { 8 };
    std::iter::from_fn(move || {
        let (slot, info) = (bytes.word(size)?, bytes.word(size)?);
        let addend = if has_addends { Some(bytes.word(size)?) } else { None };
        Some(Relocation { slot, symbol: info >> type_bits, addend })
    })
}

struct DynamicSymbols {
    table: Vec<u8>,
    strings: Vec<u8>,
}

impl DynamicSymbols {
    fn read(elf: &Elf) -> Self {
        let contents = |name| elf.contents(name).unwrap_or_default();
        Self { table: contents(".dynsym"), strings: contents(".dynstr") }
    }

    fn name(&self, elf: &Elf, index: u64) -> Option<&[u8]> {
        // An entry starts with the offset of its name.
        let entry_size = if elf.kind.is_64 { 24 } else { 16 };
        let offset = Bytes::new(&self.table, elf.kind.endian).at(index * entry_size)?.u32()?;
        Some(Bytes::new(&self.strings, elf.kind.endian).at(offset.into())?.c_string())
    }
}
