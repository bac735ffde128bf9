//! `FILE.kernel/`: what belongs to a recording, and has no place in a `perf.data`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::{FileHash, FileHashes};

/// The `perf.data` that `path` stands for. `perf record --kcore` makes a folder that holds it.
pub fn data_file(path: &Path) -> Option<PathBuf> {
    if path.is_dir() {
        Some(path.join("data")).filter(|data| data.is_file())
    } else {
        Some(path.into())
    }
}

/// The folder beside a recording. It is laid out as a sysroot, and any of its files may be missing.
///
/// | File | Holds |
/// |---|---|
/// | `proc/kallsyms`, `sys/kernel/notes` | Copies from the recorded machine |
/// | `vdso-ABI.so` | The vDSO that its kernel gives to tasks of that ABI |
/// | `root-path` | The path of the folder or tarball that was the guest's root, on one line |
/// | `sha256sums` | The [`FileHashes`] of the programs and libraries that ran |
/// | `binaries/HASH` | A copy of one of those |
/// | `wait-for-all` | A helper that was the recorded program's parent, and may have samples |
#[derive(Clone, Debug)]
pub struct KernelFolder(PathBuf);

impl KernelFolder {
    /// The kernel's symbols.
    pub const KALLSYMS: &str = "proc/kallsyms";
    /// The kernel's ELF notes, which have its build id.
    pub const NOTES: &str = "sys/kernel/notes";
    const ROOT: &str = "root-path";
    const HASHES: &str = "sha256sums";

    /// The folder of the recording `file`, whether or not it exists.
    pub fn beside(file: &Path) -> Self {
        Self(file.with_added_extension("kernel"))
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The name of the vDSO for the ABI of this name.
    pub fn vdso_name(abi: &str) -> String {
        format!("vdso-{abi}.so")
    }

    /// The name of the copy of the file that has this hash.
    pub fn binary_name(hash: FileHash) -> String {
        format!("binaries/{hash}")
    }

    /// The folder or tarball that was the guest's root.
    pub fn root(&self) -> Option<PathBuf> {
        let line = self.read(Self::ROOT)?;
        // A name may end in a space, so it counts as it was written if there is such a file.
        let written = Path::new(OsStr::from_bytes(line.strip_suffix(b"\n").unwrap_or(&line)));
        Some(if written.exists() {
            written.into()
        } else {
            OsStr::from_bytes(line.trim_ascii()).into()
        })
    }

    /// The name and the contents of the file from which [`Self::root`] gets `root`.
    pub fn root_file(root: &Path) -> (&'static str, Vec<u8>) {
        (Self::ROOT, [root.as_os_str().as_bytes(), b"\n"].concat())
    }

    /// The hashes that the recorder noted.
    pub fn hashes(&self) -> FileHashes {
        FileHashes::parse(&self.read(Self::HASHES).unwrap_or_default())
    }

    /// The name and the contents of the file from which [`Self::hashes`] gets `hashes`.
    pub fn hashes_file(hashes: &FileHashes) -> (&'static str, Vec<u8>) {
        (Self::HASHES, hashes.to_bytes())
    }

    /// Whether any release puts a file or folder with this path in a kernel folder.
    pub(crate) fn may_hold(name: &Path) -> bool {
        let files = [Self::KALLSYMS, Self::NOTES, Self::ROOT, Self::HASHES, "wait-for-all"];
        let is_hash = |name: &str| {
            matches!(name.len(), 0 | 64) && name.bytes().all(|digit| digit.is_ascii_hexdigit())
        };
        let is_vdso = |name: &str| name.starts_with("vdso-") && name.ends_with(".so");
        files.iter().any(|file| Path::new(file).starts_with(name))
            || name.strip_prefix("binaries").ok().and_then(Path::to_str).is_some_and(is_hash)
            || name.to_str().is_some_and(|name| is_vdso(name) && !name.contains('/'))
    }

    /// Something in it, or in its place, that no recorder made.
    pub(crate) fn stranger(&self) -> Option<PathBuf> {
        if !self.0.symlink_metadata().ok()?.is_dir() {
            return Some(self.0.clone());
        }
        walkdir::WalkDir::new(&self.0).into_iter().find_map(|entry| match entry {
            Ok(entry) if entry.path().strip_prefix(&self.0).is_ok_and(Self::may_hold) => None,
            Ok(entry) => Some(entry.into_path()),
            Err(_) => Some(self.0.clone()),
        })
    }

    /// Anything but a regular file may never end.
    fn read(&self, name: &str) -> Option<Vec<u8>> {
        fs::read(Some(self.0.join(name)).filter(|file| file.is_file())?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_root_is_read_as_it_was_written_or_edited() {
        let top = tempfile::tempdir().unwrap();
        let folder = KernelFolder::beside(&top.path().join("a.data"));
        fs::create_dir(top.path().join("a.data.kernel")).unwrap();
        assert_eq!(folder.root(), None);

        let root = top.path().join("ends in a space ");
        fs::create_dir(&root).unwrap();
        let (name, line) = KernelFolder::root_file(&root);
        fs::write(folder.path().join(name), line).unwrap();
        assert_eq!(folder.root(), Some(root));

        fs::write(folder.path().join("root-path"), "\n /my root \r\n\r\n").unwrap();
        assert_eq!(folder.root(), Some("/my root".into()));
    }
}
