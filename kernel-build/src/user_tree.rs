//! Puts the backends into a user's own kernel tree, or takes them out: all of it or nothing.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err as fs;

use crate::overlay::Changes;
use crate::{Cache, Overlay, Version, files, tools};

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
}

impl Plan {
    /// Plans to give `root` this release's backends, in place of an earlier release's.
    pub fn install(cache: &Cache, root: &Path) -> Result<Self> {
        let plan = || {
            let version = Version::of_tree(root)?;
            tools::require(&tools::for_patching())?;
            Self::new(root, &Overlay::backend(cache, version)?)
        };
        plan().with_context(|| format!("cannot patch {}, so it is unchanged", root.display()))
    }

    /// Plans to take out whatever [`Plan::install`] put in.
    pub fn revert(root: &Path) -> Result<Self> {
        let plan = || {
            fs::metadata(root.join("Kbuild")).context("it is not Linux source")?;
            Self::new(root, &Overlay::default())
        };
        plan().with_context(|| format!("cannot revert {}, so it is unchanged", root.display()))
    }

    /// Plans to give `root` any overlay.
    pub fn new(root: &Path, overlay: &Overlay) -> Result<Self> {
        Ok(Self { root: root.to_owned(), changes: overlay.changes(root)? })
    }

    /// Each file that would change.
    pub fn actions(&self) -> impl Iterator<Item = (Action, &Path)> {
        self.changes.iter().map(|(path, new)| match new {
            None => (Action::Remove, path.as_path()),
            Some(_) if self.root.join(path).exists() => (Action::Modify, path.as_path()),
            Some(_) => (Action::Add, path.as_path()),
        })
    }

    /// Makes the changes. If one fails, those before it are undone.
    pub fn apply(self) -> Result<()> {
        let before =
            self.changes.keys().map(|path| (path.clone(), fs::read(self.root.join(path)).ok()));
        let mut before: Changes = before.collect();
        let result = self.commit(&self.changes);
        if result.is_err() {
            before.retain(|path, old| fs::read(self.root.join(path)).ok() != *old);
            self.commit(&before).context("a change failed, and so did undoing it")?;
        }
        for path in self.changes.keys() {
            // Only folders that we emptied go: `remove_dir` refuses the others.
            let folders = path.ancestors().skip(1).take_while(|f| f.starts_with(Overlay::HOME));
            folders.for_each(|folder| drop(fs::remove_dir(self.root.join(folder))));
        }
        result.with_context(|| format!("cannot change {}, so it is as it was", self.root.display()))
    }

    /// Writes everything first, so that a full disk or a read-only folder stops it before any rename.
    fn commit(&self, changes: &Changes) -> Result<()> {
        let mut staged = Vec::new();
        for (path, new) in changes {
            let path = self.root.join(path);
            let file = new.as_ref().map(|content| files::stage(&path, content)).transpose()?;
            staged.push((path, file.map(tempfile::NamedTempFile::into_temp_path)));
        }
        for (path, file) in staged {
            match file {
                Some(file) => file.persist(path)?,
                None => fs::remove_file(path)?,
            }
        }
        Ok(())
    }
}
