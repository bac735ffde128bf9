//! The files that a guest starts with.

use std::collections::{BTreeMap, HashSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use fs_err as fs;

use crate::memory::Memory;

/// The guest mounts its own file systems over these.
const MOUNTS: [&str; 3] = ["/proc", "/sys", "/dev"];
const PAGE: u64 = 4096;

/// The memory that a file of this size takes. An empty one takes an inode, of which tmpfs allows as
/// many as pages.
pub(crate) fn room_for(size: u64) -> u64 {
    size.div_ceil(PAGE).max(1).saturating_mul(PAGE)
}

#[derive(Clone, PartialEq)]
pub(crate) enum Content {
    Folder,
    /// A file on the host, and its size. The root's hard links all name the same one.
    File(PathBuf, u64),
    Data(Vec<u8>),
    Link(PathBuf),
    Device(u32, u32),
    Pipe,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub content: Content,
    pub permissions: u32,
    /// The user and the group.
    pub owner: (u32, u32),
    /// When it was last changed, in seconds since 1970.
    pub time: u32,
    /// Whether it is part of the user's root file system.
    pub from_root: bool,
}

impl Node {
    fn new(content: Content, permissions: u32) -> Self {
        Self { content, permissions, owner: (0, 0), time: 0, from_root: false }
    }

    /// Programs that drop their privileges can still write in the folders that we make.
    fn folder() -> Self {
        Self::new(Content::Folder, 0o777)
    }

    /// With the permissions and the time of a file on the host.
    pub fn like(content: Content, file: &Metadata) -> Self {
        Self {
            time: file.mtime().try_into().unwrap_or(0),
            ..Self::new(content, file.mode() & 0o777)
        }
    }
}

/// Files by their path in the guest, which is absolute and passes through no link.
#[derive(Clone)]
pub(crate) struct Tree {
    /// The order of paths puts a folder before its content.
    pub nodes: BTreeMap<PathBuf, Node>,
    pub memory: Memory,
    bytes: u64,
    root_files: HashSet<PathBuf>,
}

impl Tree {
    pub fn new(memory: Memory) -> Self {
        Self { nodes: BTreeMap::new(), memory, bytes: 0, root_files: HashSet::new() }
    }

    /// Adds what every guest needs.
    pub fn furnish(&mut self) {
        for folder in MOUNTS.iter().chain(&["/tmp"]) {
            self.folder(Path::new(folder));
        }
        self.add(Path::new("/dev/console"), Node::new(Content::Device(5, 1), 0o666));
        self.add(Path::new("/dev/null"), Node::new(Content::Device(1, 3), 0o666));
    }

    pub fn is_mounted_over(path: &Path) -> bool {
        MOUNTS.iter().any(|mount| path.starts_with(mount))
    }

    /// Where `path` leads in the guest. What is missing is taken to be folders.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        perf_regs_tarball::resolve(path, &|path| self.link_at(path))
    }

    /// The same, but a link at the end is not followed.
    pub fn locate(&self, path: &Path) -> PathBuf {
        perf_regs_tarball::locate(path, &|path| self.link_at(path))
    }

    fn link_at(&self, path: &Path) -> Option<&Path> {
        match &self.nodes.get(path)?.content {
            Content::Link(target) => Some(target),
            _ => None,
        }
    }

    /// What `path` leads to.
    pub fn get(&self, path: &Path) -> Option<&Node> {
        self.nodes.get(&self.resolve(path))
    }

    /// Where the host has the file that `path` leads to.
    pub fn on_host(&self, path: &Path) -> Option<&Path> {
        match &self.get(path)?.content {
            Content::File(host, _) => Some(host),
            _ => None,
        }
    }

    /// Puts `node` at a path that passes through no link, in place of anything there.
    pub fn put(&mut self, path: PathBuf, node: Node) {
        let size = match &node.content {
            Content::File(host, _) if node.from_root && !self.root_files.insert(host.clone()) => 0,
            Content::File(_, size) => *size,
            _ => 0,
        };
        self.bytes = self.bytes.saturating_add(room_for(size));
        for folder in path.ancestors().skip(1) {
            if self.nodes.contains_key(folder) {
                break;
            }
            self.nodes.insert(folder.to_owned(), Node::folder());
        }
        self.nodes.insert(path, node);
    }

    /// Puts `node` at `path`, unless something is there. Only the root's files give way.
    fn add(&mut self, path: &Path, node: Node) {
        let path = self.locate(path);
        let gives_way = |old: &Node| {
            old.from_root && old.content != Content::Folder && node.content != Content::Folder
        };
        if self.nodes.get(&path).is_none_or(gives_way) {
            self.put(path, node);
        }
    }

    pub fn folder(&mut self, path: &Path) {
        self.add(&self.resolve(path), Node::folder());
    }

    pub fn data(&mut self, path: &Path, data: Vec<u8>) {
        self.add(path, Node::new(Content::Data(data), 0o644));
    }

    pub fn link(&mut self, path: &Path, target: &Path) {
        self.add(path, Node::new(Content::Link(target.to_owned()), 0o777));
    }

    pub fn make_executable(&mut self, path: &Path) {
        if let Some(node) = self.nodes.get_mut(&self.resolve(path)) {
            node.permissions |= 0o555;
        }
    }

    /// Puts the host's file or folder `host` at `path`.
    pub fn copy(&mut self, host: &Path, path: &Path) -> Result<()> {
        ensure!(
            !Self::is_mounted_over(&self.locate(path)),
            "the guest mounts its own /proc, /sys and /dev: move it elsewhere first"
        );
        self.copy_within(host, path, &[])
    }

    /// `outer` are the folders being copied whose links have led here.
    fn copy_within(&mut self, host: &Path, path: &Path, outer: &[PathBuf]) -> Result<()> {
        let top = fs::canonicalize(host)?;
        let open = [outer, std::slice::from_ref(&top)].concat();
        for entry in walkdir::WalkDir::new(&top) {
            let entry = entry?;
            let to: PathBuf = path.join(entry.path().strip_prefix(&top)?).components().collect();
            let file = entry.metadata()?;
            ensure!(to.to_str().is_some(), "the name {} is not UTF-8: rename it", to.display());
            if file.is_dir() {
                self.folder(&to);
            } else if file.is_symlink() {
                // A link out of the folder would lead nowhere in the guest, so it becomes a copy.
                let target = fs::read_link(entry.path())?;
                match fs::canonicalize(entry.path()) {
                    Ok(end) if target.is_relative() && end.starts_with(&top) => {
                        self.link(&to, &target)
                    }
                    Ok(end) if !open.iter().any(|folder| folder.starts_with(&end)) => {
                        self.copy_within(&end, &to, &open)?
                    }
                    _ => self.link(&to, &target),
                }
            } else {
                ensure!(file.is_file(), "{} is not a regular file", entry.path().display());
                fs::File::open(entry.path())?;
                self.add(&to, Node::like(Content::File(entry.into_path(), file.len()), &file));
                let folder = to.parent().and_then(|folder| self.get(folder));
                ensure!(
                    self.on_host(&to).is_some()
                        && folder.is_some_and(|it| it.content == Content::Folder),
                    "the root has a file where {} needs a folder, or the reverse: rename it",
                    to.display()
                );
            }
            self.check_growth()?;
        }
        Ok(())
    }

    /// Fails as soon as no amount of memory would do.
    pub fn check_growth(&self) -> Result<()> {
        self.memory.check_growth(self.bytes)
    }

    pub fn check_room(&self) -> Result<()> {
        self.memory.check_room(self.bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use perf_regs_kernel_build::Target;

    use super::*;

    fn tree() -> Tree {
        Tree::new(Memory::new(&Target::ALL[0], None).unwrap())
    }

    #[test]
    fn links_lead_where_they_would_in_the_guest() {
        let mut tree = tree();
        for (link, target) in [
            ("/bin", "usr/bin"),
            ("/bin/sh", "/../lib/../bin/dash"),
            ("/lib", "/usr/lib"),
            ("/a", "a"),
        ] {
            tree.link(Path::new(link), Path::new(target));
        }
        assert_eq!(tree.locate(Path::new("/bin/sh")), Path::new("/usr/bin/sh"));
        assert_eq!(tree.resolve(Path::new("/bin/sh")), Path::new("/usr/bin/dash"));
        assert_eq!(tree.on_host(Path::new("/a")), None);
    }

    #[test]
    fn a_copy_keeps_the_links_that_work_without_the_host() {
        let folder = tempfile::tempdir().unwrap();
        let inner = folder.path().join("inner");
        fs::create_dir(&inner).unwrap();
        fs::write(inner.join("file"), "").unwrap();
        fs::write(folder.path().join("outside"), "").unwrap();
        let links = [("in", "file"), ("dangling", "absent"), ("up", ".."), ("out", "../outside")];
        links.iter().for_each(|(link, target)| symlink(target, inner.join(link)).unwrap());

        let mut tree = tree();
        tree.copy(&inner, Path::new("/to")).unwrap();

        for (link, target) in links {
            let is_kept =
                tree.nodes[&Path::new("/to").join(link)].content == Content::Link(target.into());
            assert_eq!(is_kept, link != "out", "{link}");
        }
        assert!(tree.on_host(Path::new("/to/out")).unwrap().ends_with("outside"));
    }
}
