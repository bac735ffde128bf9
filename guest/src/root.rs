//! A user's root file system, from a folder or a tarball. It is only ever read.

use std::collections::HashMap;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use anyhow::{Result, ensure};
use fs_err as fs;
use perf_regs_kernel_build::Cache;
use perf_regs_tarball::{Kind, Member, Tarball};

use crate::tree::{self, Content, Node, Tree};

/// Puts the root at `path`, which is canonical, into an empty `tree`.
pub(crate) fn read(path: &Path, tree: &mut Tree) -> Result<()> {
    if path.is_dir() { read_folder(path, tree) } else { read_tarball(path, tree) }
}

fn check_name(path: &Path) -> Result<()> {
    ensure!(path.to_str().is_some(), "the name {} is not UTF-8: rename it", path.display());
    Ok(())
}

fn read_folder(top: &Path, tree: &mut Tree) -> Result<()> {
    // Whoever made the root without privileges owns what would be root's on the device.
    let maker = fs::metadata(top)?;
    let as_root = |id, makers| if id == makers { 0 } else { id };
    let in_guest = |host: &Path| Path::new("/").join(host.strip_prefix(top).unwrap_or(host));
    let leave_out = |error: &dyn std::fmt::Display| {
        eprintln!("perf-regs: left out of the root: {}", error.to_string().escape_debug())
    };

    let mut first_names = HashMap::new();
    let entries = walkdir::WalkDir::new(top).into_iter();
    for entry in entries.filter_entry(|entry| !Tree::is_mounted_over(&in_guest(entry.path()))) {
        let Ok(entry) = entry.inspect_err(|error| leave_out(error)) else { continue };
        let (host, file) = (entry.path(), entry.metadata()?);
        check_name(host.strip_prefix(top)?)?;
        let content = match file.file_type() {
            kind if kind.is_dir() => Content::Folder,
            kind if kind.is_symlink() => Content::Link(fs::read_link(host)?),
            kind if kind.is_fifo() => Content::Pipe,
            kind if kind.is_file() => {
                let Ok(_) = fs::File::open(host).inspect_err(|error| leave_out(error)) else {
                    continue;
                };
                let first = first_names.entry((file.dev(), file.ino())).or_insert(host.to_owned());
                Content::File(first.clone(), file.len())
            }
            _ => continue,
        };
        let owner = (as_root(file.uid(), maker.uid()), as_root(file.gid(), maker.gid()));
        let permissions = file.mode() & 0o7777;
        tree.put(
            in_guest(host),
            Node { permissions, owner, from_root: true, ..Node::like(content, &file) },
        );
        tree.check_growth()?;
    }
    Ok(())
}

fn read_tarball(path: &Path, tree: &mut Tree) -> Result<()> {
    // Unpacking ends as soon as no amount of memory would do.
    let (memory, mut bytes) = (tree.memory, 0u64);
    let tarball = Tarball::open_checked(&Cache::open()?, path, |path, size| {
        let size = if Tree::is_mounted_over(path) { 0 } else { size };
        bytes = bytes.saturating_add(tree::room_for(size));
        memory.check_growth(bytes)
    })?;

    let (folder, mut first_names) = (tarball.folder(), HashMap::new());
    for Member { path, kind, permissions, owner, time } in tarball.members()? {
        if Tree::is_mounted_over(&path) {
            continue;
        }
        check_name(&path)?;
        let content = match kind {
            Kind::Folder => Content::Folder,
            Kind::Link(target) => Content::Link(target),
            Kind::Pipe => Content::Pipe,
            Kind::File { inode, size } => {
                let host = folder.join(path.strip_prefix("/")?);
                Content::File(first_names.entry(inode).or_insert(host).clone(), size)
            }
        };
        tree.put(path, Node { content, permissions, owner, time, from_root: true });
    }
    tree.check_growth()
}
