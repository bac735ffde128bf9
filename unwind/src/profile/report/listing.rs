//! A function's source, with each line's share. A file is shown only if it may be the one that was
//! compiled.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::fs;
use std::path::{Path, PathBuf};

use md5::{Digest, Md5};
use serde::Serialize;

use super::cost::Cost;
use super::entries::Entries;
use crate::Error;
use crate::locations::Declaration;
use crate::profile::collect::Totals;
use crate::profile::comparison::lasting_name;
use crate::text::OneLine;
use crate::weight::Amount;

const LARGEST_FILE: u64 = 16 << 20;
/// How many lines after the last sampled one the function's end is looked for.
const LONGEST_TAIL: usize = 200;

#[derive(Debug, Serialize)]
pub struct Listing {
    source_of: String,
    /// Several functions may share a name.
    files: Vec<Part>,
}

#[derive(Debug, Serialize)]
struct Part {
    file: String,
    /// Whether the file has the checksum that the debugging information has for it.
    checked: bool,
    /// Why there is no text.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
    lines: Vec<Line>,
}

#[derive(Debug, Serialize)]
struct Line {
    line: u32,
    #[serde(flatten)]
    cost: Cost,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
}

/// The self and the total samples of each line. Line 0 has what the compiler gave no line.
type Shares = BTreeMap<u32, [Amount; 2]>;

impl Listing {
    pub fn new(
        entries: &Entries,
        function: &str,
        map: &[(PathBuf, PathBuf)],
        totals: &Totals,
    ) -> Result<Self, Error> {
        let is_it = |name: &str| name == function || lasting_name(name) == function;
        let own: Vec<_> =
            entries.iter().filter(|it| it.0.function.as_deref().is_some_and(is_it)).collect();
        let mut by_function = BTreeMap::<_, (Declaration, Shares)>::new();
        for (entry, sums) in &own {
            let Some(file) = entry.file.as_deref() else { continue };
            let declared = entry.declared.as_deref().copied().unwrap_or_default();
            let key = (file, declared.start_line, &entry.module);
            let (_, shares) = by_function.entry(key).or_insert((declared, Shares::new()));
            let [own, total] = shares.entry(entry.line.unwrap_or(0)).or_default();
            *own += sums.own;
            *total += sums.total;
        }
        if by_function.is_empty() {
            return Err(if own.is_empty() {
                entries.unknown_function(function)
            } else {
                Error::NoLines(function.into())
            });
        }
        let parts = by_function.into_iter().map(|((file, ..), (declared, shares))| {
            Part::new(function, file, declared, &shares, map, totals)
        });
        let mut files: Vec<Part> = parts.collect();
        files.sort_by_key(|part| {
            Reverse(part.lines.iter().map(|line| u128::from(line.cost.total)).sum::<u128>())
        });
        Ok(Self { source_of: function.into(), files })
    }
}

impl Part {
    fn new(
        function: &str,
        file: &str,
        declared: Declaration,
        shares: &Shares,
        map: &[(PathBuf, PathBuf)],
        totals: &Totals,
    ) -> Self {
        let mapped = map
            .iter()
            .find_map(|(from, to)| Some(to.join(Path::new(file).strip_prefix(from).ok()?)));
        let path: PathBuf = mapped.as_deref().unwrap_or(file.as_ref()).components().collect();
        let sampled = || shares.keys().map(|&line| line as usize).filter(|&line| line != 0);
        let (first, last) = (sampled().next().unwrap_or(1), sampled().next_back().unwrap_or(0));
        // A function that includes another file has lines there, but not its start.
        let start =
            declared.start_line.map(|line| line as usize).filter(|line| (1..=first).contains(line));
        let text = read(&path, declared, mapped.is_some()).and_then(|text| {
            let lines: Vec<String> = text.lines().map(String::from).collect();
            let has_start =
                start.and_then(|it| lines.get(it - 1)).is_none_or(|it| may_define(it, function));
            let fits = declared.md5.is_some() || last <= lines.len() && has_start;
            fits.then_some(lines).ok_or_else(|| differs("the function is not at its lines"))
        });
        let mut numbers: Vec<u32> = shares.keys().copied().collect();
        if let Ok(lines) = &text {
            let first = start.unwrap_or(first);
            numbers.extend((first..=end_of_function(lines, first, last)).map(|line| line as u32));
            numbers.sort_unstable();
            numbers.dedup();
        }
        let line = |line: u32| {
            let [own, total] = shares.get(&line).copied().unwrap_or_default();
            Line {
                line,
                cost: Cost::new(own, total, totals),
                text: text
                    .as_ref()
                    .ok()
                    .and_then(|it| it.get((line as usize).checked_sub(1)?).cloned()),
            }
        };
        Self {
            lines: numbers.into_iter().map(line).collect(),
            file: path.to_string_lossy().into(),
            checked: text.is_ok() && declared.md5.is_some(),
            problem: text.err(),
        }
    }
}

