use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::Result;
use fs_err as fs;
use sha2::{Digest, Sha256};

/// A name for content: the hash of everything that went into it.
#[derive(Clone, Default)]
pub struct Key(Sha256);

impl Key {
    /// Adds one input.
    #[must_use]
    pub fn with(mut self, input: impl AsRef<[u8]>) -> Self {
        self.0.update((input.as_ref().len() as u64).to_le_bytes());
        self.0.update(input);
        self
    }

    /// Adds a file's content.
    pub fn with_file(mut self, path: &Path) -> Result<Self> {
        let mut file = BufReader::with_capacity(1 << 20, fs::File::open(path)?);
        while let bytes @ [_, ..] = file.fill_buf()? {
            let length = bytes.len();
            self.0.update(bytes);
            file.consume(length);
        }
        Ok(self)
    }

    /// The hash, in 20 hexadecimal digits.
    pub fn finish(self) -> String {
        hex::encode(&self.0.finalize()[..10])
    }
}
