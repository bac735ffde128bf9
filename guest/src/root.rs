//! A user's root file system, from a folder or a tarball. It is only ever read.

use std::collections::HashMap;
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use fs_err as fs;
use perf_regs_kernel_build::cache::Key;
use perf_regs_kernel_build::process::tethered;
use perf_regs_kernel_build::{Cache, Target, tools};
use tar::EntryType;

use crate::memory::Memory;
use crate::tree::{Content, Node, Tree};

/// A cache entry has a tarball's regular files, and a list of everything in it with its owner.
/// Links are only in the list, so no file can be written outside the entry.
const FILES: &str = "files";
const LIST: &str = "list.json";
/// Change it when the list's format or meaning does.
const LAYOUT: &str = "1";

/// How a compressed file starts, the program that reads it, and that program's package.
const COMPRESSIONS: [(&[u8], &str, &str); 4] = [
    (b"\x1f\x8b", "gzip", "gzip"),
    (b"\xfd7zXZ", "xz", "xz-utils"),
    (b"\x28\xb5\x2f\xfd", "zstd", "zstd"),
    (b"BZh", "bzip2", "bzip2"),
];

/// Puts the root at `path`, which is canonical, into an empty `tree`.
pub(crate) fn read(path: &Path, tree: &mut Tree) -> Result<()> {
    if path.is_dir() {
        return read_folder(path, tree);
    }
    let entry = unpacked(path, tree.memory)?;
    let list: Vec<(PathBuf, Node)> = serde_json::from_slice(&fs::read(entry.join(LIST))?)?;
    for (path, mut node) in list {
        if let Content::File(file, _) = &mut node.content {
            *file = entry.join(&file);
        }
        tree.put(path, node);
    }
    tree.check_growth()
}

/// A folder with the binaries of the root at `path`.
pub(crate) fn folder(path: &Path) -> Result<PathBuf> {
    if path.is_dir() {
        return Ok(path.to_owned());
    }
    let memories = Target::ALL.iter().filter_map(|target| Memory::new(target, None).ok());
    let largest = memories.max_by_key(Memory::most_room).context("there are no targets")?;
    Ok(unpacked(path, largest)?.join(FILES))
}

