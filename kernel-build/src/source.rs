//! Kernel source: where it comes from, and what tells that it has changed.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use fs_err as fs;
use walkdir::{DirEntry, WalkDir};

use crate::cache::Key;
use crate::process::{output, tethered};
use crate::{Cache, Release, Version, archive, tools};

/// What tells whether a file has changed, by path within its tree.
pub(crate) type Stamps = BTreeMap<PathBuf, String>;

/// A source tree that is only ever read.
pub struct Source {
    /// Its top folder.
    pub root: PathBuf,
    /// Its series.
    pub version: &'static Version,
    /// Names its content.
    pub(crate) content: String,
    /// Names its work folders. It outlasts edits to a user's folder, so that rebuilds are short.
    pub(crate) lineage: String,
    /// Whether it is the cache's own, so that its files may be hard-linked.
    pub(crate) cached: bool,
}

impl Source {
    /// Debian's source of `version`: the installed package, or else a download.
    pub fn debian(cache: &Cache, version: &Version) -> Result<Self> {
        Self::release(cache, version.name.parse()?)
    }

    /// The same, or a download of one sublevel. The default series is never downloaded as such, so
    /// that it follows the machine's updates.
    pub fn release(cache: &Cache, release: Release) -> Result<Self> {
        let Release { version, sublevel } = release;
        if sublevel.is_none() && (*version == Version::ALL[0] || version.debian_tarball().exists())
        {
            tools::require(&tools::for_source(version))?;
            return Self::at(cache, &version.debian_tarball());
        }
        Self::at(cache, &archive::tarball(cache, release)?)
    }

    /// The source in a folder or a tarball.
    pub fn at(cache: &Cache, path: &Path) -> Result<Self> {
        let open = || match fs::canonicalize(path)? {
            path if path.is_dir() => Self::folder(path),
            path if path.is_file() => Self::tarball(cache, &path),
            _ => bail!("it is neither a folder nor a file"),
        };
        let source =
            open().with_context(|| format!("cannot use {} as kernel source", path.display()))?;
        source.version.warn_if_untested();
        Ok(source)
    }

    fn folder(root: PathBuf) -> Result<Self> {
        let version = Version::of_tree(&root)?;
        let content = stamps(&root)?.iter().fold(Key::default(), |key, (path, stamp)| {
            key.with(path.as_os_str().as_encoded_bytes()).with(stamp)
        });
        let lineage = Key::default().with(root.as_os_str().as_encoded_bytes()).finish();
        Ok(Self { root, version, content: content.finish(), lineage, cached: false })
    }

    fn tarball(cache: &Cache, tarball: &Path) -> Result<Self> {
        // Hashing takes a second, so the hash is kept for as long as the file looks the same.
        let file = fs::metadata(tarball)?;
        let looks = format!("{}-{}-{}", file.dev(), file.ino(), stamp(&file));
        let memo =
            cache.entry(&format!("hash-{}", Key::default().with(looks).finish()), |folder| {
                Ok(fs::write(folder.join("hash"), Key::default().with_file(tarball)?.finish())?)
            })?;
        let content = fs::read_to_string(memo.join("hash"))?;

        let root = cache.entry(&format!("source-{content}"), |folder| {
            eprintln!("Unpacking {}: under a minute", tarball.display());
            let mut tar = tethered("tar", "KILL");
            tar.args([
                "--extract",
                "--force-local",
                "--no-same-owner",
                "--strip-components=1",
                "--file",
            ]);
            output(tar.arg(tarball).current_dir(folder).env("XZ_OPT", "--threads=0"))?;
            Version::of_tree(folder).map(drop)
        })?;
        let version = Version::of_tree(&root)?;
        Ok(Self { root, version, lineage: content.clone(), content, cached: true })
    }
}

fn stamp(file: &std::fs::Metadata) -> String {
    format!("{}-{}.{}", file.len(), file.mtime(), file.mtime_nsec())
}

/// The source files under `root`, without what a build in that folder has left there.
pub(crate) fn stamps(root: &Path) -> Result<Stamps> {
    let mut stamps = Stamps::new();
    let mut built = Vec::new();
    for entry in WalkDir::new(root).min_depth(1).into_iter().filter_entry(|e| !is_output(e)) {
        let entry = entry?;
        let path = entry.path().strip_prefix(root)?;
        if let Some(made) = crate::make::made_by(path) {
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
