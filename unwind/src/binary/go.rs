//! The table by which Go's runtime makes its own tracebacks. `-ldflags='-s -w'` leaves it whole.
//!
//! It has each function's name and, for each of its instructions, the size of the frame, the line
//! and the inlined calls. `runtime/symtab.go` describes it. This reads the forms of Go 1.18 and
//! later.

use std::iter;
use std::ops::Range;

use memchr::memmem;
use perf_regs_perf_data::Bytes;
use perf_regs_uapi::Endian;

use super::elf::Elf;
use super::inline::SourceFrame;

const GO_1_18: u32 = 0xffff_fff0;
const GO_1_20: u32 = 0xffff_fff1;

/// With an external linker, the table of a position-independent program has no section of its own.
const SECTIONS: [&str; 3] = [".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"];

/// The offsets of fields in `runtime._func`.
const NAME: u64 = 4;
const FRAME_SIZES: u64 = 16;
const FILES: u64 = 20;
const LINES: u64 = 24;
const PCDATA_COUNT: u64 = 28;
const UNIT: u64 = 32;
/// `PCDATA_InlTreeIndex` and `FUNCDATA_InlTree`.
const INLINE_INDEXES: u64 = 2;
const INLINE_TREE: u64 = 3;
const MAX_INLINED: usize = 256;

/// What differs between versions.
struct Version {
    /// The size of `runtime._func`.
    function_size: u64,
    /// The size of `runtime.inlinedCall`, and the offset of its name, which its call site follows.
    call_size: u64,
    call_name: u64,
    /// Which word of `runtime.moduledata` is `gofunc`.
    funcdata_word: u64,
}

/// Which word of `runtime.moduledata` is `text`.
const TEXT_WORD: u64 = 22;

pub struct Table {
    bytes: Vec<u8>,
    endian: Endian,
    version: Version,
    /// The unit in which it measures code.
    quantum: u64,
    count: u64,
    /// The address from which functions count, and the one from which their data does.
    text: u64,
    funcdata: Option<u64>,
    /// Where its parts start.
    names: u64,
    units: u64,
    files: u64,
    values: u64,
    functions: u64,
}

struct Function<'a> {
    addresses: Range<u64>,
    fields: Bytes<'a>,
}

impl Function<'_> {
    fn field(&self, offset: u64) -> Option<u64> {
        self.fields.at(offset)?.u32().map(u64::from)
    }
}

impl Table {
    pub fn read(elf: &Elf) -> Option<Self> {
        elf.section(".go.buildinfo")?;
        let name = SECTIONS.into_iter().find(|name| elf.section(name).is_some())?;
        let (bytes, address) = (elf.contents(name)?, elf.section(name)?.addresses.start);
        let word = if elf.kind.is_64 { 8 } else { 4 };
        let is_header = |&at: &usize| {
            let mut header = Bytes::new(&bytes[at..], elf.kind.endian);
            matches!(header.u32(), Some(GO_1_18 | GO_1_20))
                && matches!(header.rest, &[0, 0, 1 | 2 | 4, size, ..] if size == word)
        };
        let start = (0..bytes.len()).step_by(4).find(is_header)?;
        Self::parse(bytes[start..].to_vec(), address.checked_add(start as u64)?, word, elf)
    }

    fn parse(bytes: Vec<u8>, address: u64, word: u8, elf: &Elf) -> Option<Self> {
        let endian = elf.kind.endian;
        let mut header = Bytes::new(&bytes, endian);
        let version = match header.u32()? {
            GO_1_18 => {
                Version { function_size: 40, call_size: 20, call_name: 12, funcdata_word: 38 }
            }
            _ => Version { function_size: 44, call_size: 16, call_name: 4, funcdata_word: 40 },
        };
        let quantum = header.take(4)?[2].into();
        let words: Vec<u64> = (0..8).map_while(|_| header.word(word)).collect();
        let &[count, _, text, names, units, files, values, functions] = &words[..] else {
            return None;
        };
        if [count, names, units, files, values, functions].iter().any(|&it| it > bytes.len() as u64)
        {
            return None;
        }

        // `runtime.moduledata` starts with the addresses of the table and of its names.
        let encode = |value: u64| match endian {
            Endian::Little => value.to_le_bytes()[..word.into()].to_vec(),
            Endian::Big => value.to_be_bytes()[(8 - word).into()..].to_vec(),
        };
        let start = [address, address.wrapping_add(names)].map(encode).concat();
        let mut sections =
            [".go.module", ".noptrdata"].into_iter().filter_map(|it| elf.contents(it));
        let module = sections.find_map(|data| Some((memmem::find(&data, &start)?, data)));
        let module_word = |index: u64| {
            let (start, data) = module.as_ref()?;
            Bytes::new(&data[*start..], endian).at(index * u64::from(word))?.word(word)
        };
        let text = module_word(TEXT_WORD).or(Some(text)).filter(|&text| text != 0)?;
        let funcdata = module_word(version.funcdata_word);
        Some(Self {
            bytes,
            endian,
            version,
            quantum,
            count,
            text,
            funcdata,
            names,
            units,
            files,
            values,
            functions,
        })
    }

