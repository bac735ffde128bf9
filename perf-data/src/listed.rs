//! The symbols that Android's simpleperf copies into a recording, for each file that has samples.
//!
//! Its `record_file_format.h` describes the first form of the section, and `record_file.proto` the
//! second. In both, each file's entry comes after its size.

use foldhash::HashMap;
use prost::Message;

use crate::bytes::Bytes;

/// simpleperf's `DsoType`.
const KERNEL_MODULE: u32 = 1;
const ELF_FILE: u32 = 2;

/// The functions of one file, or of the kernel.
pub struct ListedSymbols {
    file: File,
}

#[derive(Message)]
struct File {
    #[prost(bytes, tag = "1")]
    path: Vec<u8>,
    #[prost(uint32, tag = "2")]
    kind: u32,
    /// The lowest address of its code.
    #[prost(uint64, tag = "3")]
    lowest: u64,
    #[prost(message, repeated, tag = "4")]
    symbols: Vec<Symbol>,
    /// Where that address is in an ELF file. Old versions do not say.
    #[prost(message, optional, tag = "6")]
    in_file: Option<Offset>,
    /// Where it is in a module's memory.
    #[prost(message, optional, tag = "7")]
    in_memory: Option<Offset>,
}

#[derive(Message)]
struct Symbol {
    #[prost(uint64, tag = "1")]
    start: u64,
    #[prost(uint32, tag = "2")]
    size: u32,
    #[prost(bytes, tag = "3")]
    name: Vec<u8>,
}

#[derive(Message)]
struct Offset {
    #[prost(uint64, tag = "1")]
    bytes: u64,
}

impl ListedSymbols {
    /// The function at `offset` of the file, and the offset in the function. Its code was mapped
    /// from offset `mapped` on. The offsets of the kernel and of its modules are their addresses.
    pub fn find(&self, offset: u64, mapped: u64) -> Option<(&[u8], u64)> {
        let File { kind, lowest, symbols, in_file, in_memory, .. } = &self.file;
        let lowest_at = match (*kind, in_file, in_memory) {
            (ELF_FILE, Some(offset), _) if offset.bytes != u64::MAX => offset.bytes,
            (ELF_FILE, ..) => mapped,
            (KERNEL_MODULE, _, Some(offset)) if *lowest != 0 => mapped.wrapping_add(offset.bytes),
            _ => *lowest,
        };
        let address = offset.wrapping_sub(lowest_at).wrapping_add(*lowest);
        let symbol = &symbols[symbols.partition_point(|it| it.start <= address).checked_sub(1)?];
        let inside = address - symbol.start;
        (inside < symbol.size.into()).then_some((&symbol.name, inside))
    }
}

/// Takes a section of either form. `None` if it is damaged.
pub(crate) fn add(
    mut section: Bytes,
    is_protobuf: bool,
    by_path: &mut HashMap<Box<[u8]>, ListedSymbols>,
) -> Option<()> {
    while !section.rest.is_empty() {
        let size = section.u32()?;
        let entry = Bytes::new(section.take(size as usize)?, section.endian);
        let mut file =
            if is_protobuf { File::decode(entry.rest).ok()? } else { first_form(entry)? };
        file.symbols.sort_by_key(|symbol| symbol.start);
        by_path.insert(std::mem::take(&mut file.path).into(), ListedSymbols { file });
    }
    Some(())
}

fn first_form(mut entry: Bytes) -> Option<File> {
    fn text(entry: &mut Bytes) -> Option<Vec<u8>> {
        let text = entry.c_string();
        entry.take(text.len() + 1).map(|_| text.to_vec())
    }
    let (path, kind, lowest) = (text(&mut entry)?, entry.u32()?, entry.u64()?);
    let count = entry.u32()?;
    let symbol =
        |_| Some(Symbol { start: entry.u64()?, size: entry.u32()?, name: text(&mut entry)? });
    let symbols = (0..count).map(symbol).collect::<Option<_>>()?;
    let offset = entry.u64();
    let of_kind = |wanted| offset.filter(|_| kind == wanted).map(|bytes| Offset { bytes });
    Some(File {
        path,
        kind,
        lowest,
        symbols,
        in_file: of_kind(ELF_FILE),
        in_memory: of_kind(KERNEL_MODULE),
    })
}
