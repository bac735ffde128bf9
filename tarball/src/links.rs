//! Follows symbolic links inside a root, as a process whose root it is would.

use std::path::{Component, Path, PathBuf};

/// As many links as Linux follows in one path.
const MAX_LINKS: u32 = 40;

/// Where `path` leads. `target` says where the link at a path points, if one is there. What is
/// missing is taken to be folders.
pub fn resolve<'a>(path: &Path, target: &impl Fn(&Path) -> Option<&'a Path>) -> PathBuf {
    let mut resolved = PathBuf::from("/");
    follow(&mut resolved, path, target, &mut 0);
    resolved
}

/// The same, but a link at the end is not followed.
pub fn locate<'a>(path: &Path, target: &impl Fn(&Path) -> Option<&'a Path>) -> PathBuf {
    match path.parent().zip(path.file_name()) {
        Some((folder, name)) => resolve(folder, target).join(name),
        None => resolve(path, target),
    }
}

fn follow<'a>(
    at: &mut PathBuf,
    path: &Path,
    target: &impl Fn(&Path) -> Option<&'a Path>,
    links: &mut u32,
) {
    for part in path.components() {
        match part {
            Component::CurDir => continue,
            Component::ParentDir => drop(at.pop()),
            _ => at.push(part),
        }
        if let Some(next) = target(at).filter(|_| *links < MAX_LINKS) {
            *links += 1;
            at.pop();
            follow(at, next, target, links);
        }
    }
}
