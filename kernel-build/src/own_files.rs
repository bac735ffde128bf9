//! The files of our own that every kernel tree gets.

use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

use crate::files::Files;

/// Our folder in a kernel tree.
pub(crate) const HOME: &str = "kernel/events/perf_regs";

static SOURCES: [(&str, Dir); 4] = [
    ("", include_dir!("$CARGO_MANIFEST_DIR/kbuild")),
    ("uapi", include_dir!("$CARGO_MANIFEST_DIR/../uapi/src")),
    ("core", include_dir!("$CARGO_MANIFEST_DIR/../core/src")),
    ("leaf", include_dir!("$CARGO_MANIFEST_DIR/leaf/src")),
];
static ARCH: Dir = include_dir!("$CARGO_MANIFEST_DIR/../arch");

/// All of them, by their path in the tree.
pub(crate) fn all() -> Files {
    let mut files = Files::default();
    for (to, folder) in &SOURCES {
        files.add_embedded(Path::new(HOME).join(to), folder);
    }
    let mut arch = Files::default();
    arch.add_embedded("", &ARCH);
    for (path, content) in arch.0 {
        if let Some(place) = place_in_home(&path) {
            files.add(Path::new(HOME).join(place), content);
        }
    }
    // Headers that patched files include go where those look for them.
    let public = |path: &PathBuf, _: &mut _| path.to_string_lossy().contains("/perf_regs_rust");
    for (path, header) in files.0.extract_if(.., public).collect::<Vec<_>>() {
        files.add(Path::new("include/linux").join(path.file_name().unwrap_or_default()), header);
    }
    files
}

/// Where a file of the `arch` crate goes in our folder, if a kernel needs it.
fn place_in_home(path: &Path) -> Option<PathBuf> {
    let mut parts = path.iter();
    let (top, rest) = (parts.next()?, parts.as_path());
    let is_architecture = ARCH.contains(Path::new(top).join("backend.rs"));
    match top.to_str()? {
        "glue" => Some(rest.to_owned()),
        "src" => Some(Path::new("arch").join(rest)),
        // A kernel makes its own bindings.
        _ => {
            (is_architecture && !rest.starts_with("bindings")).then(|| Path::new("arch").join(path))
        }
    }
}
