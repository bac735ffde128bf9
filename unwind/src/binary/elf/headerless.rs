//! The sections of a file that has no section headers, as `sstrip` leaves every file of OpenWrt.
//!
//! The program headers still lead to all that the dynamic linker and C++ exceptions need.

use gimli::{BaseAddresses, EhFrameHdr, RunTimeEndian};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{ReadRef, elf};

use super::Section;

pub fn sections<'a, H: FileHeader>(
    header: &H,
    programs: &[H::ProgramHeader],
    data: impl ReadRef<'a>,
) -> Vec<Section> {
    let Ok(e) = header.endian() else { return Vec::new() };
    let of_type = |kind| programs.iter().filter(move |program| program.p_type(e) == kind);
    let start = |program: &H::ProgramHeader| -> u64 { program.p_vaddr(e).into() };
    // It ends with its segment, if not before.
    let section = |name: &str, address: u64, size: u64| {
        of_type(elf::PT_LOAD).find_map(|load| {
            let (offset, stored) = load.file_range(e);
            let before = address.checked_sub(start(load)).filter(|&before| before < stored)?;
            let size = size
                .min(stored - before)
                .min(data.len().ok()?.checked_sub(offset.checked_add(before)?)?);
            Some(Section {
                name: name.into(),
                addresses: address..address.checked_add(size)?,
                alignment: 1,
                is_code: name == ".text",
                stored: Some((offset + before, size)),
                packing: None,
            })
        })
    };

    let dynamic = programs.iter().find_map(|it| it.dynamic(e, data).ok()?).unwrap_or_default();
    let entries = || dynamic.iter().take_while(|entry| entry.tag(e) != elf::DT_NULL);
    let value = |tag| entries().find(|entry| entry.tag(e) == tag).map(|entry| entry.val(e));
    let table = |name, address, size| section(name, value(address)?, value(size)?);
    // Nothing gives the number of symbols in the same way everywhere, but another table follows.
    let symbols = value(elf::DT_SYMTAB).and_then(|address| {
        let next = entries()
            .filter(|it| it.is_address(e))
            .map(|it| it.val(e))
            .filter(|&it| it > address)
            .min()?;
        let size = size_of::<H::Sym>() as u64;
        section(".dynsym", address, (next - address) / size * size)
    });
    let has_addends = value(elf::DT_PLTREL) == Some(elf::DT_RELA.0 as u64);
    let mut all: Vec<Section> = [
        symbols,
        table(".dynstr", elf::DT_STRTAB, elf::DT_STRSZ),
        table(".rel.dyn", elf::DT_REL, elf::DT_RELSZ),
        table(".rela.dyn", elf::DT_RELA, elf::DT_RELASZ),
        table(if has_addends { ".rela.plt" } else { ".rel.plt" }, elf::DT_JMPREL, elf::DT_PLTRELSZ),
    ]
    .into_iter()
    .flatten()
    .collect();

    // These tables may share a segment with the code, which then follows them.
    let after_tables = all.iter().map(|table| table.addresses.end).max().unwrap_or(0);
    let code = of_type(elf::PT_LOAD).filter(|load| load.p_flags(e).contains(elf::PF_X));
    all.extend(code.filter_map(|load| {
        let end = start(load).saturating_add(load.file_range(e).1);
        let first = Some(after_tables).filter(|it| (start(load)..end).contains(it));
        section(".text", first.unwrap_or(start(load)), u64::MAX)
    }));
    all.extend(value(elf::DT_PLTGOT).and_then(|address| section(".got.plt", address, 1)));

    let is_arm = header.e_machine(e) == elf::EM_ARM;
    let index = of_type(elf::PT_ARM_EXIDX).next().filter(|_| is_arm);
    all.extend(index.and_then(|it| section(".ARM.exidx", start(it), it.file_range(e).1)));

    // `.eh_frame` ends with a mark of its own.
    all.extend(of_type(elf::PT_GNU_EH_FRAME).find_map(|program| {
        let endian =
            if header.is_big_endian() { RunTimeEndian::Big } else { RunTimeEndian::Little };
        let bases = BaseAddresses::default().set_eh_frame_hdr(start(program));
        let bytes = program.data(e, data).ok()?;
        let index =
            EhFrameHdr::new(bytes, endian).parse(&bases, size_of::<H::Word>() as u8).ok()?;
        section(".eh_frame", index.eh_frame_ptr().direct().ok()?, u64::MAX)
    }));
    all
}
