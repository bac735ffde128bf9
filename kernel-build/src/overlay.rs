//! What we put into a kernel tree: files of our own, and patches to the kernel's.
//!
//! The cache's trees and a user's own get it the same way, through [`Overlay::changes`].

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use include_dir::{Dir, include_dir};
use sha2::{Digest, Sha256};

use crate::files::Files;
use crate::process::{command, output};
use crate::{Cache, Version, rust};

static PATCHES: Dir = include_dir!("$CARGO_MANIFEST_DIR/patches");
static SOURCES: [(&str, Dir); 6] = [
    ("", include_dir!("$CARGO_MANIFEST_DIR/kbuild")),
    ("", include_dir!("$CARGO_MANIFEST_DIR/../arch/glue")),
    ("uapi", include_dir!("$CARGO_MANIFEST_DIR/../uapi/src")),
    ("core", include_dir!("$CARGO_MANIFEST_DIR/../core/src")),
    ("arch", include_dir!("$CARGO_MANIFEST_DIR/../arch/src")),
    ("leaf", include_dir!("$CARGO_MANIFEST_DIR/leaf/src")),
];

/// In [`Overlay::HOME`], the record of what a tree was given: the patches as they were applied, and
/// the added files as `sha256sum` lists them. Any later release reverts a tree from these alone.
const APPLIED: &str = "patches";
const MANIFEST: &str = "files";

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
    pub const HOME: &str = "kernel/events/perf_regs";

    /// The backends, for a kernel of `version`.
    pub fn backend(cache: &Cache, version: &Version) -> Result<Self> {
        let mut overlay = Self::default();
        for (to, folder) in &SOURCES {
            overlay.files.add_embedded(Path::new(Self::HOME).join(to), folder);
        }
        // A kernel makes its own bindings. Headers that patched files include go where they look.
        let bindings = Path::new(Self::HOME).join("arch/bindings");
        overlay.files.0.retain(|path, _| !path.starts_with(&bindings) || path.ends_with("mod.rs"));
        let public = |path: &PathBuf, _: &mut _| path.to_string_lossy().contains("/perf_regs_rust");
        for (path, header) in overlay.files.0.extract_if(.., public).collect::<Vec<_>>() {
            overlay
                .files
                .add(Path::new("include/linux").join(path.strip_prefix(Self::HOME)?), header);
        }
        overlay.add_crate(cache, "static_assertions")?;
        overlay.add_patches(&PATCHES, version);
        Ok(overlay)
    }

    /// Only the patches to the `perf` tool.
    pub(crate) fn perf_tool(version: &Version) -> Self {
        let mut overlay = Self::default();
        overlay.add_patches(&PATCHES, version);
        overlay.patches.0.retain(|_, patch| touched(patch).all(|path| path.starts_with("tools")));
        overlay
    }

    /// Adds the patches at the top of `folder`, and those in its subfolder for `version`.
    pub fn add_patches(&mut self, folder: &Dir<'static>, version: &Version) {
        let own = folder.dirs().filter(|inner| inner.path().ends_with(version.name));
        for patch in folder.files().chain(own.flat_map(Dir::files)) {
            self.patches.add(patch.path().file_name().unwrap_or_default(), patch.contents());
        }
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
        let old = Installed::read(root)?;
        let mut changes: Changes = old.files.iter().map(|path| (path.clone(), None)).collect();

        let stage = tempfile::tempdir()?;
        let patches = old.patches.0.values().chain(self.patches.0.values());
        let patched: BTreeSet<_> = patches.flat_map(|patch| touched(patch)).collect();
        for path in &patched {
            let content = fs::read(root.join(inside(path)?))
                .context("the tree lacks a file that we patch")?;
            crate::files::replace(&stage.path().join(path), &content)?;
        }
        for (name, patch) in old.patches.0.iter().rev() {
            apply(stage.path(), patch, "--reverse").with_context(|| {
                format!(
                    "cannot take {} out again: undo your edits to the lines it changed",
                    name.display()
                )
            })?;
        }
        for (name, patch) in &self.patches.0 {
            apply(stage.path(), patch, "--forward").with_context(|| {
                format!("{} conflicts with the tree: restore the lines it changes", name.display())
            })?;
        }
        for path in patched {
            changes.insert(path.clone(), Some(fs::read(stage.path().join(path))?));
        }

        for (path, content) in self.with_record().0 {
            let taken = root.join(&path).exists() && !old.files.contains(&path);
            ensure!(!taken, "{} is in the way: move it", path.display());
            changes.insert(path, Some(content.into_owned()));
        }
        changes.retain(|path, new| fs::read(root.join(path)).ok() != *new);
        Ok(changes)
    }

    /// Our files, and the record of them and of the patches.
    fn with_record(&self) -> Files {
        let mut files = self.files.clone();
        for (name, patch) in &self.patches.0 {
            files.add(Path::new(Self::HOME).join(APPLIED).join(name), patch.clone());
        }
        if !files.0.is_empty() {
            let manifest = Path::new(Self::HOME).join(MANIFEST);
            let line = |(path, content): (&PathBuf, &Cow<[u8]>)| {
                format!("{}  {}\n", checksum(content), path.display())
            };
            let list: String = files.0.iter().map(line).collect();
            files.add(manifest, list.into_bytes());
        }
        files
    }
}

/// The overlay that a tree already has.
#[derive(Default)]
struct Installed {
    files: BTreeSet<PathBuf>,
    patches: Files,
}

impl Installed {
    fn read(root: &Path) -> Result<Self> {
        let home = root.join(Overlay::HOME);
        let mut installed = Self::default();
        if home.join(MANIFEST).exists() {
            for line in fs::read_to_string(home.join(MANIFEST))?.lines() {
                let (sum, path) = line
                    .split_once("  ")
                    .with_context(|| format!("{MANIFEST} in {} is damaged", home.display()))?;
                let path = inside(Path::new(path))?;
                let edited =
                    fs::read(root.join(path)).is_ok_and(|content| checksum(&content) != sum);
                ensure!(
                    !edited,
                    "{} has been edited: move it away if the edits are to be kept, or delete it",
                    path.display()
                );
                installed.files.insert(path.to_owned());
            }
            installed.files.insert(Path::new(Overlay::HOME).join(MANIFEST));
            installed.patches.add_folder("", &home.join(APPLIED))?;
        }
        Ok(installed)
    }
}

fn checksum(content: &[u8]) -> String {
    format!("{:x}", Sha256::digest(content))
}

fn inside(path: &Path) -> Result<&Path> {
    let plain = path.components().all(|part| matches!(part, Component::Normal(_)));
    ensure!(plain, "{} names {}, which is outside the tree", Overlay::HOME, path.display());
    Ok(path)
}

/// The files that a patch changes.
fn touched(patch: &[u8]) -> impl Iterator<Item = PathBuf> {
    let paths = patch.split(|&byte| byte == b'\n').filter_map(|line| line.strip_prefix(b"+++ b/"));
    paths.map(|path| String::from_utf8_lossy(path).as_ref().into())
}

fn apply(folder: &Path, patch: &[u8], direction: &str) -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(file.path(), patch)?;
    let mut tool = command("patch");
    tool.args([
        direction,
        "--force",
        "--strip=1",
        "--fuzz=0",
        "--reject-file=-",
        "--no-backup-if-mismatch",
    ]);
    output(tool.arg("--input").arg(file.path()).current_dir(folder)).map(drop)
}
