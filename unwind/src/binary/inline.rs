//! The functions that were inlined at an address, from DWARF debugging information.

use std::rc::Rc;

use gimli::{EndianRcSlice, Reader, RunTimeEndian};

use super::elf::Elf;
use crate::rule::dwarf::byte_order;

pub struct Inlines(addr2line::Context<EndianRcSlice<RunTimeEndian>>);

impl Inlines {
    pub fn read(elf: &Elf) -> Option<Self> {
        elf.section(".debug_info")?;
        let dwarf = gimli::Dwarf::load(|id| {
            // Location lists are large, and say nothing about code.
            let is_needed = !id.name().starts_with(".debug_loc");
            let bytes = is_needed.then(|| elf.contents(id.name())).flatten().unwrap_or_default();
            Ok::<_, ()>(EndianRcSlice::new(Rc::from(bytes), byte_order(elf.kind.endian)))
        });
        addr2line::Context::from_dwarf(dwarf.ok()?).ok().map(Self)
    }

    /// Their names as they are stored, innermost first.
    pub fn at(&self, address: u64) -> Option<Vec<Vec<u8>>> {
        let mut frames = self.0.find_frames(address).skip_all_loads().ok()?;
        let mut names = Vec::new();
        while let Some(frame) = frames.next().ok()? {
            names.push(frame.function.and_then(|f| Some(f.name.to_slice().ok()?.into_owned())));
        }
        // The last is the function that they were inlined into.
        names.pop();
        Some(names.into_iter().flatten().collect())
    }
}
