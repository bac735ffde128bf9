//! Brings the guest's changes to a file or folder on the host, without losing the host's own.
//!
//! | The guest's file | The host's file | Then |
//! |---|---|---|
//! | As it was given, or like the host's | Any | Nothing happens |
//! | New or changed | Changed, made or removed since the start | The guest's is saved beside it |
//! | New or changed | What the guest was given, or the fetched path itself | The guest's takes its place |
//! | New or changed | Any other | The guest's takes its place, and the host's is kept beside it |
//!
//! From a part of the root, what the guest was given comes back too, but it replaces nothing.
//! Nothing is removed, and no link below the fetched path is followed.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::fs::{Metadata, Permissions};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use perf_regs_kernel_build::cache::Key;
use perf_regs_kernel_build::files;

use super::{Entry, Type, join};
use crate::Report;
use crate::tree::{Content, Node, Tree};

/// What the guest was given at a path.
struct Given {
    kind: Type,
    permissions: u32,
    hash: String,
    from_root: bool,
}

/// Any change to a file changes its inode number or that inode's time.
#[derive(PartialEq)]
struct Stamp {
    inode: u64,
    changed: (i64, i64),
    size: u64,
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Self { inode: file.ino(), changed: (file.ctime(), file.ctime_nsec()), size: file.len() }
    }
}

/// One fetched path. The maps' keys are paths below it.
pub(super) struct Changes {
    /// On the host, with no link before its last part.
    top: PathBuf,
    guest_top: PathBuf,
    /// Whether it is a part of the root, which goes to another path on the host.
    is_roots: bool,
    at_start: HashMap<PathBuf, Stamp>,
    given: HashMap<PathBuf, Given>,
    /// Where the content of each of the guest's folders goes.
    folders: HashMap<PathBuf, PathBuf>,
    /// Folders get their permissions last, because those may forbid writing.
    folder_permissions: BTreeMap<PathBuf, u32>,
}

/// Where the guest will start sending `path` from: it follows a link there only to a folder.
pub(super) fn top(files: &Tree, path: &Path) -> PathBuf {
    let is_folder = files.get(path).is_some_and(|node| node.content == Content::Folder);
    if is_folder { files.resolve(path) } else { files.locate(path) }
}

fn hash(bytes: &[u8]) -> String {
    Key::default().with(bytes).finish()
}

impl Changes {
    pub fn new(host: &Path, guest_top: PathBuf, is_roots: bool) -> Self {
        // The links that the user's path passes through are followed now, before the guest adds
        // any.
        let real = |folder: &Path| {
            Some(join(&folder.canonicalize().ok()?, host.strip_prefix(folder).ok()?))
        };
        let top =
            host.ancestors().filter(|it| it.is_dir()).find_map(real).unwrap_or(host.to_owned());
        let stamp = |entry: walkdir::DirEntry| {
            Some((
                entry.path().strip_prefix(&top).ok()?.to_owned(),
                Stamp::of(&entry.metadata().ok()?),
            ))
        };
        let entries = walkdir::WalkDir::new(&top).follow_root_links(false).into_iter();
        let at_start = entries.flatten().filter_map(stamp).collect();
        let (given, folders, folder_permissions) = Default::default();
        Self { top, guest_top, is_roots, at_start, given, folders, folder_permissions }
    }

    pub fn given(&mut self, path: &Path, node: &Node, bytes: &[u8]) {
        let Ok(name) = path.strip_prefix(&self.guest_top) else { return };
        let kind = match node.content {
            Content::Folder => Type::Folder,
            Content::Link(_) => Type::Link,
            _ => Type::File,
        };
        let permissions = node.permissions & 0o777;
        self.given.insert(
            name.to_owned(),
            Given { kind, permissions, hash: hash(bytes), from_root: node.from_root },
        );
    }

    pub fn leave_out(&self, name: &Path, reason: &str, report: &mut Report) {
        report.outcome.unfetched.push(format!("{}: {reason}", join(&self.top, name).display()));
    }

