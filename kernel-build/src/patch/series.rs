//! Which of our patches a tree gets. `patches/series` says so, and explains its own format.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use include_dir::{Dir, include_dir};

use crate::host::files::Files;

static PATCHES: Dir = include_dir!("$CARGO_MANIFEST_DIR/patches");

/// The patches for one tree.
#[derive(Debug, Default)]
pub(crate) struct Selection {
    /// By file name.
    pub patches: Files,
    /// A sentence for each optional part that the tree cannot have.
    pub left_out: Vec<String>,
}

/// A test of a tree: whether `file` has `text` in it.
#[derive(Clone, Copy)]
struct Feature<'a> {
    file: &'a str,
    text: &'a str,
}

enum Line<'a> {
    Optional(&'a str),
    Needs(Feature<'a>),
    /// Its path, and perhaps a feature with whether a tree must have it or lack it.
    Patch(&'a str, Option<(Feature<'a>, bool)>),
}

/// The patches for the tree at `root`, whether or not it has them already.
pub(crate) fn select(root: &Path) -> Result<Selection> {
    let mut selection = Selection::default();
    let (mut optional, mut possible) = (None, true);
    for line in lines()? {
        match line {
            Line::Optional(part) => (optional, possible) = (Some(part), true),
            Line::Needs(feature) if possible && !feature.is_in(root) => {
                let lack = format!("{} has no `{}`", feature.file, feature.text);
                let Some(part) = optional else {
                    bail!("the backends would not build in this kernel, whose {lack}");
                };
                selection.left_out.push(format!("Left out {part}: this kernel's {lack}."));
                possible = false;
            }
            Line::Patch(path, condition)
                if possible && condition.is_none_or(|(it, wanted)| it.is_in(root) == wanted) =>
            {
                let patch =
                    PATCHES.get_file(path).with_context(|| format!("there is no {path}"))?;
                let name = patch.path().file_name().unwrap_or_default();
                selection.patches.0.entry(name.into()).or_insert(patch.contents().into());
            }
            _ => {}
        }
    }
    Ok(selection)
}

/// Every patch, for whichever tree, by its path in `patches/`.
pub(crate) fn all() -> Files {
    let mut all = Files::default();
    all.add_embedded("", &PATCHES);
    all.0.retain(|path, _| path.extension().is_some_and(|extension| extension == "patch"));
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
    let series = PATCHES.get_file("series").and_then(|file| file.contents_utf8());
    let lines = series.context("there is no series file")?.lines().map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(parse).collect()
}

fn parse(line: &str) -> Result<Line<'_>> {
    Ok(match first_word(line) {
        ("optional", part) => Line::Optional(part),
        ("needs", feature) => Line::Needs(Feature::parse(feature)),
        (path, "") => Line::Patch(path, None),
        (path, condition) => {
            let (word, feature) = first_word(condition);
            ensure!(matches!(word, "if" | "unless"), "the series file has a bad line: {line}");
            Line::Patch(path, Some((Feature::parse(feature), word == "if")))
        }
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
        let path =
            |line| if let Line::Patch(path, _) = line { Some(Path::new(path)) } else { None };
        let mut listed: Vec<_> = lines().unwrap().into_iter().filter_map(path).collect();
        listed.sort();
        assert_eq!(listed, Vec::from_iter(all().0.keys()));
    }

    /// Otherwise a patched tree would be given other patches than it had.
    #[test]
    fn no_patch_changes_the_answer_to_a_test() {
        let hunks = hunk::known();
        for line in lines().unwrap() {
            let (Line::Needs(feature) | Line::Patch(_, Some((feature, _)))) = line else {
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
