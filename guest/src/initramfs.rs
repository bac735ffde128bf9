//! Writes a guest's files as a `newc` cpio archive, which the kernel unpacks as it boots.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};
use cpio::newc::{Builder, ModeFileType};
use perf_regs_init::JOB;

use crate::tree::{Content, Node, Tree};

/// Writes `tree`, and shows `written` each node with the very bytes that the guest gets.
pub(crate) fn write(
    tree: &Tree,
    out: &mut impl Write,
    mut written: impl FnMut(&Path, &Node, &[u8]),
) -> Result<()> {
    // The job comes last, so a guest that has it has everything.
    let (job, others): (Vec<_>, Vec<_>) = tree.nodes.iter().partition(|(path, _)| *path == JOB);
    let mut first_inodes = HashMap::new();
    for ((path, node), own_inode) in others.into_iter().chain(job).zip(1..) {
        let name = path.to_str();
        let name = name.with_context(|| format!("the name {} is not UTF-8", path.display()))?;
        let (uid, gid) = node.owner;
        let mut header =
            Builder::new(name).mode(node.permissions).uid(uid).gid(gid).mtime(node.time);
        let mut inode = own_inode;
        let (kind, bytes): (_, Cow<[u8]>) = match &node.content {
            Content::Folder => (ModeFileType::Directory, Cow::default()),
            Content::Pipe => (ModeFileType::Fifo, Cow::default()),
            Content::Data(data) => (ModeFileType::Regular, data.into()),
            Content::Link(target) => (ModeFileType::Symlink, target.as_os_str().as_bytes().into()),
            &Content::Device(major, minor) => {
                header = header.rdev_major(major).rdev_minor(minor);
                (ModeFileType::Char, Cow::default())
            }
            Content::File(host, _) => {
                if node.from_root {
                    // With any count above 1, the kernel links the entries that share an inode.
                    header = header.nlink(2);
                    inode = *first_inodes.entry(host).or_insert(own_inode);
                }
                (ModeFileType::Regular, fs_err::read(host)?.into())
            }
        };
        written(path, node, &bytes);
        let bytes = if inode == own_inode { &bytes[..] } else { &[] };
        let mut entry =
            header.ino(inode).set_mode_file_type(kind).write(&mut *out, bytes.len().try_into()?);
        entry.write_all(bytes)?;
        entry.finish()?;
    }
    Ok(cpio::newc::trailer(out)?.flush()?)
}