fn differs(sign: &str) -> String {
    format!(
        "it is not the file that was compiled, since {sign}; give that one with --source-map FROM=TO"
    )
}

/// With `is_named` the user has said where the file is, and its date is that of a checkout.
fn read(path: &Path, declared: Declaration, is_named: bool) -> Result<String, String> {
    let missing = |why: &dyn Display| {
        format!("it cannot be read ({why}); give its folder with --source-map FROM=TO")
    };
    let status = fs::metadata(path).map_err(|error| missing(&error.kind()))?;
    if !status.is_file() || status.len() > LARGEST_FILE {
        return Err(missing(&"not a file of at most 16 MiB"));
    }
    let bytes = fs::read(path).map_err(|error| missing(&error.kind()))?;
    let is_newer =
        declared.built.zip(status.modified().ok()).is_some_and(|(built, written)| written > built);
    match declared.md5 {
        Some(md5) if Md5::digest(&bytes)[..] != md5 => Err(differs("its checksum is another")),
        None if is_newer && !is_named => Err(
            "it was written after the binary; if its lines have not moved, name its folder with --source-map DIR=DIR".into(),
        ),
        _ => Ok(String::from_utf8_lossy(&bytes).into()),
    }
}

/// Whether `line` has the function's name, or a macro that could make it.
fn may_define(line: &str, function: &str) -> bool {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let function = lasting_name(function);
    let name = function.rsplit([':', '.']).next().unwrap_or_default();
    let is_macro = |before: &str| {
        let word = before.trim_end().rsplit(|c| !is_in_word(c)).next().unwrap_or_default();
        word.contains(char::is_uppercase) && !word.contains(char::is_lowercase)
    };
    // Operators, closures and instances of templates are written otherwise.
    !name.chars().all(is_in_word)
        || name.starts_with("func")
        || line.contains(name)
        || line.split_once('(').is_some_and(|it| is_macro(it.0))
}

/// Debugging information has no such line. It is the next brace that is indented as the start is.
fn end_of_function(lines: &[String], first: usize, last: usize) -> usize {
    let Some(start) = lines.get(first - 1) else { return last };
    let indent = &start[..start.len() - start.trim_start().len()];
    let is_end = |line: &String| line.strip_prefix(indent).is_some_and(|it| it.starts_with('}'));
    let mut tail = lines.iter().skip(last.saturating_sub(1)).take(LONGEST_TAIL);
    if first == last && start.trim_end().ends_with('}') {
        last
    } else {
        last + tail.position(is_end).unwrap_or(0)
    }
}

impl Display for Listing {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, Part { file, checked, problem, lines }) in self.files.iter().enumerate() {
            let remark = match (problem, checked) {
                (Some(problem), _) => format!(" is not shown: {problem}"),
                (None, true) => ", which has the checksum of the compiled file".into(),
                (None, false) => ", for which the binary has no checksum".into(),
            };
            writeln!(
                f,
                "{}{}{remark}\n   Self    Total   Line",
                if index > 0 { "\n" } else { "" },
                OneLine(file)
            )?;
            for line in lines {
                let share = |weight, percent: f64| {
                    if weight > 0 { format!("{percent:6.2}%") } else { String::new() }
                };
                let Cost { own, own_percent, total, total_percent } = line.cost;
                let (own, total) = (share(own, own_percent), share(total, total_percent));
                let number = if line.line == 0 { "?".into() } else { line.line.to_string() };
                let text = line.text.as_deref().unwrap_or_default().replace('\t', "    ");
                writeln!(
                    f,
                    "{}",
                    format!("{own:7}  {total:7}  {number:>5}  {}", OneLine(&text)).trim_end()
                )?;
            }
        }
        Ok(())
    }
}
