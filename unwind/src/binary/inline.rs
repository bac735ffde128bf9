//! The functions that were inlined at an address, from DWARF debugging information.

use std::sync::Arc;

use foldhash::HashMap;
use gimli::{EndianArcSlice, Reader, RunTimeEndian, UnitOffset, UnitSectionOffset};

use super::elf::{Elf, byte_order};
use super::scope;

/// A function at an address, and the line that it is running.
pub struct SourceFrame {
    /// The name as it is stored.
    pub function: Option<Vec<u8>>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

pub struct Inlines {
    context: addr2line::Context<EndianArcSlice<RunTimeEndian>>,
    /// Those that were put together from scopes, by the unit and the entry.
    full_names: HashMap<(UnitSectionOffset, UnitOffset), Option<String>>,
}

impl Inlines {
    /// `shared` finds the file into which `dwz` has moved what several debug files have in common.
    pub fn read(elf: &Elf, shared: impl FnOnce() -> Option<Elf>) -> Option<Self> {
        elf.section(".debug_info")?;
        let mut dwarf = load(elf)?;
        if let Some(shared) = shared().as_ref().and_then(load) {
            dwarf.set_sup(shared);
        }
        let context = addr2line::Context::from_dwarf(dwarf).ok()?;
        Some(Self { context, full_names: HashMap::default() })
    }

    /// The inlined functions, innermost first, and then the function that holds them.
    pub fn at(&mut self, address: u64) -> Option<Vec<SourceFrame>> {
        let mut frames = self.context.find_frames(address).skip_all_loads().ok()?;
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
                let known = self.full_names.entry((unit.header.offset(), entry));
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

fn load(elf: &Elf) -> Option<gimli::Dwarf<EndianArcSlice<RunTimeEndian>>> {
    let dwarf = gimli::Dwarf::load(|id| {
        // Location lists are large, and say nothing about code.
        let is_needed = !id.name().starts_with(".debug_loc");
        let bytes = is_needed.then(|| elf.contents(id.name())).flatten().unwrap_or_default();
        Ok::<_, ()>(EndianArcSlice::new(Arc::from(bytes), byte_order(elf.kind.endian)))
    });
    dwarf.ok()
}
