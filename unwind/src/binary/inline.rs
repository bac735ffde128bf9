//! The functions that were inlined at an address, from DWARF debugging information.

use std::path::{Component, Path, PathBuf};

use addr2line::{LookupContinuation, LookupResult};
use foldhash::HashMap;
use gimli::{DwoId, Reader, UnitOffset, UnitRef, UnitSectionOffset};

use super::elf::Elf;
use super::scope;
use super::search::{Search, as_path, debug};
use super::split::{self, Slice, SplitFiles};

/// A function at an address, and the line that it is running.
#[derive(Default)]
pub struct SourceFrame {
    /// The name as it is stored.
    pub function: Option<Vec<u8>>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The line on which the function is defined.
    pub start_line: Option<u32>,
    /// The checksum of `file` when it was compiled. clang notes it, and gcc does not.
    pub md5: Option<[u8; 16]>,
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
    /// Those that were put together from scopes.
    full_names: HashMap<EntryId, Option<String>>,
    start_lines: HashMap<EntryId, Option<u32>>,
}

/// A unit, and an entry in it.
type EntryId = (Option<DwoId>, UnitSectionOffset, UnitOffset);

impl Inlines {
    pub fn read(elf: &Elf, origin: Option<Origin>) -> Option<Self> {
        elf.section(".debug_info")?;
        let mut dwarf = load(elf)?;
        let shared = origin.and_then(|origin| debug::shared_file(origin.search, elf));
        if let Some(shared) = shared.as_ref().and_then(load) {
            dwarf.set_sup(shared);
        }
        let context = addr2line::Context::from_dwarf(dwarf).ok()?;
        let (split, full_names, start_lines) = Default::default();
        Some(Self { context, split, full_names, start_lines })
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
        let unit = self.context.find_dwarf_and_unit(address).skip_all_loads();
        let mut found = Vec::new();
        while let Some(frame) = frames.next().ok()? {
            let location = frame.location.as_ref();
            let is_cpp =
                frame.function.as_ref().and_then(|it| it.language).is_some_and(scope::is_cpp);
            let mut function =
                frame.function.and_then(|it| Some(it.name.to_slice().ok()?.into_owned()));
            let file = location.and_then(|location| location.file);
            let mut start_line = None;
            if let Some((unit, entry)) = unit.zip(frame.dw_die_offset) {
                let id = (unit.dwo_id, unit.header.offset(), entry);
                start_line =
                    *self.start_lines.entry(id).or_insert_with(|| scope::start_line(unit, entry));
                if let Some(name) =
                    function.as_mut().filter(|name| is_cpp && !name.starts_with(b"_Z"))
                    && let Some(full) =
                        self.full_names.entry(id).or_insert_with(|| scope::full_name(unit, entry))
                {
                    *name = full.clone().into_bytes();
                }
            }
            found.push(SourceFrame {
                function,
                file: file.map(String::from),
                line: location.and_then(|location| location.line),
                start_line,
                md5: unit.zip(file).and_then(|(unit, file)| checksum(unit, file)),
            });
        }
        Some(found)
    }
}

/// What the unit's table of files has for the one at `path`.
fn checksum(unit: UnitRef<Slice>, path: &str) -> Option<[u8; 16]> {
    let header = Some(unit.line_program.as_ref()?.header()).filter(|it| it.file_has_md5())?;
    let text = |value| Some(PathBuf::from(as_path(&unit.attr_string(value).ok()?)));
    let matching = header.file_names().iter().filter_map(|file| {
        let own = text(file.directory(header)?)?.join(text(file.path_name())?);
        let own: PathBuf = own.components().filter(|it| *it != Component::CurDir).collect();
        Path::new(path).ends_with(&own).then(|| (own.as_os_str().len(), *file.md5()))
    });
    matching.max().map(|(_, md5)| md5)
}

fn load(elf: &Elf) -> Option<gimli::Dwarf<Slice>> {
    let dwarf = gimli::Dwarf::load(|id| {
        // Location lists are large, and say nothing about code.
        Ok::<_, ()>(split::section(elf, Some(id.name()).filter(|it| !it.starts_with(".debug_loc"))))
    });
    dwarf.ok()
}
