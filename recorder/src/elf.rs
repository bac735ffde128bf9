//! An ELF file of either class, in our byte order. It is read in small pieces, whatever its size.

use alloc::vec;
use alloc::vec::Vec;

use crate::sys::Fd;

const PT_LOAD: u64 = 1;
const PT_DYNAMIC: u64 = 2;
const PT_NOTE: u64 = 4;
const SHT_SYMTAB: u64 = 2;
const SHT_RELA: u64 = 4;
const SHT_REL: u64 = 9;
const STT_FUNC: u8 = 2;
const STT_GNU_IFUNC: u8 = 10;
const EM_MIPS: u64 = 8;
const EM_PPC64: u64 = 21;
const EM_ARM: u64 = 40;

/// `DT_*` without the prefix.
mod tag {
    pub const NEEDED: u64 = 1;
    pub const PLTRELSZ: u64 = 2;
    pub const STRTAB: u64 = 5;
    pub const SYMTAB: u64 = 6;
    pub const RELA: u64 = 7;
    pub const RELASZ: u64 = 8;
    pub const STRSZ: u64 = 10;
    pub const SONAME: u64 = 14;
    pub const REL: u64 = 17;
    pub const RELSZ: u64 = 18;
    pub const PLTREL: u64 = 20;
    pub const JMPREL: u64 = 23;
    /// Those that give the address of a table which may follow the symbols: the hashes, the
    /// strings, the relocations and the versions.
    pub const TABLES: [u64; 9] =
        [4, STRTAB, RELA, REL, JMPREL, 0x6fff_fef5, 0x6fff_fff0, 0x6fff_fffc, 0x6fff_fffe];
}

/// The most that is read at once.
const PIECE: u64 = 16 << 10;
/// What a record has room for.
const MOST_OF_ID: usize = 20;

pub struct Elf {
    file: Fd,
    header: Vec<u8>,
    /// The bytes of an address.
    pub long: usize,
    segments: Vec<Segment>,
}

struct Segment {
    kind: u64,
    offset: u64,
    address: u64,
    size: u64,
}

/// A part of the file.
#[derive(Clone, Copy)]
struct Part {
    offset: u64,
    size: u64,
}

/// A function's symbol.
#[derive(Clone, Copy)]
pub struct Function {
    /// Where every call of it arrives.
    pub address: u64,
    /// It is indirect: the code at `address` only chooses the function.
    pub is_indirect: bool,
}

impl Elf {
    pub fn read(file: Fd) -> Option<Self> {
        let header = bytes(file, 0, 64).filter(|header| header.starts_with(b"\x7fELF"))?;
        let long = if header[4] == 2 { 8 } else { 4 };
        let mut elf = Self { file, header, long, segments: Vec::new() };
        // After the type, and in a 64-bit file the flags, every field is as long as an address.
        let segment = |it: &[u8]| {
            let [offset, address, size] = [1, 2, 4].map(|index| field(it, index * long, long));
            Some(Segment {
                kind: field(it, 0, 4)?,
                offset: offset?,
                address: address?,
                size: size?,
            })
        };
        elf.segments = elf.headers(0, segment);
        Some(elf)
    }

    /// The program headers if `which` is 0, and the section headers if it is 1.
    fn headers<T>(&self, which: usize, parse: impl Fn(&[u8]) -> Option<T>) -> Vec<T> {
        let half = |index: usize| {
            field(&self.header, 30 + 3 * self.long + 4 * which + 2 * index, 2).unwrap_or(0)
        };
        let offset = field(&self.header, 24 + (1 + which) * self.long, self.long).unwrap_or(0);
        let mut all = Vec::new();
        self.each(Part { offset, size: half(0) * half(1) }, half(0), &mut |it| {
            all.extend(parse(it))
        });
        all
    }

    /// Gives `visit` each entry of a table.
    fn each(&self, table: Part, entry: u64, visit: &mut dyn FnMut(&[u8])) -> Option<()> {
        let step = PIECE.checked_div(entry).filter(|&count| count > 0)? * entry;
        for done in (0..table.size).step_by(step as usize) {
            let piece =
                bytes(self.file, table.offset.checked_add(done)?, step.min(table.size - done))?;
            piece.chunks_exact(entry as usize).for_each(&mut *visit);
        }
        Some(())
    }

    fn word(&self, entry: &[u8], index: usize) -> u64 {
        field(entry, index * self.long, self.long).unwrap_or(0)
    }

