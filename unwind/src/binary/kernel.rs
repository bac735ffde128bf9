//! Names for kernel addresses, from kallsyms, `vmlinux`, `System.map` and the files of modules.
//!
//! A copy of kallsyms may be from another boot. KASLR then has put the kernel elsewhere, and each
//! module has a place of its own, so every part is moved to where the recording says that it was.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use foldhash::HashMap;

use super::elf::Elf;
use super::inline::{Inlines, Origin, SourceFrame};
use super::search::{Search, kernel, read_file};
use super::symbols::{Binding, Symbol, Symbols};
use crate::warning::Warning;
use perf_regs_perf_data::{KERNEL, KernelModule, Metadata, Recording};

/// kallsyms gives no sizes. An address this far past a symbol is taken to be something else's.
const MAX_FUNCTION: u64 = 256 << 10;
/// A module starts at a page boundary, and its first symbol is in its first 4 KiB.
const MODULE_ALIGNMENT: u64 = 4 << 10;
/// These mark where code ends.
const END_MARKS: [&[u8]; 2] = [b"_etext", b"_einittext"];

/// The code that the kernel has made at run time, such as BPF programs: its end and its name, by
/// start.
#[derive(Default)]
pub struct KernelCode(BTreeMap<u64, (u64, Box<[u8]>)>);

impl KernelCode {
    /// Without a name, the code is gone.
    pub fn set(&mut self, start: u64, len: u32, name: Option<&[u8]>) {
        match name {
            Some(name) => self.0.insert(start, (start.saturating_add(len.into()), name.into())),
            None => self.0.remove(&start),
        };
    }

    /// The name of the code at `address`, and the offset in it.
    pub fn find(&self, address: u64) -> Option<(&[u8], u64)> {
        let (start, (end, name)) = self.0.range(..=address).next_back()?;
        (address < *end).then(|| (&name[..], address - start))
    }
}

pub struct KernelSymbols {
    kallsyms: Symbols,
    /// `None` until it has been looked for.
    vmlinux: Option<Option<Vmlinux>>,
    /// For modules that kallsyms lacks, by their index in the recording.
    from_files: HashMap<usize, Symbols>,
}

struct Vmlinux {
    elf: Elf,
    symbols: Symbols,
    /// How far the kernel ran from where it was linked.
    shift: u64,
    /// `None` until it has been read.
    inlines: Option<Option<Inlines>>,
}

impl Vmlinux {
    fn find(search: &Search, recording: &Recording) -> Option<Self> {
        let (anchor, address) = &recording.metadata.kernel_anchor;
        let elf = (*address != 0).then(|| kernel::vmlinux(search, recording))??;
        let shift = address.wrapping_sub(Symbols::address_in(&elf, anchor)?);
        // A Thumb kernel marks its functions as a program does.
        let symbols = Symbols::full(&elf, (elf.kind.machine == object::elf::EM_ARM).into())?;
        if kernel::build_id(search, recording).is_none() {
            search.warn(Warning::Unchecked(elf.path()?.display().to_string()));
        }
        Some(Self { elf, symbols, shift, inlines: None })
    }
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
        let placed = |text| {
            let parsed = Kallsyms::parse(text);
            let shift = address.wrapping_sub(parsed.address(anchor)?);
            Some(parsed.place(shift, metadata))
        };
        let is_listed = metadata.symbols.contains_key(KERNEL);
        let mut vmlinux = None;
        let kallsyms = if *address == 0 {
            if !is_listed {
                search.warn(Warning::KernelAddressUnknown);
            }
            let mut given = kernel::kallsyms_in_sysroots(search, recording).map(Kallsyms::parse);
            given.find(|kallsyms| !kallsyms.kernel.is_empty()).map(|it| it.place(0, metadata))
        } else {
            kernel::kallsyms(search, recording).find_map(placed).or_else(|| {
                if vmlinux.insert(Vmlinux::find(search, recording)).is_some() || is_listed {
                    return None;
                }
                let mut maps = kernel::system_maps(search, recording);
                let map = maps.find_map(|file| Some((placed(read_file(file.clone())?)?, file)));
                search.warn(match &map {
                    Some((_, file)) => Warning::Unchecked(file.display().to_string()),
                    None => Warning::NoKernelSymbols,
                });
                map.map(|(symbols, _)| symbols)
            })
        };
        Self { kallsyms: kallsyms.unwrap_or_default(), vmlinux, from_files: HashMap::default() }
    }

    /// The functions inlined at `address`, innermost first, and then the one that holds them.
    pub fn source_at(
        &mut self,
        address: u64,
        search: &Search,
        recording: &Recording,
    ) -> Option<Vec<SourceFrame>> {
        let found = self.vmlinux.get_or_insert_with(|| Vmlinux::find(search, recording));
        let Vmlinux { elf, symbols, shift, inlines } = found.as_mut()?;
        let linked = address.wrapping_sub(*shift);
        // Without a build id the file may be of another build, whose functions are elsewhere.
        let start = symbols.find(linked)?.start.wrapping_add(*shift);
        if self.kallsyms.find(start).is_some_and(|own| own.start & !1 != start) {
            return None;
        }
        let origin = Some(Origin { search, path: Path::new("vmlinux") });
        inlines.get_or_insert_with(|| Inlines::read(elf, origin)).as_mut()?.at(linked, elf, origin)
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
        let named = |symbols: &'a Symbols, address: u64| {
            symbols.find(address).map(|symbol| (symbols.name(&symbol), address - symbol.start))
        };
        let module = index.map(|index| &modules[index]);
        let function = match (index, &self.vmlinux) {
            _ if listed.is_some() => named(&self.kallsyms, address),
            (Some(index), _) => {
                let symbols = self.from_files.entry(index).or_insert_with(|| {
                    let file = kernel::module(search, &modules[index], recording);
                    let start = modules[index].addresses.start;
                    file.and_then(|elf| module_symbols(elf, start)).unwrap_or_default()
                });
                named(symbols, address)
            }
            (None, Some(Some(file))) => named(&file.symbols, address.wrapping_sub(file.shift)),
            (None, _) => None,
        };
        let from_recording = || {
            let (path, start) = module.map_or((KERNEL, 0), |it| (&it.path[..], it.addresses.start));
            recording.metadata.symbols.get(path)?.find(address, start)
        };
        KernelPlace { module, function: function.or_else(from_recording) }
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
        // BPF programs, and modules that were loaded after the recording began, have no known
        // place.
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
