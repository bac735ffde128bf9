//! Files with holes, as pax archives store them: GNU tar's formats 0.0, 0.1 and 1.0.
//!
//! The member holds only the pieces between the holes, often under a made-up name. The list of
//! pieces is in its extended header or, in format 1.0, before its data.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::format::BLOCK;

#[derive(Default)]
pub(crate) struct Sparse {
    pub name: Option<PathBuf>,
    pub size: u64,
    /// Each piece's offset, then its length.
    pieces: Vec<u64>,
    lists_pieces_in_data: bool,
}

fn number(text: &[u8]) -> io::Result<u64> {
    let number = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    number.ok_or(ErrorKind::InvalidData.into())
}

impl Sparse {
    /// What the extended header of `member` says, if it is such a file.
    pub fn of(member: &mut tar::Entry<impl Read>) -> io::Result<Option<Self>> {
        let mut found: Option<Self> = None;
        // The library cannot read a record with a newline in it, such as some attributes have.
        for record in member.pax_extensions()?.into_iter().flatten().flatten() {
            let Some(key) = record.key_bytes().strip_prefix(b"GNU.sparse.") else { continue };
            let (sparse, value) = (found.get_or_insert_default(), record.value_bytes());
            match key {
                b"name" => sparse.name = Some(OsStr::from_bytes(value).into()),
                b"size" | b"realsize" => sparse.size = number(value)?,
                b"major" => sparse.lists_pieces_in_data = number(value)? > 0,
                b"offset" | b"numbytes" | b"map" => {
                    for text in value.split(|&byte| byte == b',') {
                        sparse.pieces.push(number(text)?);
                    }
                }
                _ => {}
            }
        }
        Ok(found)
    }

    /// Makes `file` from the member's `data`.
    pub fn write(self, mut data: impl Read, mut file: File) -> io::Result<()> {
        let pieces = if self.lists_pieces_in_data { read_pieces(&mut data)? } else { self.pieces };
        for &[offset, length] in pieces.as_chunks().0 {
            file.seek(SeekFrom::Start(offset))?;
            if offset.saturating_add(length) > self.size
                || io::copy(&mut data.by_ref().take(length), &mut file)? < length
            {
                return Err(ErrorKind::InvalidData.into());
            }
        }
        file.set_len(self.size)
    }
}

/// The number of pieces and then the pieces, with a line for each number, padded to whole blocks.
fn read_pieces(data: &mut impl Read) -> io::Result<Vec<u64>> {
    let (mut numbers, mut line, mut block) = (Vec::new(), Vec::new(), [0; BLOCK]);
    loop {
        data.read_exact(&mut block)?;
        for byte in block {
            match byte {
                b'0'..=b'9' if line.len() < 20 => line.push(byte),
                b'\n' => numbers.push(number(&std::mem::take(&mut line))?),
                _ => return Err(ErrorKind::InvalidData.into()),
            }
            if let Some((count, pieces)) = numbers.split_first()
                && pieces.len() as u64 == count.saturating_mul(2)
            {
                return Ok(pieces.to_vec());
            }
        }
    }
}
