//! The files of our own that every kernel tree gets.

use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

use crate::host::files::Files;

/// Our folder in a kernel tree.
pub(crate) const HOME: &str = "kernel/events/perf_regs";

static SOURCES: [(&str, Dir); 4] = [
    ("", include_dir!("$CARGO_MANIFEST_DIR/kbuild")),
    ("uapi", include_dir!("$CARGO_MANIFEST_DIR/../uapi/src")),
    ("core", include_dir!("$CARGO_MANIFEST_DIR/../core/src")),
    ("leaf", include_dir!("$CARGO_MANIFEST_DIR/leaf/src")),
];
const PAGE: &[u8] = include_bytes!("../../documentation/perf-regs.rst");
static ARCH: Dir = include_dir!("$CARGO_MANIFEST_DIR/../arch");

/// All of them, by their path in the tree.
pub(crate) fn all() -> Files {
    let mut files = of_arch_crate(|_| true);
    for (to, folder) in &SOURCES {
        files.add_embedded(Path::new(HOME).join(to), folder);
    }
    files.add("Documentation/admin-guide/perf-regs.rst", PAGE);
    files
}

/// Those that no kernel of the architecture in `folder` reads, since they are another's.
pub(crate) fn foreign_to(folder: &str) -> Files {
    of_arch_crate(|top| is_architecture(top) && top != folder)
}

/// Those from the top-level folders of the `arch` crate that are `wanted`.
fn of_arch_crate(wanted: impl Fn(&Path) -> bool) -> Files {
    let (mut embedded, mut files) = (Files::default(), Files::default());
    for top in ARCH.dirs().filter(|top| wanted(top.path())) {
        embedded.add_embedded("", top);
    }
    for (path, content) in embedded.0 {
        // Headers that patched files include go where those look for them.
        let name = path.file_name().unwrap_or_default();
        if name.to_string_lossy().starts_with("perf_regs_rust") {
            files.add(Path::new("include/linux").join(name), content);
        } else if let Some(place) = place_in_home(&path) {
            files.add(Path::new(HOME).join(place), content);
        }
    }
    files
}

fn is_architecture(top: &Path) -> bool {
    ARCH.contains(top.join("backend.rs"))
}

/// Where a file of the `arch` crate goes in our folder, if a kernel needs it.
fn place_in_home(path: &Path) -> Option<PathBuf> {
    let mut parts = path.iter();
    let (top, rest) = (parts.next()?, parts.as_path());
    match top.to_str()? {
        "glue" => Some(rest.to_owned()),
        "src" => Some(Path::new("arch").join(rest)),
        // A kernel makes its own bindings.
        _ => (is_architecture(top.as_ref()) && !rest.starts_with("bindings"))
            .then(|| Path::new("arch").join(path)),
    }
}

/// The oldest Rust that can build the backend in `folder`, if that is newer than the project's.
pub(crate) fn rust_version(folder: &str) -> Option<&'static str> {
    Some(ARCH.get_file(Path::new(folder).join("rust-version"))?.contents_utf8()?.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_architectures_files_are_foreign_to_every_other() {
        let is_foreign = |path: &str| foreign_to("mips").0.contains_key(Path::new(path));
        assert!(is_foreign("kernel/events/perf_regs/arch/x86/backend.rs"));
        assert!(is_foreign("include/linux/perf_regs_rust_x86.h"));
        for own in ["arch/mips/backend.rs", "arch/lib.rs", "helpers.c"] {
            let path = Path::new(HOME).join(own);
            assert!(all().0.contains_key(&path) && !foreign_to("mips").0.contains_key(&path));
        }
    }
}
