//! Names for kernel addresses, from kallsyms and from the files of modules.
//!
//! A copy of kallsyms may be from another boot. KASLR then has put the kernel elsewhere, and each
//! module has a place of its own, so every part is moved to where the recording says that it was.

use std::ops::Range;

use foldhash::HashMap;

use super::symbols::{Binding, Symbol, Symbols};
use super::{Elf, Search};
use crate::warning::Warning;
use perf_regs_perf_data::{KernelModule, Metadata, Recording};

/// kallsyms gives no sizes. An address this far past a symbol is taken to be something else's.
const MAX_FUNCTION: u64 = 256 << 10;
/// A module starts at a page boundary, and its first symbol is in its first 4 KiB.
const MODULE_ALIGNMENT: u64 = 4 << 10;
/// These mark where code ends.
const END_MARKS: [&[u8]; 2] = [b"_etext", b"_einittext"];

pub struct KernelSymbols {
    kallsyms: Symbols,
    /// For modules that kallsyms lacks, by their index in the recording.
    from_files: HashMap<usize, Symbols>,
    pub warning: Option<Warning>,
}

/// What lies at a kernel address.
pub struct KernelPlace<'a> {
    pub module: Option<&'a KernelModule>,
    /// The function's name, and the offset in it.
    pub function: Option<(&'a [u8], u64)>,
}

impl KernelSymbols {
    pub fn new(search: &Search, recording: &Recording) -> Self {
        let metadata = &recording.metadata;
        let (anchor, address) = &metadata.kernel_anchor;
        let (kallsyms, warning) = if *address == 0 {
            let mut given = search.kallsyms_in_sysroots(recording).map(Kallsyms::parse);
            let found = given.find(|kallsyms| !kallsyms.kernel.is_empty());
            (found.map(|it| it.place(0, metadata)), Some(Warning::KernelAddressUnknown))
        } else {
            let mut parsed = search.kallsyms(recording).map(Kallsyms::parse);
            let found = parsed.find_map(|it| Some((address.wrapping_sub(it.address(anchor)?), it)));
            let warning = found.is_none().then_some(Warning::NoKernelSymbols);
            (found.map(|(shift, it)| it.place(shift, metadata)), warning)
        };
        Self { kallsyms: kallsyms.unwrap_or_default(), from_files: HashMap::default(), warning }
    }

    pub fn find<'a>(
        &'a mut self,
        address: u64,
        search: &Search,
        recording: &'a Recording,
    ) -> KernelPlace<'a> {
        let modules = &recording.metadata.kernel_modules;
        let index_of = |address| modules.iter().position(|module| module.contains(address));
        let index = index_of(address);
        let listed = self.kallsyms.find(address).filter(|symbol| {
            index_of(symbol.start) == index && !END_MARKS.contains(&self.kallsyms.name(symbol))
        });
        let (symbols, symbol) = match index {
            Some(index) if listed.is_none() => {
                let symbols = &*self.from_files.entry(index).or_insert_with(|| {
                    let file = search.kernel_module(&modules[index], recording);
                    let start = modules[index].addresses.start;
                    file.and_then(|elf| module_symbols(elf, start)).unwrap_or_default()
                });
                (symbols, symbols.find(address))
            }
            _ => (&self.kallsyms, listed),
        };
        KernelPlace {
            module: index.map(|index| &modules[index]),
            function: symbol.map(|symbol| (symbols.name(&symbol), address - symbol.start)),
        }
    }
}

/// The functions in the text of `/proc/kallsyms`, at the addresses that it gives.
#[derive(Default)]
struct Kallsyms {
    text: Vec<u8>,
    kernel: Vec<Symbol>,
    /// By the name in brackets, which may also be `bpf`.
    modules: HashMap<String, Vec<Symbol>>,
}