    fn machine(&self) -> u64 {
        field(&self.header, 18, 2).unwrap_or(0)
    }

    /// Whether a function at `address` is Thumb, MIPS16 or microMIPS code.
    pub fn is_compact(&self, address: u64) -> bool {
        matches!(self.machine(), EM_ARM | EM_MIPS) && address & 1 != 0
    }

    fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|it| it.kind == PT_LOAD)
    }

    pub fn offset_of(&self, address: u64) -> Option<u64> {
        self.loads().find_map(|it| {
            address
                .checked_sub(it.address)
                .filter(|&within| within < it.size)?
                .checked_add(it.offset)
        })
    }

    pub fn address_of(&self, offset: u64) -> Option<u64> {
        self.loads().find_map(|it| {
            offset
                .checked_sub(it.offset)
                .filter(|&within| within < it.size)?
                .checked_add(it.address)
        })
    }

    /// The word that the file has at `address`.
    pub fn stored(&self, address: u64) -> Option<u64> {
        field(&bytes(self.file, self.offset_of(address)?, self.long as u64)?, 0, self.long)
    }

    pub fn build_id(&self) -> Option<Vec<u8>> {
        let mut notes = self.segments.iter().filter(|it| it.kind == PT_NOTE);
        notes.find_map(|it| id_among(&bytes(self.file, it.offset, it.size)?))
    }

    /// The values that the dynamic section has for `tag`.
    fn dynamic(&self, tag: u64) -> Vec<u64> {
        let mut values = Vec::new();
        for it in self.segments.iter().filter(|it| it.kind == PT_DYNAMIC) {
            let mut add = |entry: &[u8]| {
                values.extend((self.word(entry, 0) == tag).then(|| self.word(entry, 1)))
            };
            self.each(Part { offset: it.offset, size: it.size }, 2 * self.long as u64, &mut add);
        }
        values
    }

    fn dynamic_part(&self, address: u64, size: u64) -> Option<Part> {
        Some(Part {
            offset: self.offset_of(self.dynamic(address).pop()?)?,
            size: self.dynamic(size).pop()?,
        })
    }

    /// The libraries that it needs, and its own name as one.
    pub fn libraries(&self) -> [Vec<Vec<u8>>; 2] {
        let strings = self.dynamic_part(tag::STRTAB, tag::STRSZ);
        let name = |at: u64| {
            let text =
                bytes(self.file, strings?.offset + at, strings?.size.checked_sub(at)?.min(256))?;
            text.split(|&byte| byte == 0).next().map(Vec::from)
        };
        [tag::NEEDED, tag::SONAME]
            .map(|tag| self.dynamic(tag).into_iter().filter_map(name).collect())
    }

    /// Each section's type, contents and link.
    fn sections(&self) -> Vec<(u64, Part, u64)> {
        self.headers(1, |it| {
            let rest = it.get(8..)?;
            let part = Part { offset: self.word(rest, 2), size: self.word(rest, 3) };
            Some((field(it, 4, 4)?, part, field(rest, 4 * self.long, 4)?))
        })
    }

    /// The dynamic symbols, and their strings. They need no section header.
    fn dynamic_symbols(&self) -> Option<[Part; 2]> {
        let start = self.dynamic(tag::SYMTAB).pop()?;
        let later =
            tag::TABLES.into_iter().flat_map(|tag| self.dynamic(tag)).filter(|&it| it > start);
        let symbols = Part { offset: self.offset_of(start)?, size: later.min()? - start };
        Some([symbols, self.dynamic_part(tag::STRTAB, tag::STRSZ)?])
    }

    /// Gives `visit` the number and the entry of each symbol that is `name`, or a compiler's copy
    /// of it.
    fn each_named(
        &self,
        [symbols, strings]: [Part; 2],
        name: &[u8],
        visit: &mut dyn FnMut(u64, &[u8]),
    ) {
        // A name may be the end of a longer one, so all of its places are found first.
        let mut places = Vec::new();
        let is_end = |rest: &[u8]| {
            [&b"\0"[..], b"@", b".isra.", b".constprop.", b".lto_priv."]
                .iter()
                .any(|it| rest.starts_with(it))
        };
        for done in (0..strings.size).step_by(PIECE as usize / 2) {
            let Some(piece) = bytes(self.file, strings.offset + done, strings.size - done) else {
                break;
            };
            let is_at = |&at: &usize| piece[at..].strip_prefix(name).is_some_and(is_end);
            places.extend((0..piece.len()).filter(is_at).map(|at| done + at as u64));
        }
        let mut number = 0;
        self.each(symbols, 8 + 2 * self.long as u64, &mut |symbol| {
            if field(symbol, 0, 4).is_some_and(|at| places.contains(&at)) {
                visit(number, symbol);
            }
            number += 1;
        });
    }

    /// The functions of this name that it defines.
    pub fn functions(&self, name: &[u8]) -> Vec<Function> {
        let sections = self.sections();
        let full = sections
            .iter()
            .filter(|it| it.0 == SHT_SYMTAB)
            .filter_map(|it| Some([it.1, sections.get(it.2 as usize)?.1]));
        let mut found = Vec::new();
        for table in full.chain(self.dynamic_symbols()) {
            self.each_named(table, name, &mut |_, symbol| found.extend(self.function(symbol)));
        }
        found
    }

    fn function(&self, symbol: &[u8]) -> Option<Function> {
        let &[info, other, a, b] =
            symbol.get(if self.long == 8 { 4.. } else { 12.. })?.first_chunk()?;
        let (address, is_indirect) = (self.word(symbol, 1), info & 0xf == STT_GNU_IFUNC);
        let address = match self.machine() {
            // Calls from the same file skip the instructions that find its table of contents.
            EM_PPC64 if !is_indirect => address.wrapping_add((1 << (other >> 5)) & !3),
            EM_MIPS => address | u64::from(other & 0x80 != 0),
            _ => address,
        };
        ((is_indirect || info & 0xf == STT_FUNC) && [a, b] != [0, 0])
            .then_some(Function { address, is_indirect })
    }

    /// The addresses of the words in which the loader puts the function `name`. `choosers` are the
    /// file's own indirect functions of that name.
    pub fn slots(&self, name: &[u8], choosers: &[u64]) -> Vec<u64> {
        let mut numbers = Vec::new();
        self.dynamic_symbols()
            .inspect(|&it| self.each_named(it, name, &mut |number, _| numbers.push(number)));
        let of_sections =
            self.sections().into_iter().filter(|it| matches!(it.0, SHT_REL | SHT_RELA));
        let mut tables: Vec<_> = of_sections.map(|it| (it.1, it.0 == SHT_RELA)).collect();
        if tables.is_empty() {
            let calls = (tag::JMPREL, tag::PLTRELSZ, self.dynamic(tag::PLTREL) == [tag::RELA]);
            let all = [(tag::RELA, tag::RELASZ, true), (tag::REL, tag::RELSZ, false), calls];
            tables.extend(
                all.into_iter().filter_map(|it| Some((self.dynamic_part(it.0, it.1)?, it.2))),
            );
        }
        let mut slots = Vec::new();
        for (table, has_addends) in tables {
            self.each(table, (2 + u64::from(has_addends)) * self.long as u64, &mut |entry| {
                let (slot, number) = (
                    self.word(entry, 0),
                    self.word(entry, 1) >> if self.long == 8 { 32 } else { 8 },
                );
                let is_chosen = || {
                    if has_addends { Some(self.word(entry, 2)) } else { self.stored(slot) }
                        .is_some_and(|it| choosers.contains(&it))
                };
                if numbers.contains(&number) || number == 0 && !choosers.is_empty() && is_chosen() {
                    slots.push(slot);
                }
            });
        }
        slots
    }
}

fn bytes(file: Fd, offset: u64, size: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; size.min(PIECE) as usize];
    file.read_at(offset, &mut bytes).map(|()| bytes)
}

fn id_among(mut notes: &[u8]) -> Option<Vec<u8>> {
    const GNU_BUILD_ID: u64 = 3;
    loop {
        let (name_size, size) = (field(notes, 0, 4)? as u16, field(notes, 4, 4)? as u16);
        let (name, rest) =
            notes.get(12..)?.split_at_checked(usize::from(name_size).next_multiple_of(4))?;
        if name == b"GNU\0" && field(notes, 8, 4)? == GNU_BUILD_ID {
            return Some(rest.get(..MOST_OF_ID.min(size.into()))?.into());
        }
        notes = rest.get(usize::from(size).next_multiple_of(4)..)?;
    }
}

/// A number of `size` bytes.
pub fn field(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    let mut all = [0; 8];
    let first = if cfg!(target_endian = "big") { 8 - size } else { 0 };
    all[first..first + size].copy_from_slice(bytes.get(offset..offset + size)?);
    Some(u64::from_ne_bytes(all))
}
