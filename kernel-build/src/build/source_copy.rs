//! Keeps a work folder equal to a source tree with an overlay, touching only the files that differ.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;

use crate::host::files;
use crate::patch::overlay::{Changes, Overlay};
use crate::source::Source;
use crate::source::stamps::{Stamps, stamps};

/// Names the source that the folder has the whole of. It saves looking at 85,000 files.
const COPY_OF: &str = ".copy-of";
/// Which version of each source file the folder has. An empty stamp means "not known".
const STAMPS: &str = ".mirror";
/// Every path that an overlay has changed there.
const OVERLAID: &str = ".overlaid";

pub(crate) fn update(tree: &Path, source: &Source, overlay: &Overlay) -> Result<()> {
    let changes = overlay.changes(&source.root)?;
    files::once(&tree.join(COPY_OF), &source.content, || copy(tree, source))?;
    lay_over(tree, &source.root, changes)
}

fn copy(tree: &Path, source: &Source) -> Result<()> {
    let fresh = fs::read_dir(tree)?.next().is_none();
    let record = fs::read(tree.join(STAMPS)).unwrap_or_default();
    let mut have: Stamps = serde_json::from_slice(&record).unwrap_or_default();
    let want = stamps(&source.root)?;
    let differs = |path: &&_| have.get(*path) != want.get(*path);
    let stale: BTreeSet<_> = have.keys().chain(want.keys()).filter(differs).cloned().collect();

    // If we are stopped half-way, the next run must not trust these files.
    have.extend(stale.iter().map(|path| (path.clone(), String::new())));
    files::replace(&tree.join(STAMPS), &serde_json::to_vec(&have)?)?;
    for path in &stale {
        let to = tree.join(path);
        if to.symlink_metadata().is_ok() {
            fs::remove_file(&to)?;
        }
        if want.contains_key(path) {
            // Over an earlier build a file must look new to make, and a link would be old.
            bring(&source.root.join(path), &to, source.cached && fresh)?;
        }
    }
    files::replace(&tree.join(STAMPS), &serde_json::to_vec(&want)?)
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

/// Makes `changes`, and undoes those of earlier overlays.
fn lay_over(tree: &Path, source: &Path, mut changes: Changes) -> Result<()> {
    let record = fs::read(tree.join(OVERLAID)).unwrap_or_default();
    let mut overlaid: BTreeSet<PathBuf> = serde_json::from_slice(&record).unwrap_or_default();
    overlaid.extend(changes.keys().cloned());
    files::replace(&tree.join(OVERLAID), &serde_json::to_vec(&overlaid)?)?;
    for path in overlaid {
        let wanted = changes.remove(&path).unwrap_or_else(|| fs::read(source.join(&path)).ok());
        let path = tree.join(path);
        match wanted {
            _ if fs::read(&path).ok() == wanted => {}
            Some(content) => files::replace(&path, &content)?,
            None => fs::remove_file(path)?,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::cache::Cache;

    const PATCH: &str = "--- a/core.c\n+++ b/core.c\n@@ -1,2 +1,2 @@\n-stock\n+ours\n same\n";

    #[test]
    fn the_folder_follows_source_and_overlay_and_the_source_is_only_read() {
        let [source, tree, cache] = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let (source, tree, cache) = (source.path(), tree.path(), Cache::at(cache.path()).unwrap());
        let write = |name, text: &str| fs::write(source.join(name), text).unwrap();
        let read = |name| fs::read_to_string(tree.join(name)).ok();
        let age = |name| fs::metadata(tree.join(name)).unwrap().modified().unwrap();
        let update = |overlay: &Overlay| {
            let before = stamps(source).unwrap();
            update(tree, &Source::at(&cache, source).unwrap(), overlay).unwrap();
            assert_eq!(stamps(source).unwrap(), before);
        };
        let mut overlay = Overlay::default();
        overlay.files.add("added.rs", b"new".as_slice());
        overlay.patches.add("1.patch", PATCH.as_bytes());
        write("Makefile", "VERSION = 6\nPATCHLEVEL = 12\n");
        write("core.c", "stock\nsame\n");
        write("gone.c", "");

        update(&overlay);
        assert_eq!(read("core.c").unwrap(), "ours\nsame\n");
        let untouched = [age("Makefile"), age("added.rs")];

        write("core.c", "stock\nsame\nedited\n");
        fs::remove_file(source.join("gone.c")).unwrap();
        update(&overlay);
        assert_eq!(
            (read("core.c").unwrap(), read("gone.c")),
            ("ours\nsame\nedited\n".into(), None)
        );
        assert_eq!([age("Makefile"), age("added.rs")], untouched);

        update(&Overlay::default());
        assert_eq!(read("core.c").unwrap(), "stock\nsame\nedited\n");
        assert_eq!(read("added.rs"), None);
    }
}
