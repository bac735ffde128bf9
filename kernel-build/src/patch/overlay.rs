//! What we put into a kernel tree: files of our own, and patches to the kernel's.
//!
//! The cache's trees and a user's own get it the same way, through [`Overlay::changes`].

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fs_err as fs;

use crate::host::cache::Cache;
use crate::host::files::Files;
use crate::host::need::{self, Need, program};
use crate::host::process::{command, output};
use crate::host::rust;
use crate::patch::hunk::Hunk;
use crate::patch::installed::{self, Installed};
use crate::patch::own_files;
use crate::patch::series::{self, Patch, Scope};

/// New content for each path that changes; `None` removes the file.
pub(crate) type Changes = BTreeMap<PathBuf, Option<Vec<u8>>>;

/// Files to add to a kernel tree, and patches to apply to it.
#[derive(Clone, Default)]
pub struct Overlay {
    /// The files, by their path in the tree.
    pub files: Files,
    /// The patches, which are applied in the order of their names.
    pub patches: Files,
}

impl Overlay {
    /// Our folder in a kernel tree.
    pub const HOME: &str = own_files::HOME;

    /// What patches a source tree.
    pub(crate) fn needs() -> Vec<Need> {
        vec![program("patch", "patch"), program("setpriv", "util-linux"), need::rust()]
    }

    /// The backends, for the kernel tree at `root`.
    pub fn for_tree(cache: &Cache, root: &Path) -> Result<Self> {
        Self::with_patches(cache, root, |_| true)
    }

    /// As little of that as lets a stock kernel share its build folder. It has none of our fixes.
    pub(crate) fn for_stock(cache: &Cache, root: &Path) -> Result<Self> {
        Self::with_patches(cache, root, |patch| patch.is_in_stock)
    }

    fn with_patches(cache: &Cache, root: &Path, wanted: fn(&Patch) -> bool) -> Result<Self> {
        let patches = series::select(root, Scope::All)?.files(wanted);
        let mut files = Self::imported(cache)?.files;
        files.0.extend(own_files::all().0);
        Ok(Self { files, patches })
    }

    /// The files that come from the registry.
    pub(crate) fn imported(cache: &Cache) -> Result<Self> {
        let mut overlay = Self::default();
        overlay.add_crate(cache, "static_assertions")?;
        Ok(overlay)
    }

    /// A sentence for each optional part that the tree at `root` cannot have.
    pub fn left_out(root: &Path) -> Result<Vec<String>> {
        Ok(series::select(root, Scope::All)?.left_out)
    }

    /// Only the patches to the `perf` tool.
    pub(crate) fn perf_tool(root: &Path) -> Result<Self> {
        let is_for_tool = |patch: &Patch| {
            Hunk::all_of(patch.text.as_bytes()).iter().any(|it| it.file.starts_with("tools"))
        };
        Ok(Self {
            files: Files::default(),
            patches: series::select(root, Scope::Fixes)?.files(is_for_tool),
        })
    }

    /// Adds a crate from the registry, so that `make` needs no network.
    pub fn add_crate(&mut self, cache: &Cache, name: &str) -> Result<()> {
        for (path, content) in rust::fetch(cache, name)?.0 {
            self.files.add(Path::new(Self::HOME).join("vendor").join(name).join(path), content);
        }
        Ok(())
    }

    /// What would give the tree at `root` this overlay, in place of any that it has. It only reads.
    pub(crate) fn changes(&self, root: &Path) -> Result<Changes> {
        self.changes_from(root, Installed::read(root)?)
    }

    /// The same, for a tree that is known to have `old`.
    pub(crate) fn changes_from(&self, root: &Path, old: Installed) -> Result<Changes> {
        let Installed { files: old_files, unpatched: mut kernel_files } = old;
        let applied = self.patch(root, &mut kernel_files)?;
        let mut changes: Changes = old_files.iter().map(|path| (path.clone(), None)).collect();
        changes.extend(kernel_files.into_iter().map(|(path, content)| (path, Some(content))));

        for (path, content) in self.files_with_record(applied).0 {
            let is_free = old_files.contains(&path)
                || !root.join(&path).exists()
                || fs::read(root.join(&path))? == *content;
            ensure!(is_free, "{} is in the way: move it", path.display());
            changes.insert(path, Some(content.into_owned()));
        }
        changes.retain(|path, new| fs::read(root.join(path)).ok() != *new);
        Ok(changes)
    }

    /// Patches `files`, adding from `root` any that it lacks. Gives the patches that were needed.
    pub(crate) fn patch(
        &self,
        root: &Path,
        files: &mut BTreeMap<PathBuf, Vec<u8>>,
    ) -> Result<Files> {
        let mut applied = Files::default();
        for (name, patch) in &self.patches.0 {
            let hunks = Hunk::all_of(patch);
            for Hunk { file, .. } in &hunks {
                if !files.contains_key(file) {
                    let content = fs::read(root.join(file));
                    files.insert(
                        file.clone(),
                        content.context("the tree lacks a file that we patch")?,
                    );
                }
            }
            // The kernel may have gained one of our fixes, which is then not ours to revert.
            if hunks.iter().all(|hunk| hunk.is_in(&files[&hunk.file])) {
                continue;
            }
            let stage = tempfile::tempdir()?;
            for Hunk { file, .. } in &hunks {
                crate::host::files::replace(&stage.path().join(file), &files[file])?;
            }
            apply(stage.path(), patch).with_context(|| {
                format!(
                    "{} conflicts with the tree: restore the lines it changes, or use a tested version",
                    name.display()
                )
            })?;
            for Hunk { file, .. } in hunks {
                let patched = fs::read(stage.path().join(&file))?;
                files.insert(file, patched);
            }
            applied.add(name, patch.clone());
        }
        Ok(applied)
    }

    /// Our files, and the record of them and of `patches`, from which any later release can revert.
    fn files_with_record(&self, patches: Files) -> Files {
        let mut files = self.files.clone();
        for (name, patch) in patches.0 {
            files.add(installed::patch_folder().join(name), patch);
        }
        if !files.0.is_empty() {
            files.add(installed::manifest(), installed::manifest_of(&files));
        }
        files
    }
}

fn apply(folder: &Path, patch: &[u8]) -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(file.path(), patch)?;
    let mut tool = command("patch");
    tool.args([
        "--forward",
        "--force",
        "--strip=1",
        "--fuzz=0",
        "--reject-file=-",
        "--no-backup-if-mismatch",
    ]);
    output(tool.arg("--input").arg(file.path()).current_dir(folder)).map(drop)
}
