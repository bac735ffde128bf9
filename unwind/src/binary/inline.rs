//! The functions that were inlined at an address, from DWARF debugging information.

use std::path::Path;

use addr2line::{LookupContinuation, LookupResult};
use foldhash::HashMap;
use gimli::{DwoId, Reader, UnitOffset, UnitSectionOffset};

use super::elf::Elf;
use super::scope;
use super::search::{Search, debug};
use super::split::{self, Slice, SplitFiles};

/// A function at an address, and the line that it is running.
pub struct SourceFrame {
    /// The name as it is stored.
    pub function: Option<Vec<u8>>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// Where to look for the other files that a binary's DWARF refers to.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub search: &'a Search,
    /// The binary's recorded path.
    pub path: &'a Path,
}

pub struct Inlines {
    context: addr2line::Context<Slice>,
    split: SplitFiles,
    /// Those that were put together from scopes, by the unit and the entry.
    full_names: HashMap<(Option<DwoId>, UnitSectionOffset, UnitOffset), Option<String>>,
}

impl Inlines {
    pub fn read(elf: &Elf, origin: Option<Origin>) -> Option<Self> {
        elf.section(".debug_info")?;
        let mut dwarf = load(elf)?;
        let shared = origin.and_then(|origin| debug::shared_file(origin.search, elf));
        if let Some(shared) = shared.as_ref().and_then(load) {
            dwarf.set_sup(shared);
        }
        let context = addr2line::Context::from_dwarf(dwarf).ok()?;
        Some(Self { context, split: SplitFiles::default(), full_names: HashMap::default() })
    }

    /// The inlined functions, innermost first, and then the function that holds them. `elf` is the
    /// file that this was read from.
    pub fn at(
        &mut self,
        address: u64,
        elf: &Elf,
        origin: Option<Origin>,
    ) -> Option<Vec<SourceFrame>> {
        let mut lookup = self.context.find_frames(address);
        let mut frames = loop {
            lookup = match lookup {
                LookupResult::Output(frames) => break frames.ok()?,
                LookupResult::Load { load, continuation } => continuation
                    .resume(origin.and_then(|it| self.split.unit(&load, elf, it.path, it.search))),
            };
        };
        let mut found = Vec::new();
        while let Some(frame) = frames.next().ok()? {
            let location = frame.location.as_ref();
            let is_cpp =
                frame.function.as_ref().and_then(|it| it.language).is_some_and(scope::is_cpp);
            let mut function =
                frame.function.and_then(|it| Some(it.name.to_slice().ok()?.into_owned()));
            if is_cpp
                && let Some(name) = function.as_mut().filter(|name| !name.starts_with(b"_Z"))
                && let Some(entry) = frame.dw_die_offset
                && let Some(unit) = self.context.find_dwarf_and_unit(address).skip_all_loads()
            {
                let known = self.full_names.entry((unit.dwo_id, unit.header.offset(), entry));
                if let Some(full) = known.or_insert_with(|| scope::full_name(unit, entry)) {
                    *name = full.clone().into_bytes();
                }
            }
            found.push(SourceFrame {
                function,
                file: location.and_then(|location| location.file).map(String::from),
                line: location.and_then(|location| location.line),
            });
        }
        Some(found)
    }
}

fn load(elf: &Elf) -> Option<gimli::Dwarf<Slice>> {
    let dwarf = gimli::Dwarf::load(|id| {
        // Location lists are large, and say nothing about code.
        Ok::<_, ()>(split::section(elf, Some(id.name()).filter(|it| !it.starts_with(".debug_loc"))))
    });
    dwarf.ok()
}
