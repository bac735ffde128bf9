//! Kernel source: where it comes from.

pub mod archive;
pub(crate) mod stamps;
mod version;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use fs_err as fs;

use self::stamps::{stamp, stamps};
pub use self::version::{Release, Version};
use crate::host::cache::{Cache, Key};
use crate::host::need;
use crate::host::process::{output, tethered};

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
            need::require(&version.needs())?;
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

    /// Whether its perf core has the ABI for vector registers, as Linux does since 7.3.
    pub fn has_vector_abi(&self) -> Result<bool> {
        let header = fs::read_to_string(self.root.join("include/linux/perf_regs.h"))?;
        Ok(header.contains("perf_simd_reg_validate"))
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