fn read_folder(top: &Path, tree: &mut Tree) -> Result<()> {
    // Whoever made the root without privileges owns what would be root's on the device.
    let maker = fs::metadata(top)?;
    let as_root = |id, makers| if id == makers { 0 } else { id };
    let in_guest = |host: &Path| Path::new("/").join(host.strip_prefix(top).unwrap_or(host));
    let leave_out =
        |error: &dyn std::fmt::Display| eprintln!("perf-regs: left out of the root: {error}");

    let mut first_names = HashMap::new();
    let entries = walkdir::WalkDir::new(top).into_iter();
    for entry in entries.filter_entry(|entry| !Tree::is_mounted_over(&in_guest(entry.path()))) {
        let Ok(entry) = entry.inspect_err(|error| leave_out(error)) else { continue };
        let (host, file) = (entry.path(), entry.metadata()?);
        ensure!(
            in_guest(host).to_str().is_some(),
            "the name {} is not UTF-8: rename it",
            host.display()
        );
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

/// The cache's entry for `tarball`. Unpacking ends once no guest like `memory`'s could hold it.
fn unpacked(tarball: &Path, memory: Memory) -> Result<PathBuf> {
    ensure!(tarball.exists(), "it is not there");
    ensure!(tarball.is_file(), "it is neither a folder nor a file");
    let key = Key::default().with(LAYOUT).with_file(tarball)?.finish();
    Cache::open()?.entry(&format!("root-{key}"), |entry| {
        eprintln!("Unpacking {}", tarball.display());
        let mut start = Vec::new();
        fs::File::open(tarball)?.take(8).read_to_end(&mut start)?;
        let file = std::fs::File::open(tarball)?;
        let Some(&(_, program, package)) = COMPRESSIONS.iter().find(|it| start.starts_with(it.0))
        else {
            return unpack(io::BufReader::new(file), entry, memory);
        };
        ensure!(
            tools::on_path(program).is_some(),
            "it needs {program}: sudo apt-get install {package}"
        );
        let mut command = tethered(program, "KILL");
        let mut child =
            command.arg("-dc").stdin(file).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let done = unpack(child.stdout.take().context("it has no pipe")?, entry, memory);
        let status = child.wait()?;
        done?;
        ensure!(status.success(), "{program} finds it damaged: make or copy it again");
        Ok(())
    })
}

fn unpack(tarball: impl Read, entry: &Path, memory: Memory) -> Result<()> {
    const DAMAGED: &str = "it is damaged, or is no tarball: give a folder, or a .tar that is plain or \
                           compressed with gzip, xz, zstd or bzip2";
    let mut tree = Tree::new(memory);
    let mut archive = tar::Archive::new(tarball);
    for member in archive.entries()? {
        // The library's own message would quote the bytes that it could not read.
        unpack_member(member.ok().context(DAMAGED)?, entry, &mut tree)?;
    }
    // An archive ends with two empty blocks, and the reader has taken one.
    let rest = io::copy(&mut archive.into_inner().take(memory.most_room()), &mut io::sink())?;
    ensure!(rest > 0 && !tree.nodes.is_empty(), DAMAGED);
    Ok(fs::write(entry.join(LIST), serde_json::to_vec(&Vec::from_iter(&tree.nodes))?)?)
}

fn unpack_member(mut member: tar::Entry<impl Read>, entry: &Path, tree: &mut Tree) -> Result<()> {
    let path = tree.locate(&member.path()?);
    if Tree::is_mounted_over(&path) {
        return Ok(());
    }
    ensure!(path.to_str().is_some(), "the name {} is not UTF-8: rename it", path.display());
    let file = Path::new(FILES).join(path.strip_prefix("/")?);
    let target = member.link_name()?.unwrap_or_default().into_owned();
    let header = member.header();
    let kind = header.entry_type();
    let content = match kind {
        EntryType::Directory
            if tree.nodes.get(&path).is_some_and(|old| old.content != Content::Folder) =>
        {
            return Ok(());
        }
        EntryType::Directory => Content::Folder,
        EntryType::Symlink => Content::Link(target),
        EntryType::Fifo => Content::Pipe,
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            Content::File(file.clone(), member.size())
        }
        EntryType::Link => match tree.nodes.get(&tree.locate(&target)) {
            Some(first) => first.content.clone(),
            None => {
                bail!("{} is a hard link to {}, which it lacks", path.display(), target.display())
            }
        },
        _ => return Ok(()),
    };
    let node = Node {
        content: content.clone(),
        permissions: header.mode()? & 0o7777,
        owner: (header.uid()?.try_into()?, header.gid()?.try_into()?),
        time: header.mtime()?.try_into().unwrap_or(0),
        from_root: true,
    };
    tree.put(path, node);
    tree.check_growth()?;

    let Content::File(first, _) = content else { return Ok(()) };
    let (first, file) = (entry.join(first), entry.join(file));
    fs::create_dir_all(file.parent().unwrap_or(entry))?;
    if kind != EntryType::Link {
        io::copy(&mut member, &mut fs::File::create(file)?)?;
    } else if !file.exists() {
        fs::hard_link(first, file)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Members as (name, type, link's target or file's content).
    fn tarball(members: &[(&str, EntryType, &str)]) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for &(name, kind, text) in members {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            let content = if kind.is_file() { text } else { "" };
            if !kind.is_file() {
                header.set_link_name_literal(text).unwrap();
            }
            header.set_entry_type(kind);
            header.set_size(content.len() as u64);
            header.set_mode(0o4750);
            header.set_uid(33);
            header.set_gid(34);
            header.set_cksum();
            builder.append(&header, content.as_bytes()).unwrap();
        }
        builder.into_inner().unwrap()
    }

    fn unpack_in(folder: &Path, tarball: &[u8]) -> Result<HashMap<PathBuf, Node>> {
        let entry = folder.join("entry");
        fs::create_dir_all(&entry)?;
        unpack(tarball, &entry, Memory::new(&Target::ALL[0], None)?)?;
        Ok(HashMap::from_iter(serde_json::from_slice::<Vec<_>>(&fs::read(entry.join(LIST))?)?))
    }

    #[test]
    fn a_tarball_keeps_owners_and_links_and_stays_in_its_entry() {
        let folder = tempfile::tempdir().unwrap();
        let outside = folder.path().to_str().unwrap();
        let members = [
            ("./bin", EntryType::Symlink, "usr/bin"),
            ("./bin/a", EntryType::Regular, "text"),
            ("./bin/b", EntryType::Link, "./bin/a"),
            ("out", EntryType::Symlink, outside),
            ("out/one", EntryType::Regular, "1"),
            ("../../two", EntryType::Regular, "2"),
        ];
        let nodes = unpack_in(folder.path(), &tarball(&members)).unwrap();

        let [a, b] = ["/usr/bin/a", "/usr/bin/b"].map(|path| &nodes[Path::new(path)]);
        assert!(a.content == b.content && (a.owner, a.permissions) == ((33, 34), 0o4750));
        assert_eq!(fs::read(folder.path().join("entry/files/usr/bin/b")).unwrap(), b"text");
        assert!(nodes.contains_key(Path::new("/two")));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_tarball_that_is_cut_anywhere_is_refused() {
        let whole =
            tarball(&[("a", EntryType::Regular, "text"), ("b", EntryType::Regular, "more")]);
        let folder = tempfile::tempdir().unwrap();
        unpack_in(folder.path(), &whole).unwrap();
        for end in [0, 100, 512, 514, 1024, 1536, 2048] {
            let error = unpack_in(folder.path(), &whole[..end]).err().expect("it is cut");
            assert!(error.to_string().contains("damaged"), "{end}: {error}");
        }
    }
}
