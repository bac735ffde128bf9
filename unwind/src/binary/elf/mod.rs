//! An ELF file's headers, and its contents on demand. Most of a large binary is never read.

mod headerless;

use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use flate2::read::{GzDecoder, ZlibDecoder};
use gimli::RunTimeEndian;
use lzma_rust2::XzReader;
use object::read::elf::{CompressionHeader, FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, FileKind, ReadCache, ReadRef, elf};
use perf_regs_uapi::{Endian, UserAbi};

/// The largest section that is read, and how many times its stored size it may unpack to.
const MAX_SECTION: u64 = 1 << 30;
const MAX_RATIO: u64 = 200;

pub fn byte_order(endian: Endian) -> RunTimeEndian {
    match endian {
        Endian::Little => RunTimeEndian::Little,
        Endian::Big => RunTimeEndian::Big,
    }
}

/// perf cuts a build id to 20 bytes, and old versions fill a shorter one up with zeros.
pub fn is_same_id(one: &[u8], other: &[u8]) -> bool {
    (0..20).all(|index| one.get(index).unwrap_or(&0) == other.get(index).unwrap_or(&0))
}

pub enum Source {
    /// Opened for each read, since a recording can name more files than a process may hold open.
    File(PathBuf),
    Memory(Vec<u8>),
}

/// What tells one ABI's binaries from another's.
#[derive(Clone, Copy)]
pub struct Kind {
    pub machine: elf::Machine,
    pub is_64: bool,
    pub flags: elf::FileFlags,
    pub endian: Endian,
}

impl Kind {
    pub fn is_of(&self, abi: &UserAbi) -> bool {
        abi.is_of_elf(self.machine.0, self.is_64, self.flags.0)
    }
}

/// The part of a loadable segment that is in the file.
pub struct Segment {
    pub address: u64,
    pub offset: u64,
    pub size: u64,
}

pub struct Section {
    pub name: Vec<u8>,
    pub addresses: Range<u64>,
    pub alignment: u64,
    pub is_code: bool,
    /// The offset and the size in the file.
    stored: Option<(u64, u64)>,
    /// How it is compressed, and its size when it is not.
    packing: Option<(elf::CompressionType, u64)>,
}

pub struct Elf {
    source: Source,
    /// Where it starts in its source, which may be an archive.
    start: u64,
    /// The offset that the records of its mappings give to its first byte.
    mapped_start: u64,
    size: u64,
    pub kind: Kind,
    /// An object file, such as a kernel module: its symbols count from their sections.
    pub is_relocatable: bool,
    /// It can be run, and is not only a library.
    pub is_program: bool,
    /// Without them, `sections` has what the program headers lead to.
    pub has_section_headers: bool,
    /// Where a process starts, if this is a program or its interpreter.
    pub entry: Option<u64>,
    pub build_id: Option<Vec<u8>>,
    pub segments: Vec<Segment>,
    pub sections: Vec<Section>,
}

impl Elf {
    /// `None` unless `source` is a regular file with sound ELF headers.
    pub fn open(source: Source) -> Option<Self> {
        let elf = match &source {
            Source::File(path) => {
                fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
                Self::parse(&ReadCache::new(File::open(path).ok()?))
            }
            Source::Memory(bytes) => Self::parse(&bytes[..]),
        };
        Some(Self { source, ..elf? })
    }

    /// The ELF file that is a `part` of an archive. Its mappings may count from the archive's
    /// start.
    pub fn open_part(archive: PathBuf, part: Range<u64>, counts_archive: bool) -> Option<Self> {
        let cache = ReadCache::new(File::open(&archive).ok()?);
        let elf = Self::parse(cache.range(part.start, part.end - part.start))?;
        let mapped_start = if counts_archive { part.start } else { 0 };
        Some(Self { source: Source::File(archive), start: part.start, mapped_start, ..elf })
    }

