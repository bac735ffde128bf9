//! The guest's root file system, as a `newc` cpio archive.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cpio::newc::{Builder, ModeFileType};
use fs_err as fs;

#[derive(Clone)]
enum Node {
    Folder,
    /// A host file, with its size and permissions.
    Copy(PathBuf, u64, u32),
    Data(Vec<u8>),
    Link(PathBuf),
    Device(u32, u32),
}

/// Files by their absolute path in the guest. The order of paths puts a folder before its content.
#[derive(Clone)]
pub(crate) struct Initramfs {
    nodes: BTreeMap<PathBuf, Node>,
    bytes: u64,
    limit: u64,
}

impl Initramfs {
    /// An all but empty root for a guest with `memory_mib`. The archive and its unpacked files are
    /// in memory at once, and tmpfs takes at most half, so files may fill a quarter.
    pub fn new(memory_mib: u64) -> Self {
        let mut this = Self { nodes: BTreeMap::new(), bytes: 0, limit: (memory_mib << 20) / 4 };
        for folder in ["/proc", "/sys", "/tmp"] {
            this.folder(Path::new(folder));
        }
        this.insert(Path::new("/dev/console"), Node::Device(5, 1));
        this.insert(Path::new("/dev/null"), Node::Device(1, 3));
        this
    }

    fn insert(&mut self, path: &Path, node: Node) {
        for folder in path.ancestors().skip(1) {
            self.nodes.entry(folder.to_owned()).or_insert(Node::Folder);
        }
        self.nodes.entry(path.to_owned()).or_insert(node);
    }

    pub fn folder(&mut self, path: &Path) {
        self.insert(path, Node::Folder);
    }

    pub fn data(&mut self, path: &Path, data: Vec<u8>) {
        self.insert(path, Node::Data(data));
    }

    pub fn link(&mut self, path: &Path, target: &Path) {
        self.insert(path, Node::Link(target.to_owned()));
    }

    pub fn make_executable(&mut self, path: &Path) {
        if let Some(Node::Copy(_, _, mode)) = self.nodes.get_mut(path) {
            *mode |= 0o555;
        }
    }

    /// Puts the host's file or folder `host` at `path`, following links.
    pub fn copy(&mut self, host: &Path, path: &Path) -> Result<()> {
        let covered = ["/proc", "/sys", "/dev"].iter().any(|mount| path.starts_with(mount));
        ensure!(!covered, "the guest mounts its own /proc, /sys and /dev: move it elsewhere first");
        for entry in walkdir::WalkDir::new(host).follow_links(true) {
            let entry = entry?;
            let to: PathBuf = path.join(entry.path().strip_prefix(host)?).components().collect();
            let file = entry.metadata()?;
            ensure!(to.to_str().is_some(), "the name {} is not UTF-8: rename it", to.display());
            if file.is_dir() {
                self.folder(&to);
            } else if !self.nodes.contains_key(&to) {
                ensure!(file.is_file(), "{} is not a regular file", entry.path().display());
                fs::File::open(entry.path())?;
                self.bytes += file.len().next_multiple_of(4096);
                ensure!(
                    self.bytes <= self.limit,
                    "this guest has room for {} MiB of files: copy less",
                    self.limit >> 20
                );
                self.insert(&to, Node::Copy(entry.into_path(), file.len(), file.mode() & 0o777));
            }
        }
        Ok(())
    }

    pub fn write(&self, out: &mut impl Write) -> Result<()> {
        for ((path, node), inode) in self.nodes.iter().zip(1..) {
            let name = path
                .to_str()
                .with_context(|| format!("the name {} is not UTF-8", path.display()))?;
            let entry =
                |kind, mode| Builder::new(name).ino(inode).mode(mode).set_mode_file_type(kind);
            let (header, size, mut content): (_, _, Box<dyn Read>) = match node {
                // Programs that drop their privileges can still write where they are.
                Node::Folder => (entry(ModeFileType::Directory, 0o777), 0, Box::new(&[][..])),
                Node::Data(data) => {
                    (entry(ModeFileType::Regular, 0o644), data.len() as u64, Box::new(&data[..]))
                }
                Node::Copy(host, size, mode) => {
                    (entry(ModeFileType::Regular, *mode), *size, Box::new(fs::File::open(host)?))
                }
                Node::Link(target) => {
                    let target = target.as_os_str().as_bytes();
                    (entry(ModeFileType::Symlink, 0o777), target.len() as u64, Box::new(target))
                }
                &Node::Device(major, minor) => (
                    entry(ModeFileType::Char, 0o666).rdev_major(major).rdev_minor(minor),
                    0,
                    Box::new(&[][..]),
                ),
            };
            let mut writer = header.write(&mut *out, size.try_into()?);
            let copied = std::io::copy(&mut content.by_ref().take(size), &mut writer)?;
            ensure!(copied == size, "{name} shrank while it was being copied");
            writer.finish()?;
        }
        Ok(cpio::newc::trailer(out)?.flush()?)
    }
}
