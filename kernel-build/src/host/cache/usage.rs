//! When each entry and work folder was last used, and how large it is.
//!
//! Each has a note, whose time is that of the last use. It holds the size, or nothing if that may
//! have changed, so that a run measures only the folders that it has written to.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use fs_err as fs;
use walkdir::WalkDir;

pub(super) struct Usage<'a> {
    pub cache: &'a Path,
    pub notes: PathBuf,
}

/// An entry or a work folder.
pub(super) struct Item {
    /// The cache's folder that has it.
    pub folder: &'static str,
    pub name: String,
    pub used: SystemTime,
    pub bytes: u64,
}

impl Usage<'_> {
    /// Notes that `name` is used now, and whether it `changes`.
    pub fn note(&self, folder: &str, name: &str, changes: bool) -> Result<()> {
        fs::create_dir_all(&self.notes)?;
        let mut options = fs::OpenOptions::new();
        let note = options.write(true).create(true).truncate(changes).open(self.path(folder, name));
        Ok(note?.set_modified(SystemTime::now())?)
    }

    pub fn forget(&self, folder: &str, name: &str) {
        fs::remove_file(self.path(folder, name)).ok();
    }

    pub fn names(&self, folder: &str) -> Result<Vec<String>> {
        let folder = self.cache.join(folder);
        if !folder.exists() {
            return Ok(Vec::new());
        }
        fs::read_dir(folder)?.map(|it| Ok(it?.file_name().to_string_lossy().into_owned())).collect()
    }

    /// Everything in `folders`.
    pub fn items(&self, folders: &[&'static str]) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for folder in folders {
            for name in self.names(folder)? {
                items.push(self.item(folder, name)?);
            }
        }
        Ok(items)
    }

    fn item(&self, folder: &'static str, name: String) -> Result<Item> {
        let note = self.path(folder, &name);
        let used =
            fs::metadata(&note).and_then(|it| it.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
        let bytes = match fs::read_to_string(&note).ok().and_then(|text| text.parse().ok()) {
            Some(bytes) => bytes,
            None => {
                let bytes =
                    measure(&self.cache.join(folder).join(&name), folder == super::ENTRIES)?;
                fs::create_dir_all(&self.notes)?;
                fs::write(&note, bytes.to_string())?;
                fs::File::open(&note)?.set_modified(used)?;
                bytes
            }
        };
        Ok(Item { folder, name, used, bytes })
    }

    fn path(&self, folder: &str, name: &str) -> PathBuf {
        self.notes.join(format!("{folder}-{name}"))
    }
}

/// A work folder shares most of its files with the entry of its source, which `owns_links`.
fn measure(folder: &Path, owns_links: bool) -> Result<u64> {
    let mut bytes = 0;
    for entry in WalkDir::new(folder) {
        let file = entry?.metadata()?;
        if owns_links || file.nlink() == 1 {
            bytes += 512 * file.blocks();
        }
    }
    Ok(bytes)
}
