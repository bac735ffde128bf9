//! Names for the stubs of the procedure linkage table (PLT), which have no symbols.
//!
//! A stub jumps through a slot in memory, and the relocation that fills the slot names the
//! function.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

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
pub fn sections(binary: &Binary) -> Vec<Range<u64>> {
    if !binary.elf.has_section_headers {
        return find_section(binary).into_iter().collect();
    }
    let all = SECTIONS.into_iter().filter_map(|name| binary.elf.section(name));
    // On some architectures `.plt` is data.
    let code = all.filter(|section| section.is_code).map(|section| section.addresses.clone());
    code.filter(|addresses| addresses.end - addresses.start <= MAX_SECTION).collect()
}

/// Linkers put the stubs before all functions, or after them. They follow each other closely, and
/// each jumps through a slot that the PLT's own relocations fill.
fn find_section(binary: &Binary) -> Option<Range<u64>> {
    /// The most bytes of a stub, and of all else that comes between it and an end of the code.
    const STUB: u64 = 32;
    const MARGIN: u64 = 1024;

    let tables = RELOCATIONS.into_iter().filter(|name| name.ends_with(".plt"));
    let slots: HashSet<u64> =
        tables.flat_map(|name| relocations(binary, name)).map(|it| it.slot).collect();
    let code = &binary.elf.section(".text").filter(|_| !slots.is_empty())?.addresses;
    let reach = MAX_SECTION.min(MARGIN + 2 * STUB * slots.len() as u64);
    let first = code.start.next_multiple_of(ALIGNMENT as u64);
    let last = code.end.saturating_sub(reach).next_multiple_of(ALIGNMENT as u64).max(first);
    [first, last].into_iter().find_map(|start| {
        let mut stubs = stubs(binary, start..code.end.min(start.saturating_add(reach)));
        stubs.retain(|(_, slot)| slots.contains(slot));
        // A function may end with a jump through such a slot too.
        let mut runs = stubs.chunk_by(|(a, _), (b, _)| b - a <= STUB);
        let run = runs.find(|run| run.len() > slots.len() / 2)?;
        let size =
            run.windows(2).map(|pair| pair[1].0 - pair[0].0).min().unwrap_or(ALIGNMENT as u64);
        Some(run[0].0..run[run.len() - 1].0 + size)
    })
}

/// The start and the slot of each stub.
fn stubs(binary: &Binary, within: Range<u64>) -> Vec<(u64, u64)> {
    let starts = within.step_by(ALIGNMENT);
    let mut stubs: Vec<_> = starts.filter_map(|at| Some((at, binary.stub_slot(at)?))).collect();
    // A stub with a landing pad is also found without it.
    stubs.dedup_by_key(|(_, slot)| *slot);
    stubs
}

/// A symbol `NAME@plt` for each stub.
pub fn symbols(binary: &Binary) -> Symbols {
    let mut by_slot = HashMap::<u64, Vec<_>>::default();
    for section in binary.plt_sections() {
        let stubs = stubs(binary, section.clone());
        let ends = stubs.iter().skip(1).map(|&(start, _)| start).chain([section.end]);
        for (&(start, slot), end) in stubs.iter().zip(ends) {
            by_slot.entry(slot).or_default().push(start..end);
        }
    }

    let dynamic = DynamicSymbols::read(&binary.elf);
    let mut stubs = Vec::new();
    for relocation in RELOCATIONS.into_iter().flat_map(|name| relocations(binary, name)) {
        if let Some(all) = by_slot.remove(&relocation.slot)
            && let Some(name) = relocation.function(binary, &dynamic)
        {
            stubs.extend(all.into_iter().map(|it| (it, [name, SUFFIX.as_bytes()].concat())));
        }
    }
    Symbols::from_ranges(stubs)
}

/// The symbols whose addresses the dynamic linker writes into the binary.
pub struct Imports {
    by_slot: HashMap<u64, u64>,
    dynamic: DynamicSymbols,
}

impl Imports {
    pub fn read(binary: &Binary) -> Self {
        let all = RELOCATIONS.into_iter().flat_map(|name| relocations(binary, name));
        let by_slot = all.filter(|it| it.symbol != 0).map(|it| (it.slot, it.symbol)).collect();
        Self { by_slot, dynamic: DynamicSymbols::read(&binary.elf) }
    }

    pub fn name(&self, binary: &Binary, slot: u64) -> Option<&[u8]> {
        self.dynamic.name(&binary.elf, *self.by_slot.get(&slot)?)
    }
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

fn relocations(binary: &Binary, section: &str) -> impl Iterator<Item = Relocation> + use<> {
    let (table, endian) =
        (binary.elf.contents(section).unwrap_or_default(), binary.elf.kind.endian);
    let (size, has_addends) = (binary.abi.address_size, section.starts_with(".rela"));
    // The relocation's type lies below the symbol.
    let type_bits = if binary.elf.kind.is_64 { 32 } else { 8 };
    (0..).step_by(usize::from(size) * (2 + usize::from(has_addends))).map_while(move |offset| {
        let mut bytes = Bytes::new(&table, endian).at(offset)?;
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
