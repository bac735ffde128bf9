//! The names of the cases, each with a line about it. They are known without building a kernel.

use std::collections::BTreeSet;
use std::ffi::OsStr;

use include_dir::{Dir, File, include_dir};
use perf_regs_kernel_build::Target;
use serde::Serialize;
use wildmatch::WildMatch;

use super::Case;
use super::case::{GUEST, behaviour};

static LISTS: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/suite/cases");

/// A case, for all of a target's ABIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Entry {
    /// Its name. Most cases run for each ABI, as `NAME/ABI`.
    pub name: &'static str,
    /// What it checks.
    pub about: &'static str,
}

/// The cases of any of `targets` that `filter` matches, leaving aside the ABI in it.
pub fn matching(targets: &[&Target], filter: &str) -> Vec<Entry> {
    let pattern = WildMatch::new_case_insensitive(behaviour(filter.trim()));
    of(targets).into_iter().filter(|entry| pattern.matches(entry.name)).collect()
}

fn of(targets: &[&Target]) -> Vec<Entry> {
    let is_wanted = |name: &OsStr| {
        let is_for = |it: &&Target| {
            let has_vectors = !it.registers.vector_banks.is_empty();
            name == it.kbuild.folder || name == it.name || (name == "vectors" && has_vectors)
        };
        name == "all" || targets.iter().any(is_for)
    };
    let lists = LISTS.files().filter(|list| list.path().file_stem().is_some_and(is_wanted));
    lists.flat_map(rows).map(|(name, about)| Entry { name, about }).collect()
}

/// The first word and the rest of each line that is no comment.
pub(super) fn rows(list: &'static File) -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = list.contents_utf8().unwrap_or_default().lines();
    let rows = lines.filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' '));
    rows.map(|(first, rest)| (first, rest.trim_start()))
}

/// A failure, unless `cases` are the listed ones. Those that are `optional` may be missing.
pub(super) fn check(
    target: &Target,
    cases: &[Case],
    optional: impl Fn(&str) -> bool,
) -> Option<Case> {
    let listed: BTreeSet<_> = of(&[target]).iter().map(|entry| entry.name).collect();
    let seen: BTreeSet<_> = cases.iter().map(|case| behaviour(&case.name)).collect();
    let problems: Vec<_> = listed
        .symmetric_difference(&seen)
        .filter(|name| !optional(name))
        .map(|name| match seen.contains(name) {
            true => format!("the case {name} has no line in suite/cases/"),
            false => format!("the case {name} gave no result"),
        })
        .collect();
    let failure = Case { target: target.name, ..Case::failed(GUEST, &problems.join("\n")) };
    (!problems.is_empty()).then_some(failure)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::suite::Verdict;

    #[test]
    fn every_line_is_for_some_target() {
        assert_eq!(of(&Vec::from_iter(Target::ALL)).len(), LISTS.files().flat_map(rows).count());
    }

    #[test]
    fn a_case_can_neither_vanish_nor_go_unlisted() {
        let target = Target::named("mips").unwrap();
        let passed = |name: &str| Case::new(&format!("{name}/o32"), Verdict::Passed, "");
        let mut cases: Vec<_> = of(&[target]).iter().map(|entry| passed(entry.name)).collect();
        assert_eq!(check(target, &cases, |_| false), None);

        cases.retain(|case| case.name != "k0_k1/o32");
        cases.push(passed("new"));
        assert_eq!(
            check(target, &cases, |_| false).unwrap().messages,
            ["the case k0_k1 gave no result", "the case new has no line in suite/cases/"]
        );
    }
}
