//! What a tarball says about each of its files.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// A file, folder, link or pipe.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    /// Its path in the root. It starts with `/`, and passes through no link.
    #[serde(with = "any_bytes")]
    pub path: PathBuf,
    /// What it is.
    pub kind: Kind,
    /// The low twelve bits of its mode.
    pub permissions: u32,
    /// The user and the group.
    pub owner: (u32, u32),
    /// When it was last changed, in seconds since 1970.
    pub time: u32,
}

/// What a [`Member`] is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A folder.
    Folder,
    /// A regular file.
    File {
        /// A number that it shares only with its hard links.
        inode: usize,
        /// Its length, with any holes.
        size: u64,
    },
    /// A symbolic link, with its target as the tarball has it.
    Link(#[serde(with = "any_bytes")] PathBuf),
    /// A named pipe.
    Pipe,
}

/// Stores a path that need not be UTF-8 as a string with a character for each byte.
mod any_bytes {
    use std::ffi::OsString;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, out: S) -> Result<S::Ok, S::Error> {
        let bytes = path.as_os_str().as_bytes();
        out.serialize_str(&bytes.iter().copied().map(char::from).collect::<String>())
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<PathBuf, D::Error> {
        let bytes = String::deserialize(input)?.chars().map(|byte| byte as u8).collect();
        Ok(OsString::from_vec(bytes).into())
    }
}
