//! Sets of small files in memory.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err as fs;
use include_dir::{Dir, DirEntry};
use tempfile::NamedTempFile;

use crate::host::cache::Key;

/// File contents by relative path.
#[derive(Clone, Debug, Default)]
pub struct Files(pub BTreeMap<PathBuf, Cow<'static, [u8]>>);

impl Files {
    /// Adds or replaces one file.
    pub fn add(&mut self, path: impl Into<PathBuf>, content: impl Into<Cow<'static, [u8]>>) {
        self.0.insert(path.into(), content.into());
    }

    /// Adds an embedded folder's content under `to`.
    pub fn add_embedded(&mut self, to: impl AsRef<Path>, folder: &Dir<'static>) {
        for entry in folder.entries() {
            match entry {
                DirEntry::Dir(inner) => self.add_embedded(to.as_ref(), inner),
                DirEntry::File(file) => self.add(to.as_ref().join(file.path()), file.contents()),
            }
        }
    }

    /// Adds a folder's content under `to`.
    pub fn add_folder(&mut self, to: impl AsRef<Path>, folder: &Path) -> Result<()> {
        for entry in walkdir::WalkDir::new(folder) {
            let entry = entry?;
            if entry.file_type().is_file() {
                self.add(
                    to.as_ref().join(entry.path().strip_prefix(folder)?),
                    fs::read(entry.path())?,
                );
            }
        }
        Ok(())
    }

    /// Writes them under `root`. A file that is already right keeps its time, for `make`'s sake.
    pub fn write(&self, root: &Path) -> Result<()> {
        for (path, content) in &self.0 {
            let path = root.join(path);
            if !fs::read(&path).is_ok_and(|old| old == **content) {
                replace(&path, content)?;
            }
        }
        Ok(())
    }

    /// A key for all the names and contents.
    pub fn key(&self) -> Key {
        self.0.iter().fold(Key::default(), |key, (path, content)| {
            key.with(path.as_os_str().as_encoded_bytes()).with(content)
        })
    }
}

/// Puts a whole new file at `path`, or leaves the old one. Hard links to the old one keep theirs.
pub fn replace(path: &Path, content: &[u8]) -> Result<()> {
    stage(path, content)?
        .persist(path)
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(())
}

/// Does `work`, unless `record` says that the last try was for this `key` and succeeded.
pub(crate) fn once(record: &Path, key: &str, work: impl FnOnce() -> Result<()>) -> Result<()> {
    match fs::read(record) {
        Ok(done) if done == key.as_bytes() => return Ok(()),
        Ok(_) => fs::remove_file(record)?,
        Err(_) => {}
    }
    work()?;
    replace(record, key.as_bytes())
}

/// Writes `content` beside `path`, with the permissions that `path` has, ready to be renamed.
pub fn stage(path: &Path, content: &[u8]) -> Result<NamedTempFile> {
    let write = || -> Result<NamedTempFile> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().context("it has no parent folder")?;
        fs::create_dir_all(folder)?;
        let mode = fs::metadata(&path).map_or(0o666, |old| old.permissions().mode());
        let permissions = std::fs::Permissions::from_mode(mode);
        let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
        file.write_all(content)?;
        Ok(file)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
