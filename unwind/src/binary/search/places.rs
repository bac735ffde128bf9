//! The paths at which a folder may have a recorded file, without looking through it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

/// As many links as Linux follows in one path.
const MAX_LINKS: u32 = 40;

/// Where a sysroot may have the file of this recorded path. A sysroot may be that file itself.
pub fn in_root(root: &Path, path: &Path) -> Vec<PathBuf> {
    let name = file_name(path);
    if root.is_file() {
        return Vec::from_iter(root.ends_with(name).then(|| root.into()));
    }
    // A cross toolchain keeps in `lib` what a device has in `usr/lib/TRIPLET`.
    [path, &Path::new("lib").join(name), name].map(|path| under(root, path)).into()
}

/// A path that was recorded inside a sysroot starts with the place where that one was then.
pub fn moved(roots: &[PathBuf], path: &Path) -> impl Iterator<Item = PathBuf> {
    let tails =
        (2..path.iter().count()).map(|skipped| PathBuf::from_iter(path.iter().skip(skipped)));
    tails.flat_map(|tail| roots.iter().map(move |root| under(root, &tail)))
}

/// `path` in a copy of a device's files, where an absolute link means the copy's file. If there is
/// none, the link is the user's own, and means this machine's.
pub fn under(root: &Path, path: &Path) -> PathBuf {
    let mut inside = PathBuf::new();
    let found = follow(root, &mut inside, path, &mut 0).map(|()| root.join(inside));
    found.unwrap_or_else(|| root.join(path.strip_prefix("/").unwrap_or(path)))
}

fn follow(root: &Path, inside: &mut PathBuf, path: &Path, links: &mut u32) -> Option<()> {
    for part in path.components() {
        match part {
            Component::RootDir => inside.clear(),
            Component::ParentDir => drop(inside.pop()),
            Component::Normal(name) => {
                let here = root.join(&inside).join(name);
                if here.symlink_metadata().ok()?.is_symlink() {
                    *links = Some(*links + 1).filter(|&links| links <= MAX_LINKS)?;
                    follow(root, inside, &fs::read_link(here).ok()?, links)?;
                } else {
                    inside.push(name);
                }
            }
            _ => {}
        }
    }
    Some(())
}

/// The name that a copy of the recorded file would have.
pub fn file_name(path: &Path) -> &Path {
    let name = path.file_name().unwrap_or_default().as_bytes();
    as_path(name.strip_prefix(b"memfd:").unwrap_or(name))
}

pub fn hexadecimal(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn id_path(id: &[u8], suffix: &str) -> String {
    let hex = hexadecimal(id);
    let (folder, file) = hex.split_at_checked(2).unwrap_or_default();
    format!(".build-id/{folder}/{file}{suffix}")
}

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The contents of a regular file. Anything else may never end.
pub fn read_file(file: PathBuf) -> Option<Vec<u8>> {
    fs::read(Some(file).filter(|file| file.is_file())?).ok()
}
