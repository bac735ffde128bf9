//! What a tree has of an overlay: the record that came with it, and what is really there.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use fs_err as fs;
use sha2::{Digest, Sha256};

use crate::host::files::Files;
use crate::patch::hunk::{self, Hunk};
use crate::patch::own_files::{self, HOME};

/// The patches as they were applied.
pub(crate) fn patch_folder() -> PathBuf {
    Path::new(HOME).join("patches")
}

/// The added files, as `sha256sum` lists them. During a change it has the old and the new lines.
pub(crate) fn manifest() -> PathBuf {
    Path::new(HOME).join("files")
}

/// The manifest of `files`.
pub(crate) fn manifest_of(files: &Files) -> Vec<u8> {
    let lines = files.0.iter().map(|(path, it)| format!("{}  {}\n", checksum(it), path.display()));
    lines.collect::<String>().into_bytes()
}

/// The overlay that a tree has, or the part of it that is left.
#[derive(Default)]
pub(crate) struct Installed {
    /// The files that it added, whether or not they are still there.
    pub files: BTreeSet<PathBuf>,
    /// The kernel's files that any release patches, as they are without it.
    pub unpatched: BTreeMap<PathBuf, Vec<u8>>,
}

impl Installed {
    /// Fails if taking the overlay out would lose an edit, or leave a piece of it behind.
    pub fn read(root: &Path) -> Result<Self> {
        let sums = read_manifest(root)?;
        let mut patches = Files::default();
        if root.join(patch_folder()).is_dir() {
            patches.add_folder(patch_folder(), &root.join(patch_folder()))?;
            // Users keep patches of their own here too. Git may have dropped the manifest.
            let known = hunk::known();
            patches.0.retain(|path, patch| {
                path.extension().is_some_and(|it| it == "patch")
                    && (sums.contains_key(path) || sums.is_empty() && is_known(patch, &known))
            });
        }
        for (path, sums) in &sums {
            ensure!(
                fs::read(root.join(path)).map_or(true, |it| sums.contains(&checksum(&it))),
                "{} has been edited: move it away if the edits are to be kept, or delete it",
                path.display()
            );
        }

        // The kernel's .gitignore hides the patches, so git keeps or drops them apart from the
        // rest.
        let is_sure = |(path, sums): (&PathBuf, &Vec<_>)| {
            sums.len() == 1 && (!path.starts_with(patch_folder()) || patches.0.contains_key(path))
        };
        let record = match (sums.is_empty(), patches.0.is_empty()) {
            (true, true) => Record::Absent,
            (false, _) if sums.iter().all(is_sure) => Record::Whole,
            _ => Record::Partial,
        };
        let recorded: Vec<_> = patches.0.values().flat_map(|patch| Hunk::all_of(patch)).collect();
        let unpatched = unpatch(root, record, &recorded)?;
        // A file that is ours to the byte needs no record.
        let mut copies = own_files::all().0;
        copies.retain(|path, ours| fs::read(root.join(path)).is_ok_and(|it| it == **ours));
        let listed = sums.into_keys().chain(patches.0.into_keys());
        let files = listed.chain(copies.into_keys()).chain([manifest()]).collect();
        Ok(Self { files, unpatched })
    }
}

#[derive(Clone, Copy)]
enum Record {
    Whole,
    Partial,
    Absent,
}

/// Whether a release of ours made all the changes of `patch`.
fn is_known(patch: &[u8], known: &[Hunk]) -> bool {
    let hunks = Hunk::all_of(patch);
    !hunks.is_empty() && hunks.iter().all(|hunk| known.contains(hunk))
}

/// The checksums that each added file may have.
fn read_manifest(root: &Path) -> Result<BTreeMap<PathBuf, Vec<String>>> {
    let (mut sums, manifest) = (BTreeMap::<_, Vec<_>>::new(), root.join(manifest()));
    if manifest.exists() {
        for line in fs::read_to_string(&manifest)?.lines().filter(|line| !line.is_empty()) {
            let (sum, path) = line.split_once("  ").with_context(|| {
                format!("{} is damaged: remove its folder and try again", manifest.display())
            })?;
            sums.entry(inside(Path::new(path))?.to_owned()).or_default().push(sum.to_owned());
        }
    }
    Ok(sums)
}

fn unpatch(root: &Path, record: Record, recorded: &[Hunk]) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
    let known = hunk::known();
    let every: Vec<_> = recorded.iter().chain(&known).collect();
    let mut files = BTreeMap::new();
    for path in every.iter().map(|hunk| &hunk.file).collect::<BTreeSet<_>>() {
        if root.join(inside(path)?).exists() {
            files.insert(path.clone(), fs::read(root.join(path))?);
        }
    }
    let of = |file: &Path| Vec::from_iter(every.iter().copied().filter(|hunk| hunk.file == file));

    // A hunk with no name of ours in it could be a fix that the kernel has gained by itself. So one
    // that is not on record is taken out only where there is a sign that the record is wrong.
    let doubt_all = match record {
        Record::Whole => false,
        Record::Partial => true,
        Record::Absent => files.iter().any(|(path, it)| hunk::our_name_in(it, &of(path)).is_some()),
    };
    for (path, content) in &mut files {
        let (any, on_record) = (of(path), recorded.iter().filter(|hunk| hunk.file == *path));
        let missed = hunk::take_out(content, on_record.collect());
        if doubt_all || hunk::our_name_in(content, &any).is_some() {
            hunk::take_out(content, any.clone());
        }
        let stranded = missed.iter().any(|hunk| hunk.is_stranded_in(content));
        let lines = match hunk::our_name_in(content, &any) {
            Some(name) => format!("the lines with {name}"),
            None if stranded => format!("the lines that {} shows", patch_folder().display()),
            None => continue,
        };
        bail!(
            "cannot take our changes out of {}: undo your edits at and beside {lines}",
            path.display()
        );
    }
    Ok(files)
}

fn checksum(content: &[u8]) -> String {
    hex::encode(Sha256::digest(content))
}

fn inside(path: &Path) -> Result<&Path> {
    let plain = path.components().all(|part| matches!(part, Component::Normal(_)));
    ensure!(plain, "{} names {}, which is outside the tree", HOME, path.display());
    Ok(path)
}
