//! The hashes of the files that ran. They tell a file from a later build that has no build id.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Read};

use sha2::{Digest, Sha256};

/// The SHA-256 of a file. It prints as `sha256sum` prints it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileHash(pub [u8; 32]);

impl FileHash {
    /// Reads `file` to its end.
    pub fn of(mut file: impl Read) -> io::Result<Self> {
        let (mut hash, mut block) = (Sha256::new(), Vec::new());
        while file.by_ref().take(1 << 16).read_to_end(&mut block)? > 0 {
            hash.update(&block);
            block.clear();
        }
        Ok(Self(hash.finalize().into()))
    }

    fn parse(digits: &[u8; 64]) -> Option<Self> {
        let byte = |pair: &[u8; 2]| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
        let bytes: Option<Vec<u8>> = digits.as_chunks().0.iter().map(byte).collect();
        Some(Self(bytes?.try_into().ok()?))
    }
}

impl fmt::Display for FileHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// The bytes that `sha256sum` writes after a backslash, and what each stands for.
const ESCAPES: [(u8, u8); 3] = [(b'\\', b'\\'), (b'n', b'\n'), (b'r', b'\r')];

/// Hashes by path, where a path is spelled as the records of its mappings spell it. They are stored
/// in the format of `sha256sum`, so `sha256sum --check` on the recorded machine can verify them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileHashes(BTreeMap<Box<[u8]>, FileHash>);

impl FileHashes {
    /// Notes the hash of the file that ran from `path`.
    pub fn insert(&mut self, path: &[u8], hash: FileHash) {
        self.0.insert(path.into(), hash);
    }

    /// The hash of the file that ran from `path`.
    pub fn get(&self, path: &[u8]) -> Option<FileHash> {
        self.0.get(path).copied()
    }

    /// Lines that hold no hash are passed over.
    pub(crate) fn parse(text: &[u8]) -> Self {
        let entry = |line: &[u8]| {
            let line = line.strip_suffix(b"\r").unwrap_or(line).trim_ascii_start();
            let escaped = line.strip_prefix(b"\\");
            let (digits, rest) = escaped.unwrap_or(line).split_first_chunk()?;
            let path = &rest[rest.iter().position(|byte| !b" \t*".contains(byte))?..];
            let path = if escaped.is_some() { unescape(path)? } else { path.into() };
            Some((path, FileHash::parse(digits)?))
        };
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        Self(text.split(|&byte| byte == b'\n').filter_map(entry).collect())
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut text = Vec::new();
        for (path, hash) in &self.0 {
            let escape = |byte: &u8| ESCAPES.iter().find(|(_, plain)| plain == byte);
            text.extend(path.iter().find_map(escape).map(|_| b'\\'));
            text.extend(format!("{hash}  ").bytes());
            for byte in path {
                match escape(byte) {
                    Some(&(letter, _)) => text.extend([b'\\', letter]),
                    None => text.push(*byte),
                }
            }
            text.push(b'\n');
        }
        text
    }
}

fn unescape(path: &[u8]) -> Option<Box<[u8]>> {
    let (mut bytes, mut plain) = (path.iter(), Vec::new());
    while let Some(&byte) = bytes.next() {
        let letter = if byte == b'\\' { Some(*bytes.next()?) } else { None };
        let escape = ESCAPES.iter().find(|&&(known, _)| Some(known) == letter);
        plain.push(escape.map_or(byte, |&(_, plain)| plain));
    }
    Some(plain.into())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;

    use super::*;

    #[test]
    fn the_list_is_what_sha256sum_writes() {
        let folder = tempfile::tempdir().unwrap();
        let names = ["a b ", "back\\slash", "line\nbreak", "plain"];
        let mut hashes = FileHashes::default();
        for name in names {
            let contents = name.repeat(30_000);
            fs::write(folder.path().join(name), &contents).unwrap();
            hashes.insert(name.as_bytes(), FileHash::of(contents.as_bytes()).unwrap());
        }
        let theirs = Command::new("sha256sum").args(names).current_dir(&folder).output().unwrap();
        assert_eq!(hashes.to_bytes(), theirs.stdout);
        assert_eq!(FileHashes::parse(&theirs.stdout), hashes);

        let edited = String::from_utf8(theirs.stdout).unwrap().replace('\n', "\r\n\r\n");
        assert_eq!(FileHashes::parse(edited.as_bytes()), hashes);
    }
}
