//! Which files of a tree are source, and what tells that one has changed.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::{DirEntry, WalkDir};

/// What tells whether a file has changed, by path within its tree.
pub(crate) type Stamps = BTreeMap<PathBuf, String>;

pub(super) fn stamp(file: &std::fs::Metadata) -> String {
    format!("{}-{}.{}", file.len(), file.mtime(), file.mtime_nsec())
}

/// The source files under `root`, without what a build in that folder has left there.
pub(crate) fn stamps(root: &Path) -> Result<Stamps> {
    let mut stamps = Stamps::new();
    let mut built = Vec::new();
    for entry in WalkDir::new(root).min_depth(1).into_iter().filter_entry(|e| !is_output(e)) {
        let entry = entry?;
        let path = entry.path().strip_prefix(root)?;
        if let Some(made) = made_by(path) {
            built.push(made);
        } else if !entry.file_type().is_dir() {
            stamps.insert(path.to_owned(), stamp(&entry.metadata()?));
        }
    }
    for path in built {
        stamps.remove(&path);
    }
    Ok(stamps)
}

/// Whether this is version control's, the config, generated headers, or a folder given as `O=`.
fn is_output(entry: &DirEntry) -> bool {
    let path = entry.path();
    let in_include = path.parent().and_then(Path::file_name) == Some(OsStr::new("include"));
    match entry.file_name().to_str() {
        Some(".git" | ".config") => true,
        Some("generated" | "config") => in_include,
        _ => entry.depth() <= 2 && entry.file_type().is_dir() && path.join(".config").exists(),
    }
}

/// If `path` is one of Kbuild's `.NAME.cmd` files, the file that it describes.
pub(crate) fn made_by(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?.strip_prefix('.')?.strip_suffix(".cmd")?;
    Some(path.with_file_name(name))
}
