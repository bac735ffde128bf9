//! The functions that were inlined at an address, from DWARF debugging information.

use std::sync::Arc;

use gimli::{EndianArcSlice, Reader, RunTimeEndian};

use super::elf::{Elf, byte_order};

/// A function at an address, and the line that it is running.
pub struct SourceFrame {
    /// The name as it is stored.
    pub function: Option<Vec<u8>>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

pub struct Inlines(addr2line::Context<EndianArcSlice<RunTimeEndian>>);

impl Inlines {
    /// `shared` finds the file into which `dwz` has moved what several debug files have in common.
    pub fn read(elf: &Elf, shared: impl FnOnce() -> Option<Elf>) -> Option<Self> {
        elf.section(".debug_info")?;
        let mut dwarf = load(elf)?;
        if let Some(shared) = shared().as_ref().and_then(load) {
            dwarf.set_sup(shared);
        }
        addr2line::Context::from_dwarf(dwarf).ok().map(Self)
    }

    /// The inlined functions, innermost first, and then the function that holds them.
    pub fn at(&self, address: u64) -> Option<Vec<SourceFrame>> {
        let mut frames = self.0.find_frames(address).skip_all_loads().ok()?;
        let mut found = Vec::new();
        while let Some(frame) = frames.next().ok()? {
            let location = frame.location.as_ref();
            found.push(SourceFrame {
                function: frame.function.and_then(|f| Some(f.name.to_slice().ok()?.into_owned())),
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
