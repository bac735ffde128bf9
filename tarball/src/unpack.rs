//! Writes a tar stream's members into a folder.
//!
//! Symbolic links are made last, so nothing is written through one.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io::{self, ErrorKind, Read};
use std::iter::repeat_n;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use fs_err as fs;
use tar::EntryType;

use crate::format::DAMAGED;
use crate::links;
use crate::member::{Kind, Member};
use crate::sparse::Sparse;

/// As much as we read after the archive's end, to come to the compressor's checksum.
const PADDING: u64 = 64 << 20;

struct Root<'a> {
    folder: &'a Path,
    members: BTreeMap<PathBuf, Member>,
}

pub(crate) fn unpack(
    stream: impl Read,
    folder: &Path,
    mut admit: impl FnMut(&Path, u64) -> Result<()>,
) -> Result<Vec<Member>> {
    fs::create_dir(folder)?;
    let mut root = Root { folder, members: BTreeMap::new() };
    let mut archive = tar::Archive::new(stream);
    for (inode, entry) in archive.entries()?.enumerate() {
        root.add(entry.map_err(explain)?, inode, &mut admit)?;
    }
    // An archive ends with two empty blocks, and the reader has taken one.
    let rest = io::copy(&mut archive.into_inner().take(PADDING), &mut io::sink());
    ensure!(rest.map_err(explain)? > 0 && !root.members.is_empty(), DAMAGED);
    root.make_links()?;
    Ok(root.members.into_values().collect())
}

/// The library's own message would quote the bytes that it could not read.
fn explain(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
            anyhow!("the cache has no room for it: free some, or set PERF_REGS_CACHE")
        }
        _ => anyhow!(DAMAGED),
    }
}

impl Root<'_> {
    fn link_at(&self, path: &Path) -> Option<&Path> {
        match &self.members.get(path)?.kind {
            Kind::Link(target) => Some(target),
            _ => None,
        }
    }

    fn locate(&self, path: &Path) -> PathBuf {
        links::locate(path, &|path| self.link_at(path))
    }

    fn on_disk(&self, path: &Path) -> PathBuf {
        self.folder.iter().chain(path.iter().skip(1)).collect()
    }

    fn add(
        &mut self,
        mut entry: tar::Entry<impl Read>,
        inode: usize,
        admit: &mut impl FnMut(&Path, u64) -> Result<()>,
    ) -> Result<()> {
        let entry_type = entry.header().entry_type();
        if entry_type.is_pax_global_extensions() {
            return Ok(());
        }
        let sparse = Sparse::of(&mut entry).map_err(explain)?;
        let name = sparse.as_ref().and_then(|it| it.name.clone());
        let name = name.unwrap_or(entry.path()?.into_owned());
        if name.components().any(|part| part == Component::ParentDir) {
            eprintln!("perf-regs: left out {name:?}, which has .. in its name, as tar does");
            return Ok(());
        }
        let path = self.locate(&name);
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        if entry_type.is_hard_link() {
            admit(&path, 0)?;
            return self.add_hard_link(path, &self.locate(&target));
        }

        let size = sparse.as_ref().map_or(entry.size(), |sparse| sparse.size);
        let kind = match entry_type {
            EntryType::Char | EntryType::Block => return self.make_room(&path, false),
            EntryType::Symlink => Kind::Link(target),
            EntryType::Fifo => Kind::Pipe,
            EntryType::Directory => Kind::Folder,
            // Old archives and incremental ones mark their folders only so.
            _ if name.as_os_str().as_bytes().ends_with(b"/") => Kind::Folder,
            _ => Kind::File { inode, size },
        };
        admit(&path, size)?;
        self.make_room(&path, kind == Kind::Folder)?;
        let on_disk = self.on_disk(&path);
        match (&kind, sparse) {
            (Kind::Folder, _) => fs::create_dir_all(on_disk)?,
            (Kind::File { .. }, Some(sparse)) => {
                let file = fs::File::create(on_disk)?.into_file();
                sparse.write(&mut entry, file).map_err(explain)?;
            }
            (Kind::File { .. }, None) => {
                entry.unpack(&on_disk).map_err(explain)?;
                fs::set_permissions(on_disk, Permissions::from_mode(0o644))?;
            }
            (Kind::Link(_) | Kind::Pipe, _) => {}
        }

        // A field that is left blank counts as 0.
        let header = entry.header();
        let small = |field: io::Result<u64>| field.unwrap_or(0).try_into().unwrap_or(0);
        let member = Member {
            path: path.clone(),
            kind,
            permissions: header.mode().unwrap_or(0) & 0o7777,
            owner: (small(header.uid()), small(header.gid())),
            time: small(header.mtime()),
        };
        self.members.insert(path, member);
        Ok(())
    }

    fn add_hard_link(&mut self, path: PathBuf, first: &Path) -> Result<()> {
        let member = self.members.get(first).filter(|it| it.kind != Kind::Folder).cloned();
        let member = member.with_context(|| {
            format!("{path:?} is a hard link to {first:?}, which it lacks: make it again")
        })?;
        // tar stores a file that it is given twice as a link to itself.
        if path != first {
            self.make_room(&path, false)?;
            if matches!(member.kind, Kind::File { .. }) {
                fs::hard_link(self.on_disk(first), self.on_disk(&path))?;
            }
            self.members.insert(path.clone(), Member { path, ..member });
        }
        Ok(())
    }

    /// Makes the folders above `path`, and removes what an earlier member put there. That one's
    /// hard links keep its content.
    fn make_room(&mut self, path: &Path, is_folder: bool) -> Result<()> {
        let clash = |path| format!("it has {path:?} both as a file and as a folder: make it again");
        for above in path.ancestors().skip(1) {
            ensure!(self.members.get(above).is_none_or(|it| it.kind == Kind::Folder), clash(above));
        }
        let on_disk = self.on_disk(path);
        if on_disk.is_file() {
            fs::remove_file(&on_disk)?;
        } else if on_disk.is_dir() && !is_folder {
            let mut later = self.members.range(path.to_owned()..).map(|(path, _)| path);
            let has_content = later.find(|it| *it != path).is_some_and(|it| it.starts_with(path));
            ensure!(!has_content && path.parent().is_some(), clash(path));
            fs::remove_dir_all(&on_disk)?;
        }
        self.members.remove(path);
        Ok(path.parent().map_or(Ok(()), |above| fs::create_dir_all(self.on_disk(above)))?)
    }

    /// Each link becomes a relative one, straight to where it ends.
    fn make_links(&self) -> Result<()> {
        for path in self.members.keys().filter(|path| self.link_at(path).is_some()) {
            let end = links::resolve(path, &|path| self.link_at(path));
            let up = repeat_n("..".as_ref(), path.iter().count() - 2);
            let relative = Path::new(".").iter().chain(up).chain(end.iter().skip(1));
            fs::os::unix::fs::symlink(relative.collect::<PathBuf>(), self.on_disk(path))?;
        }
        Ok(())
    }
}
