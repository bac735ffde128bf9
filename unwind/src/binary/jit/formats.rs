//! The two files in which a runtime lists its code. perf's documentation has both, in
//! `jit-interface.txt` and `jitdump-specification.txt`. Either may end in the middle of an entry.

use std::ops::Range;

use foldhash::HashMap;
use perf_regs_uapi::Endian;

use super::Function;
use crate::binary::SourceFrame;
use perf_regs_perf_data::Bytes;

/// Reads lines of `START SIZE NAME`, with hexadecimal numbers.
pub fn perf_map(text: &[u8]) -> Vec<Function> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let function = |line: &[u8]| {
        let (start, rest) = hexadecimal(line)?;
        let (size, name) = hexadecimal(rest)?;
        let name = Some(name.trim_ascii()).filter(|name| !name.is_empty())?;
        Some(Function {
            addresses: start..start.checked_add(size)?,
            since: 0,
            name: name.into(),
            stored: None,
        })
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
const DEBUG_INFO: u32 = 2;
const UNWINDING_INFO: u32 = 4;
/// A record starts with its kind, its size and its time.
const RECORD_HEADER: usize = 16;
/// Where the file's header has its own size, and its flags.
const HEADER_SIZE_AT: u64 = 8;
const FLAGS_AT: u64 = 32;
/// V8 fills the header's padding with this. It also adds the size of an ELF header to the addresses
/// of its lines, to make up for a fault that perf once had.
const PADDING_AT: u64 = 16;
const V8_PADDING: u32 = 0xdead_beef;
const V8_SHIFT: u64 = 0x40;
/// The times are the CPU's cycle counter.
const FLAG_ARCH_TIMESTAMP: u64 = 1;

/// Where a jitdump file has more about a function than its name. It is read only if a sample needs
/// it.
#[derive(Clone)]
pub struct Stored {
    pub code: Range<u64>,
    pub eh_frame: Range<u64>,
    pub lines: Range<u64>,
    /// The address that `lines` has for its first byte.
    pub lines_base: u64,
}

/// Reads a jitdump file, or gives `None` if this is none. (The reader of the `linux-perf-data`
/// crate panics on a record whose size is too small.)
pub fn jitdump(file: &[u8], has_same_clock: bool) -> Option<Vec<Function>> {
    let endian = match file.first_chunk()? {
        b"DTiJ" => Endian::Little,
        b"JiTD" => Endian::Big,
        _ => return None,
    };
    let header = Bytes::new(file, endian);
    let has_times = has_same_clock && header.at(FLAGS_AT)?.u64()? & FLAG_ARCH_TIMESTAMP == 0;
    let mut records = header.at(header.at(HEADER_SIZE_AT)?.u32()?.into())?;

    let shift = if header.at(PADDING_AT)?.u32()? == V8_PADDING { V8_SHIFT } else { 0 };
    let place = |part: &[u8]| {
        let start = (part.as_ptr().addr() - file.as_ptr().addr()) as u64;
        start..start + part.len() as u64
    };

    // A move refers to its function by the index that its load gave it.
    let (mut functions, mut by_index) = (Vec::<Function>::new(), HashMap::default());
    // These come before the load of their function. The lines have its address.
    let (mut eh_frame, mut lines) = (0..0, HashMap::default());
    let mut take = |kind, since, mut body: Bytes| {
        match kind {
            DEBUG_INFO => drop(lines.insert(body.u64()?, place(body.rest))),
            UNWINDING_INFO => {
                let (size, header_size, _mapped_size) = (body.u64()?, body.u64()?, body.u64()?);
                eh_frame = place(body.take(size.checked_sub(header_size)?.try_into().ok()?)?);
            }
            CODE_LOAD => {
                let (mut body, eh_frame) = (body.at(16)?, std::mem::take(&mut eh_frame));
                let (start, size, index) = (body.u64()?, body.u64()?, body.u64()?);
                let name = body.c_string();
                let code = body.at(name.len() as u64 + 1).and_then(|mut it| it.take(size as usize));
                let stored = code.map(place).map(|code| {
                    let (lines, lines_base) =
                        (lines.remove(&start).unwrap_or(0..0), start.wrapping_add(shift));
                    Box::new(Stored { code, eh_frame, lines, lines_base })
                });
                by_index.insert(index, functions.len());
                let addresses = start..start.saturating_add(size);
                functions.push(Function { addresses, since, name: name.into(), stored });
            }
            CODE_MOVE => {
                let mut body = body.at(24)?;
                let (start, size, index) = (body.u64()?, body.u64()?, body.u64()?);
                let loaded = functions[*by_index.get(&index)?].clone();
                functions.push(Function {
                    addresses: start..start.saturating_add(size),
                    since,
                    ..loaded
                });
            }
            _ => {}
        }
        Some(())
    };
    while let Some((kind, time, body)) = next_record(&mut records) {
        take(kind, if has_times { time } else { 0 }, body);
    }
    Some(functions)
}

/// Its kind, its time and its body.
fn next_record<'a>(records: &mut Bytes<'a>) -> Option<(u32, u64, Bytes<'a>)> {
    let (kind, size, time) = (records.u32()?, records.u32()?, records.u64()?);
    let body = records.take((size as usize).checked_sub(RECORD_HEADER)?)?;
    Some((kind, time, Bytes::new(body, records.endian)))
}

/// The line of `address` in a function's list: a count, and then for each run of code its address,
/// its line, a discriminator and its file.
pub fn line(mut list: Bytes, address: u64) -> Option<SourceFrame> {
    const SAME_FILE: &[u8] = b"\xff";
    let (mut file, mut found) = (&[][..], None::<(u64, &[u8], u32)>);
    for _ in 0..list.u64()? {
        let (start, line, _discriminator) = (list.u64()?, list.u32()?, list.u32()?);
        let name = list.c_string();
        list.take(name.len() + 1)?;
        file = if name == SAME_FILE { file } else { name };
        if start <= address && found.is_none_or(|(nearest, ..)| nearest <= start) {
            found = Some((start, file, line));
        }
    }
    let (_, file, line) = found?;
    Some(SourceFrame {
        function: None,
        file: Some(String::from_utf8_lossy(file).into()),
        line: Some(line),
        ..SourceFrame::default()
    })
}
