//! Unpacks a tarball of a root file system into the cache, as `tar -x` would.
//!
//! It differs from `tar` in two ways. It needs no privileges, because owners and permissions are
//! kept in a list. And a symbolic link leads where it would on the device, so never out of the
//! root.

#![forbid(unsafe_code)]

mod format;
mod links;
mod member;
mod sparse;
mod unpack;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use fs_err as fs;
use perf_regs_kernel_build::Cache;
use perf_regs_kernel_build::cache::Key;

pub use links::{locate, resolve};
pub use member::{Kind, Member};

/// A cache entry has the unpacked root, and the list of its members.
const FILES: &str = "files";
const LIST: &str = "list.json";
/// Change it when an entry's format or meaning does.
const LAYOUT: &str = "2";

/// An unpacked tarball.
pub struct Tarball {
    entry: PathBuf,
}

impl Tarball {
    /// Unpacks the tarball at `path`, unless the cache has it.
    pub fn open(cache: &Cache, path: &Path) -> Result<Self> {
        Self::open_checked(cache, path, |_, _| Ok(()))
    }

    /// The same, but `admit` is shown each member's path and size before it is written, and can
    /// give up.
    pub fn open_checked(
        cache: &Cache,
        path: &Path,
        admit: impl FnMut(&Path, u64) -> Result<()>,
    ) -> Result<Self> {
        ensure!(path.exists(), "it is not there");
        ensure!(path.is_file(), "it is neither a folder nor a file");
        // Before the hash, which would take long for a disk image.
        let stream = format::open(path)?;
        let key = Key::default().with(LAYOUT).with_file(path)?.finish();
        let entry = cache.entry(&format!("root-{key}"), |entry| {
            eprintln!("Unpacking {}", path.display());
            let members = unpack::unpack(stream, &entry.join(FILES), admit)?;
            Ok(fs::write(entry.join(LIST), serde_json::to_vec(&members)?)?)
        })?;
        Ok(Self { entry })
    }

    /// Whether the file at `path` starts as an archive, an image or a compressed file does. If it
    /// is no tarball, [`open`](Self::open) says how to unpack it.
    pub fn is_packed(path: &Path) -> bool {
        format::is_packed(path)
    }

    /// The folder with its files, folders and links.
    pub fn folder(&self) -> PathBuf {
        self.entry.join(FILES)
    }

    /// All that it holds but device files. A folder comes before its content.
    pub fn members(&self) -> Result<Vec<Member>> {
        Ok(serde_json::from_slice(&fs::read(self.entry.join(LIST))?)?)
    }
}
