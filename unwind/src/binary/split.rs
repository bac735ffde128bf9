//! Split DWARF: with `-gsplit-dwarf`, a unit's functions are in a `.dwo` file, or in the `.dwp`
//! package that is made of all those.

use std::path::Path;
use std::sync::Arc;

use addr2line::SplitDwarfLoad;
use gimli::{Dwarf, DwarfPackage, EndianArcSlice, RunTimeEndian, SectionId};

use super::elf::{Elf, byte_order};
use super::search::{Search, as_path, debug};
use crate::warning::Warning;

pub type Slice = EndianArcSlice<RunTimeEndian>;

/// The contents of a section, or nothing.
pub fn section(elf: &Elf, name: Option<&str>) -> Slice {
    let bytes = name.and_then(|name| elf.contents(name)).unwrap_or_default();
    Slice::new(Arc::from(bytes), byte_order(elf.kind.endian))
}

/// The split files of one binary.
#[derive(Default)]
pub struct SplitFiles {
    /// `None` until they have been looked for.
    packages: Option<Vec<DwarfPackage<Slice>>>,
}

impl SplitFiles {
    /// The unit that a skeleton in `elf` stands for. The binary was recorded at `path`.
    pub fn unit(
        &mut self,
        wanted: &SplitDwarfLoad<Slice>,
        elf: &Elf,
        path: &Path,
        search: &Search,
    ) -> Option<Arc<Dwarf<Slice>>> {
        let load = |file: &Elf, id: SectionId| Ok::<_, gimli::Error>(section(file, id.dwo_name()));
        let packages = self.packages.get_or_insert_with(|| {
            let name = path.with_added_extension("dwp");
            let mut files: Vec<Elf> = debug::split_files(search, elf, path, &name).collect();
            files.sort_by(|a, b| a.path().cmp(&b.path()));
            files.dedup_by(|a, b| a.path() == b.path());
            let package = |file| DwarfPackage::load(|id| load(file, id), section(file, None)).ok();
            files.iter().filter_map(package).collect()
        });
        let packed =
            packages.iter().find_map(|it| it.find_cu(wanted.dwo_id, &wanted.parent).ok()?);

        let name = as_path(wanted.comp_dir.as_deref().unwrap_or_default());
        let name = name.join(as_path(wanted.path.as_deref().unwrap_or_default()));
        let unit = packed.or_else(|| {
            debug::split_files(search, elf, path, &name).find_map(|file| {
                let mut dwarf = Dwarf::load(|id| load(&file, id)).ok()?;
                dwarf.make_dwo(&wanted.parent);
                // Units for types may come first.
                let mut units = dwarf.units();
                let headers = std::iter::from_fn(|| units.next().ok()?);
                let mut ids = headers.filter_map(|header| dwarf.unit(header).ok()?.dwo_id);
                ids.any(|id| id == wanted.dwo_id).then_some(dwarf)
            })
        });
        if unit.is_none() {
            search.warn(Warning::NoSplitDwarf(path.into()));
        }
        unit.map(Arc::new)
    }
}
