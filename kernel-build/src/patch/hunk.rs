//! Finds our changes in a kernel's files and takes them out, one hunk at a time.
//!
//! Version control and interrupted runs leave any mixture of patched and unpatched files, and may
//! take away the record of what was applied. So each hunk is looked for by its own text.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::PathBuf;

use include_dir::{Dir, include_dir};

use crate::patch::series;

/// What earlier releases applied, for trees that have lost their record of it.
static RELEASED: Dir = include_dir!("$CARGO_MANIFEST_DIR/released");

/// How the names that we add to the kernel's files start, in either case. The kernel has none.
const OUR_PREFIXES: [&str; 2] = ["perf_regs_", "config_perf_regs_"];

/// One change to a file: whole lines, with their context.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Hunk {
    pub file: PathBuf,
    pub before: Vec<u8>,
    pub after: Vec<u8>,
    added: Vec<Vec<u8>>,
}

impl Hunk {
    /// The hunks of a unified diff.
    pub fn all_of(patch: &[u8]) -> Vec<Self> {
        let (mut hunks, mut file) = (Vec::<Self>::new(), None);
        let mut in_hunk = false;
        for line in patch.split_inclusive(|&byte| byte == b'\n') {
            if let Some(path) = line.strip_prefix(b"+++ b/") {
                file = Some(PathBuf::from(String::from_utf8_lossy(path).trim_end()));
            } else if let (true, Some(file)) = (line.starts_with(b"@@ "), &file) {
                hunks.push(Self { file: file.clone(), ..Self::default() });
                in_hunk = true;
            } else if line.starts_with(b"--- a/") || line == b"-- \n" {
                in_hunk = false;
            } else if let (true, Some(hunk)) = (in_hunk, hunks.last_mut()) {
                hunk.push(line);
            }
        }
        hunks
    }

    fn push(&mut self, line: &[u8]) {
        match line {
            [b'-', text @ ..] => self.before.extend(text),
            [b'+', text @ ..] => {
                self.after.extend(text);
                self.added.push(text.to_owned());
            }
            // Editors strip the space from an empty line of context.
            [b' ', text @ ..] | text @ [b'\n'] => {
                self.before.extend(text);
                self.after.extend(text);
            }
            _ => {}
        }
    }

    /// Whether `content` has this change.
    pub fn is_in(&self, content: &[u8]) -> bool {
        find_lines(content, &self.after).is_some()
    }

    /// Whether `content` has the lines that this adds, though neither its old text nor its new.
    pub fn is_stranded_in(&self, content: &[u8]) -> bool {
        let has = |lines: &Vec<u8>| find_lines(content, lines).is_some();
        !self.added.is_empty() && self.added.iter().all(has) && !has(&self.before)
    }
}

/// The hunks of this release and of earlier ones, for every kernel version.
pub(crate) fn known() -> Vec<Hunk> {
    let mut patches = series::all();
    patches.add_embedded("", &RELEASED);
    patches.0.values().flat_map(|patch| Hunk::all_of(patch)).collect()
}

/// Undoes those of `hunks` that `content` has, and gives the others back.
pub(crate) fn take_out<'a>(content: &mut Vec<u8>, mut hunks: Vec<&'a Hunk>) -> Vec<&'a Hunk> {
    // One release's hunk may be a part of another's, and one patch may lie on top of another.
    hunks.sort_by_key(|hunk| Reverse(hunk.after.len()));
    loop {
        let count = hunks.len();
        hunks.retain(|hunk| {
            let Some(start) = find_lines(content, &hunk.after) else { return true };
            content.splice(start..start + hunk.after.len(), hunk.before.iter().copied());
            false
        });
        if hunks.len() == count {
            return hunks;
        }
    }
}

/// The first name of ours in `content`: one that has our prefix and that one of `hunks` adds.
pub(crate) fn our_name_in(content: &[u8], hunks: &[&Hunk]) -> Option<String> {
    let added = hunks.iter().flat_map(|hunk| &hunk.added).map(|it| String::from_utf8_lossy(it));
    let added: String = added.collect();
    let words = added.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let is_ours = |word: &&str| OUR_PREFIXES.iter().any(|it| word.to_lowercase().starts_with(it));
    let names: BTreeSet<_> = words.filter(is_ours).collect();
    let is_there = |name: &&str| memchr::memmem::find(content, name.as_bytes()).is_some();
    names.into_iter().find(is_there).map(str::to_owned)
}

/// Where `lines` start in `content`, as whole lines.
fn find_lines(content: &[u8], lines: &[u8]) -> Option<usize> {
    let mut starts = memchr::memmem::find_iter(content, lines);
    starts.find(|&start| !lines.is_empty() && (start == 0 || content[start - 1] == b'\n'))
}