impl Kallsyms {
    /// A line is `ADDRESS TYPE NAME`, and in a module that is followed by `\t[MODULE]`.
    fn parse(mut text: Vec<u8>) -> Self {
        let mut all = Self::default();
        text.push(b'\n');
        let mut start = 0;
        while let Some(len) = memchr::memchr(b'\n', &text[start..]) {
            let line = text[start..start + len].trim_ascii_end();
            if let Some((symbol, name)) = function(line, start) {
                let module = line[name.end - start..].trim_ascii();
                match module.strip_prefix(b"[").and_then(|rest| rest.strip_suffix(b"]")) {
                    Some(module) => {
                        let module = String::from_utf8_lossy(module).into_owned();
                        all.modules.entry(module).or_default().push(symbol);
                    }
                    None => all.kernel.push(symbol),
                }
                // Names end with a NUL, as in ELF.
                text[name.end] = 0;
            }
            start += len + 1;
        }
        Self { text, ..all }
    }

    fn address(&self, name: &[u8]) -> Option<u64> {
        let found = self.kernel.iter().find(|symbol| symbol.name_in(&self.text) == name);
        found.map(|symbol| symbol.start)
    }

    /// Moves the kernel by `shift`, and each module to its recorded place.
    fn place(mut self, shift: u64, metadata: &Metadata) -> Symbols {
        let moved = |symbols: Vec<Symbol>, shift: u64| {
            symbols.into_iter().map(move |mut symbol| {
                symbol.start = symbol.start.wrapping_add(shift);
                symbol.end = symbol.start.saturating_add(MAX_FUNCTION);
                symbol
            })
        };
        let mut placed: Vec<_> = moved(self.kernel, shift).collect();
        let mut is_same_boot = shift == 0;
        for module in metadata.kernel_modules.iter().filter(|module| module.addresses.start != 0) {
            let symbols = module.name().and_then(|name| self.modules.remove(&name));
            let Some(symbols) = symbols else { continue };
            let lowest = symbols.iter().map(|symbol| symbol.start).min().unwrap_or(0);
            let page = |address: u64| address & !(MODULE_ALIGNMENT - 1);
            let shift = page(module.addresses.start).wrapping_sub(page(lowest));
            is_same_boot &= shift == 0;
            placed.extend(moved(symbols, shift).filter(|symbol| module.contains(symbol.start)));
        }
        // BPF programs, and modules that were loaded after the recording began, have no known place.
        if is_same_boot {
            placed.extend(self.modules.into_values().flat_map(|symbols| moved(symbols, 0)));
        }
        Symbols::without_sizes(placed, self.text)
    }
}

/// The function on a `line` that is at `position` in the text, and where in the text its name is.
fn function(line: &[u8], position: usize) -> Option<(Symbol, Range<usize>)> {
    let digits = [16, 8].into_iter().find(|&digits| line.get(digits) == Some(&b' '))?;
    let binding = match line.get(digits + 1)? {
        b'w' | b'W' => Binding::Weak,
        b't' => Binding::Local,
        b'T' => Binding::Global,
        _ => return None,
    };
    // Without privilege, every address reads as 0.
    let address = line[..digits].iter().try_fold(0, |number: u64, &digit| {
        Some(number << 4 | u64::from(char::from(digit).to_digit(16)?))
    });
    let name = line.get(digits + 3..)?;
    let start = position + digits + 3;
    let end = start + memchr::memchr2(b'\t', b' ', name).unwrap_or(name.len());
    let symbol = Symbol::label(address.filter(|&it| it != 0)?, start.try_into().ok()?, binding);
    Some((symbol, start..end))
}

/// The functions of a `.ko` file that was loaded at `start`. The kernel lays out the sections of
/// code in their order in the file, but for those that it frees after start-up.
fn module_symbols(mut elf: Elf, start: u64) -> Option<Symbols> {
    let mut next = Some(start);
    for section in elf.sections.iter_mut().filter(|section| section.is_code) {
        // The loader chooses the size of a PLT, so nothing after one has a known place.
        next = next.filter(|_| section.name != b".plt");
        let size = section.addresses.end - section.addresses.start;
        let start = next.and_then(|next| next.checked_next_multiple_of(section.alignment.max(1)));
        match start.filter(|_| !section.name.starts_with(b".init")) {
            Some(start) => {
                section.addresses = start..start.checked_add(size)?;
                next = Some(section.addresses.end);
            }
            None => section.is_code = false,
        }
    }
    Symbols::full(&elf, 0)
}
