//! No modules that stand side by side, at the top of a crate or in a folder, import each other in a
//! circle. A module and its own submodules are one thing, and may use each other.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// A module or an item, from the crate's root.
type Name = Vec<String>;

/// A crate's code by module, without comments and unit tests.
#[derive(Default)]
struct Crate(BTreeMap<Name, String>);

impl Crate {
    fn read(source: &Path) -> Self {
        let mut all = Self::default();
        for entry in walkdir::WalkDir::new(source) {
            let path = entry.unwrap().into_path();
            if path.extension().is_some_and(|extension| extension == "rs") {
                let file = path.strip_prefix(source).unwrap().to_str().unwrap();
                all.add(file, &fs::read_to_string(&path).unwrap());
            }
        }
        all
    }

    fn add(&mut self, file: &str, text: &str) {
        let parts = file.trim_end_matches(".rs").split('/');
        let module: Name =
            parts.filter(|it| !["lib", "main", "mod"].contains(it)).map(String::from).collect();
        if !module.iter().any(|part| part == "tests") {
            let lines = text.lines().take_while(|line| *line != "mod tests {");
            let code =
                lines.filter_map(|line| line.split("//").next()).flat_map(|line| [line, "\n"]);
            self.0.entry(module).or_default().extend(code);
        }
    }

    /// The paths in a module that start with one of `starts`, made absolute.
    fn paths(&self, module: &Name, starts: &[&str]) -> Vec<Name> {
        let code = &self.0[module];
        let mut all = Vec::new();
        for (at, _) in starts.iter().flat_map(|start| code.match_indices(start)) {
            if !code[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == ':') {
                expand(code[at..].trim_start_matches("use "), module.clone(), &mut all);
            }
        }
        all
    }

    /// The module that defines what `path` names, through any re-exports.
    fn home(&self, path: &[String]) -> Name {
        let known = (0..=path.len()).rfind(|&len| self.0.contains_key(&path[..len])).unwrap_or(0);
        let (module, rest) = (path[..known].to_vec(), &path[known..]);
        let is_source = |import: &Name| import.last() == rest.first() && import.len() > known + 1;
        let imports = self.paths(&module, &["use "]).into_iter();
        let source =
            imports.filter(is_source).find(|import| self.0.contains_key(&import[..=known]));
        source.map_or(module, |source| self.home(&source))
    }

    /// Each import that is part of a circle, as `from -> to`.
    fn circles(&self) -> Vec<String> {
        let mut imports = BTreeSet::new();
        for module in self.0.keys() {
            for path in self.paths(module, &["crate::", "super::"]) {
                let home = self.home(&path);
                if let Some(depth) = module.iter().zip(&home).position(|(a, b)| a != b) {
                    imports.insert([module, &home].map(|name| name[..=depth].join("::")));
                }
            }
        }
        loop {
            let before = imports.clone();
            imports.retain(|[from, to]| {
                before.iter().any(|[next, _]| next == to)
                    && before.iter().any(|[_, last]| last == from)
            });
            if imports.len() == before.len() {
                return imports.iter().map(|pair| pair.join(" -> ")).collect();
            }
        }
    }
}

/// Adds each path of a tree such as `super::{a::B, C}`, which counts from `path`. Returns the rest.
fn expand<'a>(mut text: &'a str, mut path: Name, all: &mut Vec<Name>) -> &'a str {
    loop {
        if let Some(mut list) = text.strip_prefix('{') {
            loop {
                let rest = expand(list.trim_start(), path.clone(), all);
                let Some(end) = rest.find([',', '}']) else { return "" };
                list = &rest[end + 1..];
                if rest[end..].starts_with('}') {
                    return list;
                }
            }
        }
        let rest = text.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
        match &text[..text.len() - rest.len()] {
            "crate" => path.clear(),
            "super" => drop(path.pop()),
            "self" | "" => {}
            word => path.push(word.into()),
        }
        let Some(more) = rest.strip_prefix("::") else {
            all.push(path);
            return rest;
        };
        text = more;
    }
}

#[test]
fn no_crate_has_a_circle() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let manifest = fs::read_to_string(project.join("Cargo.toml")).unwrap();
    let manifest: toml_edit::DocumentMut = manifest.parse().unwrap();
    let mut found = Vec::new();
    for member in manifest["workspace"]["members"].as_array().unwrap() {
        let member = member.as_str().unwrap();
        let circles = Crate::read(&project.join(member).join("src")).circles();
        found.extend(circles.iter().map(|import| format!("{member}: {import}")));
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_circle_is_found_through_a_re_export_and_inside_a_folder() {
    let mut code = Crate::default();
    code.add("lib.rs", "pub use a::{First, Second};");
    code.add("a.rs", "use crate::b::Thing;");
    code.add("c.rs", "// use crate::a;");
    code.add("b/mod.rs", "use crate::c;\npub use self::x::Thing;");
    code.add("b/x.rs", "use super::{Own, y::Other};");
    code.add("b/y.rs", "");
    assert_eq!(code.circles(), [""; 0]);
    code.add("b/y.rs", "fn f(_: super::Thing) {}");
    assert_eq!(code.circles(), ["b::x -> b::y", "b::y -> b::x"]);
    code.add("b/inner.rs", "use crate::{c::Other, Second};");
    assert_eq!(code.circles()[..2], ["a -> b", "b -> a"]);
}