    /// What `perf inject --jit` would make of a function that was generated at `address`. Its
    /// unwind table counts on following it, at the next multiple of 8 bytes.
    pub fn generated(kind: Kind, address: u64, mut code: Vec<u8>, eh_frame: &[u8]) -> Option<Self> {
        let section = |name: &str, offset: usize, size: usize| {
            let (offset, size) = (offset as u64, size as u64);
            Some(Section {
                name: name.into(),
                addresses: address.checked_add(offset)?..address.checked_add(offset + size)?,
                alignment: 1,
                is_code: offset == 0,
                stored: Some((offset, size)),
                packing: None,
            })
        };
        let (size, padded) = (code.len(), code.len().next_multiple_of(8));
        let sections =
            vec![section(".text", 0, size)?, section(".eh_frame", padded, eh_frame.len())?];
        code.resize(padded, 0);
        code.extend(eh_frame);
        Some(Self {
            start: 0,
            mapped_start: 0,
            size: code.len() as u64,
            source: Source::Memory(code),
            kind,
            is_relocatable: false,
            is_program: false,
            has_section_headers: true,
            entry: None,
            build_id: None,
            segments: vec![Segment { address, offset: 0, size: size as u64 }],
            sections,
        })
    }

    fn parse<'a>(data: impl ReadRef<'a>) -> Option<Self> {
        match FileKind::parse(data).ok()? {
            FileKind::Elf32 => Self::parse_as::<elf::FileHeader32<Endianness>>(data),
            FileKind::Elf64 => Self::parse_as::<elf::FileHeader64<Endianness>>(data),
            _ => None,
        }
    }

    fn parse_as<'a, H: FileHeader>(data: impl ReadRef<'a>) -> Option<Self> {
        let header = H::parse(data).ok()?;
        let e = header.endian().ok()?;
        let programs = header.program_headers(e, data).ok()?;
        let loads = programs.iter().filter(|program| program.p_type(e) == elf::PT_LOAD);
        let segments = loads.map(|load| {
            let (offset, size) = load.file_range(e);
            Segment { address: load.p_vaddr(e).into(), offset, size }
        });

        let table = header.sections(e, data).unwrap_or_default();
        let sections = table.iter().map(|section| {
            let address: u64 = section.sh_addr(e).into();
            let packed = section.compression(e, data).ok().flatten();
            Section {
                name: table.section_name(e, section).unwrap_or_default().to_vec(),
                addresses: address..address.saturating_add(section.sh_size(e).into()),
                alignment: section.sh_addralign(e).into(),
                is_code: section.sh_flags(e).contains(elf::SHF_EXECINSTR),
                stored: packed.map(|(_, offset, size)| (offset, size)).or(section.file_range(e)),
                packing: packed.map(|(header, ..)| (header.ch_type(e), header.ch_size(e).into())),
            }
        });
        let has_section_headers = table.len() > 1;
        let sections: Vec<Section> = match has_section_headers {
            true => sections.collect(),
            false => headerless::sections(header, programs, data),
        };

        // Older versions of `perf inject --jit` write no program headers.
        let mut segments: Vec<Segment> = segments.collect();
        if programs.is_empty() && header.e_type(e) == elf::ET_DYN {
            segments.extend(sections.iter().filter(|section| section.is_code).filter_map(|code| {
                let (offset, size) = code.stored?;
                Some(Segment { address: code.addresses.start, offset, size })
            }));
        }

        let notes = table.iter().filter_map(|section| section.notes(e, data).ok()?);
        let notes = notes.chain(programs.iter().filter_map(|program| program.notes(e, data).ok()?));
        let build_id = notes
            .flat_map(|notes| notes.map_while(Result::ok))
            .find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(e) == elf::NT_GNU_BUILD_ID)
            .map(|note| note.desc().to_vec());

        // Some linkers give a library the start of its code as an entry point, for want of one.
        let entry: u64 = header.e_entry(e).into();
        let is_default = sections.iter().any(|s| s.name == b".text" && s.addresses.start == entry);
        let is_program = header.e_type(e) == elf::ET_EXEC
            || programs.iter().any(|program| program.p_type(e) == elf::PT_INTERP);
        Some(Self {
            source: Source::Memory(Vec::new()),
            start: 0,
            mapped_start: 0,
            size: data.len().ok()?,
            kind: Kind {
                machine: header.e_machine(e),
                is_64: header.is_type_64(),
                flags: header.e_flags(e),
                endian: if header.is_big_endian() { Endian::Big } else { Endian::Little },
            },
            is_relocatable: header.e_type(e) == elf::ET_REL,
            is_program,
            has_section_headers,
            entry: (entry != 0 && (is_program || !is_default)).then_some(entry),
            build_id,
            segments,
            sections,
        })
    }

    /// The file that it is, or is a part of.
    pub fn path(&self) -> Option<&Path> {
        match &self.source {
            Source::File(path) => Some(path),
            Source::Memory(_) => None,
        }
    }

    pub fn has_id(&self, id: &[u8]) -> bool {
        self.build_id.as_ref().is_some_and(|own| is_same_id(own, id))
    }

    /// A debug file has only the headers of its binary's code.
    pub fn has_code(&self) -> bool {
        self.sections.iter().all(|section| section.stored.is_some() || section.name != b".text")
    }

    /// The address at which the byte that a mapping has at `offset` was linked.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let offset = offset.checked_sub(self.mapped_start)?;
        let within = |s: &Segment| offset.checked_sub(s.offset).filter(|&delta| delta < s.size);
        self.segments.iter().find_map(|segment| segment.address.checked_add(within(segment)?))
    }

    /// The address at which a mapping of code was linked, given its offsets. Its first page may
    /// start with the end of another segment, so the one in its middle decides.
    pub fn address_of_code(&self, offsets: Range<u64>) -> Option<u64> {
        let size = offsets.end.checked_sub(offsets.start)?;
        [size / 2, 0]
            .into_iter()
            .find_map(|skipped| self.address_of(offsets.start + skipped)?.checked_sub(skipped))
    }

    /// The offset of the byte that was linked at `address`.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        let within = |s: &Segment| address.checked_sub(s.address).filter(|&delta| delta < s.size);
        self.segments.iter().find_map(|segment| segment.offset.checked_add(within(segment)?))
    }

    /// The section of this name, if the file holds its contents.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|s| s.name == name.as_bytes() && s.stored.is_some())
    }

    /// The section of a symbol that has this index and value.
    pub fn section_of_symbol(&self, index: usize, value: u64) -> Option<&Section> {
        match self.has_section_headers {
            true => self.sections.get(index),
            false => self.sections.iter().find(|it| it.is_code && it.addresses.contains(&value)),
        }
    }

    /// The contents of the section of this name, unpacked.
    pub fn contents(&self, name: &str) -> Option<Vec<u8>> {
        let section = self.section(name)?;
        let (offset, size) = section.stored.filter(|&(_, size)| size <= MAX_SECTION)?;
        let data = self.read(offset, size).filter(|data| data.len() as u64 == size)?;
        let Some((format, uncompressed_size)) = section.packing else { return Some(data) };
        if uncompressed_size > MAX_SECTION.min(size * MAX_RATIO) {
            return None;
        }
        let mut plain = Vec::with_capacity(uncompressed_size as usize);
        let size = match format {
            elf::ELFCOMPRESS_ZLIB => {
                ZlibDecoder::new(&data[..]).take(uncompressed_size).read_to_end(&mut plain).ok()?
            }
            elf::ELFCOMPRESS_ZSTD => zstd_safe::decompress(&mut plain, &data).ok()?,
            _ => return None,
        };
        (size as u64 == uncompressed_size).then_some(plain)
    }

    /// The small ELF file with symbols that `.gnu_debugdata` holds, compressed with xz.
    pub fn mini_debug_info(&self) -> Option<Self> {
        Self::unpack(&self.contents(".gnu_debugdata")?)
    }

    /// An ELF file that is compressed as a whole, in any of the ways that kernel modules are.
    pub fn unpack(packed: &[u8]) -> Option<Self> {
        // The padding between sections shrinks more than their contents would.
        let limit = MAX_SECTION.min(packed.len() as u64 * MAX_RATIO + (4 << 20));
        let mut image = Vec::new();
        match packed {
            [0xfd, b'7', b'z', b'X', b'Z', ..] => {
                XzReader::new(packed, false).take(limit).read_to_end(&mut image).ok()?
            }
            [0x1f, 0x8b, ..] => GzDecoder::new(packed).take(limit).read_to_end(&mut image).ok()?,
            _ => {
                let size = zstd_safe::get_frame_content_size(packed).ok()?.unwrap_or(limit);
                image.reserve(size.min(limit) as usize);
                zstd_safe::decompress(&mut image, packed).ok()?
            }
        };
        Self::open(Source::Memory(image))
    }

    /// `size` bytes from `offset`, or fewer where the file ends.
    pub fn read(&self, offset: u64, size: u64) -> Option<Vec<u8>> {
        let size = usize::try_from(size.min(self.size.checked_sub(offset)?)).ok()?;
        match &self.source {
            Source::Memory(bytes) => Some(bytes[offset as usize..][..size].to_vec()),
            Source::File(path) => {
                let mut bytes = vec![0; size];
                File::open(path).ok()?.read_exact_at(&mut bytes, self.start + offset).ok()?;
                Some(bytes)
            }
        }
    }
}
