//! Names for kernel addresses, from kallsyms, `vmlinux`, `System.map` and the files of modules.

use std::collections::BTreeMap;
use std::path::Path;

use foldhash::HashMap;

use super::elf::Elf;
use super::inline::{Inlines, Origin, SourceFrame};
use super::kallsyms::{KallsymsReader, Placement};
use super::search::{Search, kernel};
use super::symbols::Symbols;
use crate::warning::Warning;
use perf_regs_perf_data::{KERNEL, Recording};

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

impl KernelSymbols {
    pub fn new(kallsyms: KallsymsReader, search: &Search, recording: &Recording) -> Self {
        let metadata = &recording.metadata;
        let is_listed = metadata.symbols.contains_key(KERNEL);
        let (mut kallsyms, mut vmlinux) = (kallsyms.wait(), None);
        if metadata.kernel_anchor.1 == 0 {
            if !is_listed {
                search.warn(Warning::KernelAddressUnknown);
            }
        } else if kallsyms.is_none()
            && vmlinux.insert(Vmlinux::find(search, recording)).is_none()
            && !is_listed
        {
            let placement = Placement::of(metadata);
            let mut maps = kernel::system_maps(search, recording);
            let map = maps.find_map(|file| Some((placement.read(file.clone())?, file)));
            search.warn(match &map {
                Some((_, file)) => Warning::Unchecked(file.display().to_string()),
                None => Warning::NoKernelSymbols,
            });
            kallsyms = map.map(|(symbols, _)| symbols);
        }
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

    /// The name of the function at `address`, and the offset in it.
    pub fn find<'a>(
        &'a mut self,
        address: u64,
        search: &Search,
        recording: &'a Recording,
    ) -> Option<(&'a [u8], u64)> {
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
        function.or_else(from_recording)
    }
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
