//! Keeps a work folder equal to a source tree with an overlay, touching only the files that differ.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use fs_err as fs;

use crate::cache::Key;
use crate::source::{Stamps, stamps};
use crate::{Overlay, Source, files};

/// What each file of the work folder was made from. An empty stamp means "not known".
const INDEX: &str = ".mirror";

pub(crate) fn update(tree: &Path, source: &Source, overlay: &Overlay) -> Result<()> {
    let changes = overlay.changes(&source.root)?;
    let index = fs::read(tree.join(INDEX)).unwrap_or_default();
    let mut have: Stamps = serde_json::from_slice(&index).unwrap_or_default();
    let fresh = have.is_empty() && fs::read_dir(tree)?.next().is_none();

    let mut want = stamps(&source.root)?;
    for (path, new) in &changes {
        match new {
            Some(content) => want.insert(path.clone(), Key::default().with(content).finish()),
            None => want.remove(path),
        };
    }
    let differs = |path: &&_| have.get(*path) != want.get(*path);
    let stale: BTreeSet<_> = have.keys().chain(want.keys()).filter(differs).cloned().collect();
    if stale.is_empty() {
        return Ok(());
    }

    // If we are stopped half-way, the next run must not trust these files.
    have.extend(stale.iter().map(|path| (path.clone(), String::new())));
    files::replace(&tree.join(INDEX), &serde_json::to_vec(&have)?)?;
    for path in &stale {
        let (from, to) = (source.root.join(path), tree.join(path));
        if to.symlink_metadata().is_ok() {
            fs::remove_file(&to)?;
        }
        match changes.get(path) {
            Some(Some(content)) => files::replace(&to, content)?,
            // Over an earlier build a file must look new to make, and a link would be old.
            _ if want.contains_key(path) => bring(&from, &to, source.cached && fresh)?,
            _ => {}
        }
    }
    files::replace(&tree.join(INDEX), &serde_json::to_vec(&want)?)
}

fn bring(from: &Path, to: &Path, link: bool) -> Result<()> {
    if let Some(folder) = to.parent().filter(|folder| !folder.exists()) {
        fs::create_dir_all(folder)?;
    }
    if from.is_symlink() {
        fs::os::unix::fs::symlink(fs::read_link(from)?, to)?;
    } else if link {
        fs::hard_link(from, to)?;
    } else {
        fs::copy(from, to)?;
    }
    Ok(())
}
