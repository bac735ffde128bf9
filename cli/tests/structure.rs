//! No two modules at the top of a crate import each other, directly or in a longer circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use perf_regs_kernel_build::files::Files;

/// For each module, those that it names after `crate::`.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The first names of the paths that follow a `crate::`, such as `a` and `C` in `{a::B, C};`.
fn first_names(paths: &str) -> Vec<&str> {
    match paths.strip_prefix('{').and_then(|list| list.split(';').next()) {
        Some(list) => list.split(',').filter_map(|path| words(path).next()).collect(),
        None => words(paths).take(1).collect(),
    }
}

/// `files` are those of a crate's `src`. Comments and unit tests do not count.
fn imports(files: &Files) -> Imports {
    let code = |content: &[u8]| {
        let text = String::from_utf8_lossy(content);
        let lines = text.lines().take_while(|line| *line != "mod tests {");
        lines.filter_map(|line| line.split("//").next()).collect::<Vec<_>>().join("\n")
    };
    let root = files.0.get(Path::new("lib.rs")).map(|content| code(content)).unwrap_or_default();
    let mut exporters = BTreeMap::new();
    for export in root.split("pub use ").skip(1).filter_map(|rest| rest.split(';').next()) {
        let mut names = words(export);
        let module = names.next().unwrap();
        exporters.extend(names.map(|name| (name, module)));
    }

    let mut imports = Imports::new();
    for (path, content) in files.0.iter().filter(|(path, _)| !path.ends_with("tests.rs")) {
        let module = words(path.to_str().unwrap()).next().unwrap();
        let code = code(content);
        let named = code.split("crate::").skip(1).flat_map(first_names);
        let others =
            named.map(|name| *exporters.get(name).unwrap_or(&name)).filter(|it| *it != module);
        imports.entry(module.to_owned()).or_default().extend(others.map(str::to_owned));
    }
    imports
}

/// The modules that are in a circle, or import one that is.
fn tangled(files: &Files) -> Vec<String> {
    let mut left = imports(files);
    loop {
        let before = left.clone();
        left.retain(|_, imported| imported.iter().any(|module| before.contains_key(module)));
        if left.len() == before.len() {
            return left.into_keys().collect();
        }
    }
}

#[test]
fn no_crate_has_a_circle() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let manifest = std::fs::read_to_string(project.join("Cargo.toml")).unwrap();
    let manifest: toml_edit::DocumentMut = manifest.parse().unwrap();
    for member in manifest["workspace"]["members"].as_array().unwrap() {
        let mut files = Files::default();
        files.add_folder("", &project.join(member.as_str().unwrap()).join("src")).unwrap();
        assert_eq!(tangled(&files), [""; 0], "in {member}");
    }
}

#[test]
fn a_circle_through_a_re_export_is_found() {
    let mut files = Files::default();
    files.add("lib.rs", b"pub use a::{First, Second};".as_slice());
    files.add("a.rs", b"use crate::b::Thing;".as_slice());
    files.add("c.rs", b"// use crate::a;".as_slice());
    files.add("b/mod.rs", b"use crate::c;".as_slice());
    assert_eq!(tangled(&files), [""; 0]);
    files.add("b/inner.rs", b"use crate::{c::Other, Second};".as_slice());
    assert_eq!(tangled(&files), ["a", "b"]);
}