    /// Each function's addresses and name.
    pub fn symbols(&self) -> Vec<(Range<u64>, Vec<u8>)> {
        let symbol = |index| {
            let function = self.function(index)?;
            Some((
                function.addresses.clone(),
                self.text_at(self.names + function.field(NAME)?)?.into(),
            ))
        };
        (0..self.count).map_while(symbol).collect()
    }

    /// How many bytes the function has put on the stack when it comes to `address`.
    pub fn frame_size(&self, address: u64) -> Option<u32> {
        self.value(&self.function_at(address)?, FRAME_SIZES, address)
    }

    /// The functions inlined at `address`, innermost first, and then the one that holds them.
    pub fn source_at(&self, mut address: u64, elf: &Elf) -> Option<Vec<SourceFrame>> {
        let (function, mut frames) = (self.function_at(address)?, Vec::new());
        while frames.len() < MAX_INLINED {
            let call = self.inlined_call(&function, address, elf);
            let name = call.map_or(function.field(NAME)?, |(name, _)| name);
            let file = self.value(&function, FILES, address).and_then(|number| {
                let entry = self.units + 4 * (function.field(UNIT)? + u64::from(number));
                self.text_at(self.files + u64::from(self.at(entry)?.u32()?))
            });
            frames.push(SourceFrame {
                function: self.text_at(self.names + name).map(Vec::from),
                file: file.map(|file| String::from_utf8_lossy(file).into_owned()),
                line: self.value(&function, LINES, address),
                ..SourceFrame::default()
            });
            let Some((_, site)) = call else { return Some(frames) };
            address = site;
        }
        None
    }

    /// The name of the innermost function that is inlined at `address`, and an address whose line
    /// is that of its call.
    fn inlined_call(&self, function: &Function, address: u64, elf: &Elf) -> Option<(u64, u64)> {
        let Version { function_size, call_size, call_name, .. } = self.version;
        let pcdata_count = function.field(PCDATA_COUNT).filter(|&it| it > INLINE_INDEXES)?;
        let funcdata_count = function.fields.at(function_size - 1)?.rest.first()?;
        let index = self.value(function, function_size + 4 * INLINE_INDEXES, address)?;
        let tree = function.field(function_size + 4 * (pcdata_count + INLINE_TREE));
        let tree = tree.filter(|_| u64::from(*funcdata_count) > INLINE_TREE)?;
        let call = self.funcdata?.checked_add(tree + u64::from(index) * call_size + call_name)?;
        let call = elf.read(elf.offset_of(call)?, 8)?;
        let mut call = Bytes::new(&call, self.endian);
        let (name, site) =
            (call.u32()?.into(), function.addresses.start.checked_add(call.u32()?.into())?);
        (self.names + name < self.units && function.addresses.contains(&site))
            .then_some((name, site))
    }

    fn at(&self, offset: u64) -> Option<Bytes<'_>> {
        Bytes::new(&self.bytes, self.endian).at(offset)
    }

    fn text_at(&self, offset: u64) -> Option<&[u8]> {
        self.at(offset).map(Bytes::c_string)
    }

    /// The index has each function's start and the offset of its fields, and then the last one's
    /// end.
    fn function(&self, index: u64) -> Option<Function<'_>> {
        let mut entry = self.at(self.functions + 8 * index)?;
        let (start, fields, end) = (entry.u32()?, entry.u32()?, entry.u32()?);
        Some(Function {
            addresses: self.text.checked_add(start.into())?..self.text.checked_add(end.into())?,
            fields: self.at(self.functions + u64::from(fields))?,
        })
    }

    fn function_at(&self, address: u64) -> Option<Function<'_>> {
        let (mut low, mut high) = (0, self.count);
        while high - low > 1 {
            let middle = low.midpoint(high);
            *if self.function(middle)?.addresses.start <= address { &mut low } else { &mut high } =
                middle;
        }
        self.function(low).filter(|function| function.addresses.contains(&address))
    }

    /// What the list that `field` points to says about `address`, unless that is negative. Such a
    /// list has pairs of a change of the value, which starts at -1, and the length of code that has
    /// it.
    fn value(&self, function: &Function, field: u64, address: u64) -> Option<u32> {
        let mut list = self.at(self.values + function.field(field).filter(|&it| it != 0)?)?.rest;
        let mut numbers = iter::from_fn(|| prost::encoding::decode_varint(&mut list).ok());
        let (mut value, mut end) = (-1i64, function.addresses.start);
        while end <= address {
            let is_first = end == function.addresses.start;
            let change = u32::try_from(numbers.next()?).ok().filter(|&it| it != 0 || is_first)?;
            value += i64::from(change >> 1) ^ -i64::from(change & 1);
            end = end.checked_add(numbers.next()?.checked_mul(self.quantum)?)?;
        }
        value.try_into().ok()
    }
}