    pub fn take(&mut self, entry: &Entry, report: &mut Report) {
        let given = self.given.get(&entry.name).filter(|given| given.kind == entry.kind);
        let new_permissions = given.is_none_or(|given| given.permissions != entry.permissions);
        let is_untouched =
            !new_permissions && given.is_some_and(|given| given.hash == hash(&entry.content));
        let saved = match entry.kind {
            _ if is_untouched && !self.is_roots => Ok(()),
            Type::Folder => self.take_folder(entry, report),
            _ => self.take_file(entry, new_permissions, is_untouched, report),
        };
        if let Err(error) = saved {
            self.leave_out(&entry.name, &format!("{error:#}"), report);
        }
    }

    pub fn finish(self, report: &mut Report) {
        for (folder, &permissions) in self.folder_permissions.iter().rev() {
            if let Err(error) = fs::set_permissions(folder, Permissions::from_mode(permissions)) {
                report.outcome.unfetched.push(error.to_string());
            }
        }
    }

    fn take_folder(&mut self, entry: &Entry, report: &mut Report) -> Result<()> {
        let folder = self.folder(&entry.name, report)?;
        // A folder that the host had and the guest made for itself keeps the host's permissions.
        let is_copy = self.given.get(&entry.name).is_some_and(|given| !given.from_root);
        if is_copy && !self.is_roots || !self.at_start.contains_key(&entry.name) {
            self.folder_permissions.insert(folder, entry.permissions);
        }
        Ok(())
    }

    /// Where `name` belongs on the host. The folders above it are made, and none of them is a link.
    fn place(&mut self, name: &Path, report: &mut Report) -> Result<PathBuf> {
        if let Some((parent, last)) = name.parent().zip(name.file_name()) {
            return Ok(self.folder(parent, report)?.join(last));
        }
        if let Some(parent) = self.top.parent() {
            let existing =
                parent.ancestors().find(|it| it.is_symlink() || it.exists()).unwrap_or(parent);
            let is_direct = existing.canonicalize().is_ok_and(|real| real == existing);
            ensure!(is_direct, "{} has become a link, which is not followed", existing.display());
            fs::create_dir_all(parent)?;
        }
        Ok(self.top.clone())
    }

    fn folder(&mut self, name: &Path, report: &mut Report) -> Result<PathBuf> {
        if let Some(folder) = self.folders.get(name) {
            return Ok(folder.clone());
        }
        let mut folder = self.place(name, report)?;
        if fs::symlink_metadata(&folder).is_ok_and(|old| !old.is_dir()) {
            let taken = folder;
            folder = beside(&taken, "guest", |_| false)?;
            report.notes.push(both_kept(&taken, "is a folder only in the guest", &folder));
        }
        if !folder.exists() {
            fs::create_dir(&folder)?;
        }
        self.folders.insert(name.to_owned(), folder.clone());
        Ok(folder)
    }

    fn take_file(
        &mut self,
        entry: &Entry,
        new_permissions: bool,
        is_untouched: bool,
        report: &mut Report,
    ) -> Result<()> {
        let path = self.place(&entry.name, report)?;
        let old = fs::symlink_metadata(&path).ok();
        // To run a file we may have made it executable, which is not the guest's doing.
        let hosts = old.as_ref().filter(|old| old.is_file() && !new_permissions);
        let permissions = hosts.map_or(entry.permissions, |old| old.mode() & 0o777);
        let is_same = |path: &Path| has_content(path, entry.kind, &entry.content);
        if is_same(&path) && old.as_ref().is_some_and(|old| old.mode() & 0o777 == permissions) {
            return Ok(());
        }
        if let Some(reason) = self.conflict(entry, old.as_ref(), is_untouched, report) {
            let other = beside(&path, "guest", is_same)?;
            write(&other, entry, permissions)?;
            report.notes.push(both_kept(&path, reason, &other));
        } else if old.is_none() || is_same(&path) || self.may_be_lost(&entry.name, &path) {
            write(&path, entry, permissions)?;
        } else {
            let (kind, content) = read(&path)?;
            let kept = beside(&path, "old", |other| has_content(other, kind, &content))?;
            fs::rename(&path, &kept)?;
            write(&path, entry, permissions).inspect_err(|_| drop(fs::rename(&kept, &path)))?;
            let (path, kept) = (path.display(), kept.display());
            report.notes.push(format!("the guest made a new {path}: the earlier one is {kept}"));
        }
        Ok(())
    }

