//! Puts the backends into a user's own kernel tree, or takes them out: all of it or nothing.
//!
//! A run that is killed cannot undo anything, so changes are made in an order from any point of
//! which the next run can go either way. The manifest first gains the lines of the files to come,
//! and gets its final form last.

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err as fs;
use walkdir::WalkDir;

use crate::host::cache::Cache;
use crate::host::need;
use crate::patch::installed::{self, Installed};
use crate::patch::overlay::{Changes, Overlay};
use crate::source::Version;

/// What happens to one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// It is new.
    Add,
    /// Its content changes.
    Modify,
    /// It goes.
    Remove,
}

/// Changes to a tree that are known to apply, and have not been made yet.
pub struct Plan {
    root: PathBuf,
    changes: Changes,
    left_out: Vec<String>,
}

impl Plan {
    /// Plans to give `root` this release's backends, in place of an earlier release's.
    pub fn install(cache: &Cache, root: &Path) -> Result<Self> {
        let plan = || -> Result<Self> {
            Version::of_tree(root)?.warn_if_untested();
            need::require(&Overlay::needs())?;
            let left_out = Overlay::left_out(root)?;
            Ok(Self { left_out, ..Self::new(root, &Overlay::for_tree(cache, root)?)? })
        };
        plan().with_context(|| format!("cannot patch {}, so it is unchanged", root.display()))
    }

    /// Plans to take out whatever [`Plan::install`] put in.
    pub fn revert(cache: &Cache, root: &Path) -> Result<Self> {
        let plan = || -> Result<Self> {
            fs::metadata(root.join("Kbuild")).context("it is not Linux source")?;
            let mut plan = Self::new(root, &Overlay::default())?;
            // Without a manifest, the crate that we import is known only by its content.
            if !root.join(installed::manifest()).exists()
                && root.join(Overlay::HOME).join("vendor").exists()
            {
                for (path, content) in Overlay::imported(cache)?.files.0 {
                    if fs::read(root.join(&path)).is_ok_and(|it| it == *content) {
                        plan.changes.insert(path, None);
                    }
                }
            }
            Ok(plan)
        };
        plan().with_context(|| format!("cannot revert {}, so it is unchanged", root.display()))
    }

    /// Plans to give `root` any overlay.
    pub fn new(root: &Path, overlay: &Overlay) -> Result<Self> {
        let old = Installed::read(root)?;
        let drafts = old.files.iter().chain(old.unpatched.keys()).map(|path| draft_of(path));
        let left_behind: Vec<_> = drafts.filter(|draft| root.join(draft).exists()).collect();
        let mut changes = overlay.changes_from(root, old)?;
        changes.extend(left_behind.into_iter().map(|draft| (draft, None)));
        Ok(Self { root: root.to_owned(), changes, left_out: Vec::new() })
    }

    /// Each file that would change.
    pub fn actions(&self) -> impl Iterator<Item = (Action, &Path)> {
        self.changes.iter().map(|(path, new)| match new {
            None => (Action::Remove, path.as_path()),
            Some(_) if self.root.join(path).exists() => (Action::Modify, path.as_path()),
            Some(_) => (Action::Add, path.as_path()),
        })
    }

    /// A sentence for each optional part that this kernel cannot have.
    pub fn left_out(&self) -> &[String] {
        &self.left_out
    }

    /// Makes the changes. If one fails, those before it are undone.
    pub fn apply(mut self) -> Result<()> {
        for (draft, _) in self.changes.extract_if(.., |path, _| is_draft(path)) {
            fs::remove_file(self.root.join(draft))?;
        }
        let before =
            self.changes.keys().map(|path| (path.clone(), fs::read(self.root.join(path)).ok()));
        let mut before: Changes = before.collect();
        let result = self.announce().and_then(|()| self.commit(&self.changes));
        if result.is_err() {
            before.retain(|path, old| fs::read(self.root.join(path)).ok() != *old);
            self.commit(&before).context("a change failed, and so did undoing it")?;
        }
        // Only empty folders go: `remove_dir` refuses the others.
        let ours = WalkDir::new(self.root.join(Overlay::HOME)).contents_first(true);
        for folder in ours.into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
            fs::remove_dir(folder.path()).ok();
        }
        result.with_context(|| format!("cannot change {}, so it is as it was", self.root.display()))
    }

    /// Adds the new manifest's lines to the old one.
    fn announce(&self) -> Result<()> {
        let Some(Some(new)) = self.changes.get(&installed::manifest()) else { return Ok(()) };
        let old = fs::read(self.root.join(installed::manifest())).unwrap_or_default();
        let [old, new] = [&old, new].map(|text| String::from_utf8_lossy(text));
        let lines: BTreeSet<_> = old.lines().chain(new.lines()).collect();
        let both: String = lines.into_iter().flat_map(|line| [line, "\n"]).collect();
        self.commit(&[(installed::manifest(), Some(both.into_bytes()))].into())
    }

    /// Writes everything first, so that a full disk or a read-only folder stops it before any
    /// rename.
    fn commit(&self, changes: &Changes) -> Result<()> {
        let mut order: Vec<_> = changes.iter().collect();
        // The record of the old patches must outlast their changes to the kernel's files.
        order.sort_by_key(|(path, _)| {
            (path.starts_with(Overlay::HOME), **path == installed::manifest())
        });
        let mut staged = Vec::new();
        for (path, new) in order {
            let path = self.root.join(path);
            let draft = new.as_ref().map(|content| write_draft(&path, content)).transpose()?;
            staged.push((path, draft));
        }
        for (path, draft) in staged {
            match draft {
                Some(draft) => draft.persist(path)?,
                None => fs::remove_file(path)?,
            }
        }
        Ok(())
    }
}

/// A draft has a fixed name, so that the run after a kill can find it.
const DRAFT: &str = "perf-regs-draft";

fn draft_of(path: &Path) -> PathBuf {
    path.with_added_extension(DRAFT)
}

fn is_draft(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == DRAFT)
}

/// Writes `content` beside `path`, with the owner and mode that `path` has, ready to be renamed.
fn write_draft(path: &Path, content: &[u8]) -> Result<tempfile::TempPath> {
    let folder = path.parent().context("a file has no folder")?;
    make_folder(folder)?;
    let mut file = fs::File::create_new(draft_of(path))?;
    let draft = tempfile::TempPath::try_from_path(file.path())?;
    file.write_all(content)?;
    match fs::metadata(path) {
        Ok(old) => {
            chown(&draft, Some(old.uid()), Some(old.gid())).with_context(|| {
                format!("cannot keep the owner of {}: run this as that user", path.display())
            })?;
            file.set_permissions(old.permissions())?;
        }
        Err(_) => give_to_owner_of(folder, &draft)?,
    }
    Ok(draft)
}

fn make_folder(folder: &Path) -> Result<()> {
    if let (false, Some(parent)) = (folder.exists(), folder.parent()) {
        make_folder(parent)?;
        fs::create_dir(folder)?;
        give_to_owner_of(parent, folder)?;
    }
    Ok(())
}

/// Keeps a tree its owner's after a run under `sudo`. What any other user adds stays that user's.
fn give_to_owner_of(folder: &Path, new: &Path) -> Result<()> {
    let folder = fs::metadata(folder)?;
    chown(new, Some(folder.uid()), Some(folder.gid())).ok();
    Ok(())
}
