//! Which of our patches a tree gets. `patches/series` says so, and explains its own format.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use include_dir::{Dir, include_dir};

use crate::host::files::Files;
use crate::source::Version;

static PATCHES: Dir = include_dir!("$CARGO_MANIFEST_DIR/patches");

/// The patches for one tree.
#[derive(Debug, Default)]
pub(crate) struct Selection {
    /// In order.
    pub patches: Vec<Patch>,
    /// A sentence for each optional part that the tree cannot have.
    pub left_out: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Patch {
    pub name: &'static str,
    /// Its message, a line `---`, and its hunks for this tree.
    pub text: String,
    /// Our own files and folders that belong to it.
    pub adds: Vec<&'static Path>,
    pub is_in_stock: bool,
}

/// Which patches are wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Everything.
    All,
    /// Only the fixes in plain C for the faults of stock Linux.
    Fixes,
}

/// A test of a tree: whether `file` has `text` in it.
#[derive(Clone, Copy)]
struct Feature<'a> {
    file: &'a str,
    text: &'a str,
}

/// A feature, and whether a tree must have it or lack it.
type Test<'a> = Option<(Feature<'a>, bool)>;

#[derive(Clone, Copy)]
enum Part<'a> {
    Fixes,
    Required,
    Optional(&'a str),
}

enum Line<'a> {
    Part(Part<'a>),
    Needs(Feature<'a>),
    Patch(&'a str, Test<'a>),
    Form { name: &'a str, test: Test<'a>, is_else: bool },
    Adds(&'a str),
    Keeps,
}

/// The patches for the tree at `root`, whether or not it has them already.
pub(crate) fn select(root: &Path, scope: Scope) -> Result<Selection> {
    let passes = |test: Test| test.is_none_or(|(feature, wanted)| feature.is_in(root) == wanted);
    let mut selection = Selection::default();
    let (mut part, mut is_possible, mut is_taken, mut has_form) =
        (Part::Required, true, false, false);
    for line in lines()? {
        let last = selection.patches.last_mut().filter(|_| is_taken);
        match (line, last) {
            (Line::Part(next), _) => {
                (part, is_possible) = (next, scope == Scope::All || matches!(next, Part::Fixes))
            }
            (Line::Needs(feature), _) if is_possible && !feature.is_in(root) => {
                let lack = format!("{} has no `{}`", feature.file, feature.text);
                let Part::Optional(part) = part else {
                    let name = Version::of_tree(root)?.name;
                    bail!(
                        "the backends would not build in this Linux {name}, whose {lack}: use one from 6.1 \
                         to 7.3, or take only the fixes, with `patch --export DIR --fixes`"
                    );
                };
                selection.left_out.push(format!("Left out {part}: this kernel's {lack}."));
                is_possible = false;
            }
            (Line::Patch(name, test), _) => {
                is_taken = is_possible && passes(test);
                let patch =
                    Patch { name, text: text(name)?.into(), adds: Vec::new(), is_in_stock: false };
                selection.patches.extend(is_taken.then_some(patch));
            }
            (Line::Form { name, test, is_else }, Some(patch)) => {
                has_form &= is_else;
                if !has_form && passes(test) {
                    patch.text += text(&format!("forms/{name}"))?;
                    has_form = true;
                }
            }
            (Line::Adds(paths), Some(patch)) => {
                patch.adds.extend(paths.split_whitespace().map(Path::new))
            }
            (Line::Keeps, Some(patch)) => patch.is_in_stock = true,
            _ => {}
        }
    }
    Ok(selection)
}

impl Selection {
    /// Those that are `wanted`, by name.
    pub fn files(&self, wanted: impl Fn(&Patch) -> bool) -> Files {
        let mut files = Files::default();
        for patch in self.patches.iter().filter(|patch| wanted(patch)) {
            files.add(patch.name, patch.text.clone().into_bytes());
        }
        files
    }
}

/// A file in `patches/`.
pub(crate) fn text(path: &str) -> Result<&'static str> {
    PATCHES
        .get_file(path)
        .and_then(|file| file.contents_utf8())
        .with_context(|| format!("there is no {path}"))
}

/// Every patch and form, for whichever tree, by its path in `patches/`.
pub(crate) fn all() -> Files {
    let mut all = Files::default();
    all.add_embedded("", &PATCHES);
    all.0.retain(|path, _| path.extension().is_some_and(|it| it == "patch" || it == "diff"));
    all
}

impl<'a> Feature<'a> {
    fn parse(words: &'a str) -> Self {
        let (file, text) = first_word(words);
        Self { file, text }
    }

    fn is_in(&self, root: &Path) -> bool {
        std::fs::read(root.join(self.file))
            .is_ok_and(|content| String::from_utf8_lossy(&content).contains(self.text))
    }
}

fn lines() -> Result<Vec<Line<'static>>> {
    let lines = text("series")?.lines().map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(parse).collect()
}

fn parse(line: &str) -> Result<Line<'_>> {
    let test = |text| {
        let (word, feature) = first_word(text);
        ensure!(matches!(word, "" | "if" | "unless"), "the series file has a bad line: {line}");
        Ok((!word.is_empty()).then(|| (Feature::parse(feature), word == "if")))
    };
    Ok(match first_word(line) {
        ("fixes", _) => Line::Part(Part::Fixes),
        ("required", _) => Line::Part(Part::Required),
        ("optional", part) => Line::Part(Part::Optional(part)),
        ("needs", feature) => Line::Needs(Feature::parse(feature)),
        ("adds", paths) => Line::Adds(paths),
        ("keeps", _) => Line::Keeps,
        (word @ ("with" | "else"), rest) => {
            let (name, rest) = first_word(rest);
            Line::Form { name, test: test(rest)?, is_else: word == "else" }
        }
        (name, rest) => Line::Patch(name, test(rest)?),
    })
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::patch::hunk;

    #[test]
    fn the_series_lists_each_patch_once() {
        let path = |line| match line {
            Line::Patch(name, _) => Some(Path::new(name).to_owned()),
            Line::Form { name, .. } => Some(Path::new("forms").join(name)),
            _ => None,
        };
        let mut listed: Vec<_> = lines().unwrap().into_iter().filter_map(path).collect();
        assert!(listed.iter().filter(|path| !path.starts_with("forms")).is_sorted());
        listed.sort();
        assert_eq!(listed, Vec::from_iter(all().0.into_keys()));
    }

    /// Otherwise a patched tree would be given other patches than it had.
    #[test]
    fn no_patch_changes_the_answer_to_a_test() {
        let hunks = hunk::known();
        for line in lines().unwrap() {
            let (Line::Needs(feature)
            | Line::Patch(_, Some((feature, _)))
            | Line::Form { test: Some((feature, _)), .. }) = line
            else {
                continue;
            };
            for hunk in hunks.iter().filter(|hunk| hunk.file == Path::new(feature.file)) {
                let [before, after] = [&hunk.before, &hunk.after]
                    .map(|lines| String::from_utf8_lossy(lines).contains(feature.text));
                assert_eq!(before, after, "{}", feature.text);
            }
        }
    }
}