    /// Whether the user named the host's file at `path`, or the guest started from its content.
    fn may_be_lost(&self, name: &Path, path: &Path) -> bool {
        let had_it = |given: &Given| read(path).is_ok_and(|old| hash(&old.1) == given.hash);
        name.as_os_str().is_empty() || self.given.get(name).is_some_and(had_it)
    }

    /// Why the host's file `old` must stay, if it must.
    fn conflict(
        &self,
        entry: &Entry,
        old: Option<&Metadata>,
        is_untouched: bool,
        report: &Report,
    ) -> Option<&'static str> {
        let given = self.given.get(&entry.name);
        let was_link = given.map_or(entry.kind, |given| given.kind) == Type::Link;
        match old {
            Some(old) if !old.is_file() && !old.is_symlink() => Some("is not a file on the host"),
            _ if old.map(Stamp::of).as_ref() != self.at_start.get(&entry.name) => {
                Some("changed both on the host and in the guest")
            }
            None => None,
            Some(old) if old.is_symlink() && !was_link => Some("is a link only on the host"),
            Some(_) if is_untouched || !self.is_roots && given.is_some_and(|it| it.from_root) => {
                Some("is the root's file in the guest")
            }
            Some(_) if report.stop.is_some() => {
                Some("may be unfinished in the guest, which was stopped")
            }
            Some(_) => None,
        }
    }
}

fn both_kept(path: &Path, reason: &str, other: &Path) -> String {
    format!("{} {reason}, so both are kept: the guest's is {}", path.display(), other.display())
}

/// The first of `NAME.ending`, `NAME.ending2` and so on that is free or `will_do`.
fn beside(path: &Path, ending: &str, will_do: impl Fn(&Path) -> bool) -> Result<PathBuf> {
    let endings = (2..u32::MAX).map(|number| format!("{ending}{number}"));
    let endings = [ending.to_owned()].into_iter().chain(endings);
    endings
        .map(|ending| path.with_added_extension(ending))
        .find(|path| fs::symlink_metadata(path).is_err() || will_do(path))
        .context("no name is free")
}

/// A file's bytes, or a link's target.
fn read(path: &Path) -> Result<(Type, Vec<u8>)> {
    if path.is_symlink() {
        return Ok((Type::Link, fs::read_link(path)?.into_os_string().into_vec()));
    }
    Ok((Type::File, fs::read(path)?))
}

fn has_content(path: &Path, kind: Type, content: &[u8]) -> bool {
    let could =
        |old: Metadata| old.is_symlink() || old.is_file() && old.len() == content.len() as u64;
    fs::symlink_metadata(path).is_ok_and(could)
        && read(path).is_ok_and(|old| old.0 == kind && old.1 == content)
}

/// Puts the whole file or link at `path` in one step.
fn write(path: &Path, entry: &Entry, permissions: u32) -> Result<()> {
    if entry.kind == Type::Link {
        let folder = path.parent().context("it has no parent folder")?;
        let target = OsStr::from_bytes(&entry.content);
        tempfile::Builder::new().make_in(folder, |link| symlink(target, link))?.persist(path)?;
    } else {
        let file = files::stage(path, &entry.content)?;
        file.as_file().set_permissions(Permissions::from_mode(permissions))?;
        file.persist(path)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests;
