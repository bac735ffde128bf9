//! The two files in which a runtime lists its code. perf's documentation has both, in
//! `jit-interface.txt` and `jitdump-specification.txt`. Either may end in the middle of an entry.

use foldhash::HashMap;
use perf_regs_uapi::Endian;

use super::Function;
use perf_regs_perf_data::Bytes;

/// Reads lines of `START SIZE NAME`, with hexadecimal numbers.
pub fn perf_map(text: &[u8]) -> Vec<Function> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let function = |line: &[u8]| {
        let (start, rest) = hexadecimal(line)?;
        let (size, name) = hexadecimal(rest)?;
        let name = Some(name.trim_ascii()).filter(|name| !name.is_empty())?;
        Some(Function { addresses: start..start.checked_add(size)?, since: 0, name: name.into() })
    };
    text.split(|&byte| byte == b'\n').filter_map(function).collect()
}

/// The number at the start of `text`, and the rest.
fn hexadecimal(text: &[u8]) -> Option<(u64, &[u8])> {
    let text = text.trim_ascii_start();
    let (word, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace)?);
    let digits = word.strip_prefix(b"0x").or(word.strip_prefix(b"0X")).unwrap_or(word);
    Some((u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?, rest))
}

const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
/// A record starts with its kind, its size and its time.
const RECORD_HEADER: usize = 16;
/// Where the file's header has its own size, and its flags.
const HEADER_SIZE_AT: u64 = 8;
const FLAGS_AT: u64 = 32;
/// The times are the CPU's cycle counter.
const FLAG_ARCH_TIMESTAMP: u64 = 1;

/// Reads a jitdump file, or gives `None` if this is none. (The reader of the `linux-perf-data` crate
/// panics on a record whose size is too small.)
pub fn jitdump(file: &[u8], has_same_clock: bool) -> Option<Vec<Function>> {
    let endian = match file.first_chunk()? {
        b"DTiJ" => Endian::Little,
        b"JiTD" => Endian::Big,
        _ => return None,
    };
    let header = Bytes::new(file, endian);
    let has_times = has_same_clock && header.at(FLAGS_AT)?.u64()? & FLAG_ARCH_TIMESTAMP == 0;
    let mut records = header.at(header.at(HEADER_SIZE_AT)?.u32()?.into())?;

    let (mut functions, mut names) = (Vec::new(), HashMap::default());
    while let Some((kind, time, body)) = next_record(&mut records) {
        if let Some((start, size, name)) = placement(kind, body, &mut names) {
            let (addresses, since) =
                (start..start.saturating_add(size), if has_times { time } else { 0 });
            functions.push(Function { addresses, since, name: name.into() });
        }
    }
    Some(functions)
}

/// Its kind, its time and its body.
fn next_record<'a>(records: &mut Bytes<'a>) -> Option<(u32, u64, Bytes<'a>)> {
    let (kind, size, time) = (records.u32()?, records.u32()?, records.u64()?);
    let body = records.take((size as usize).checked_sub(RECORD_HEADER)?)?;
    Some((kind, time, Bytes::new(body, records.endian)))
}

/// The address, size and name of the code that a record puts somewhere. A move refers to its
/// function by the index that its load gave it in `names`.
fn placement<'a>(
    kind: u32,
    mut body: Bytes<'a>,
    names: &mut HashMap<u64, &'a [u8]>,
) -> Option<(u64, u64, &'a [u8])> {
    let (_pid, _tid, _mapped_at) = (body.u32()?, body.u32()?, body.u64()?);
    match kind {
        CODE_LOAD => {
            let (start, size, index) = (body.u64()?, body.u64()?, body.u64()?);
            names.insert(index, body.c_string());
            Some((start, size, body.c_string()))
        }
        CODE_MOVE => {
            let (_old, start, size, index) = (body.u64()?, body.u64()?, body.u64()?, body.u64()?);
            Some((start, size, names.get(&index)?))
        }
        _ => None,
    }
}
