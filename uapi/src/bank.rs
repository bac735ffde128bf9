// SPDX-License-Identifier: MIT OR Apache-2.0

use crate::RegMask;

/// The two lists in a block. Each has its own numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Registers that hold data.
    Vector,
    /// Those that say which lanes are active.
    Predicate,
}

/// Registers that have one name, such as `ymm`.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bank {
    /// A register's name is this and its number, unless there is only one.
    pub name: &'static str,
    /// The name of the extension, which stands for all of its banks.
    pub extension: &'static str,
    /// Which list they are in.
    pub kind: Kind,
    /// Their numbers there.
    pub numbers: RegMask,
    /// The words in each, or 0 if that depends on the CPU.
    pub words: u16,
    /// Whether an event gets all of them or none.
    pub is_whole: bool,
}

impl Bank {
    pub(crate) const fn new(name: &'static str, extension: &'static str, last: u32) -> Self {
        let numbers = RegMask::range(0, last);
        Self { name, extension, kind: Kind::Vector, numbers, words: 0, is_whole: false }
    }

    /// Those of its registers that `item` names.
    pub(crate) fn named(&self, item: &str) -> Option<RegMask> {
        let after_name = |text| strip_name(text, self.name);
        if item.eq_ignore_ascii_case(self.extension) || after_name(item) == Some("") {
            return Some(self.numbers);
        }
        let numbers = after_name(item).filter(|_| self.numbers.len() > 1)?;
        let (first, last) = numbers.split_once('-').unwrap_or((numbers, numbers));
        let (first, last) = (first.parse().ok()?, after_name(last).unwrap_or(last).parse().ok()?);
        (first <= last && self.numbers.contains(last))
            .then(|| if self.is_whole { self.numbers } else { RegMask::range(first, last) })
    }
}

fn strip_name<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let (start, rest) = text.trim_start_matches(['%', '$']).split_at_checked(name.len())?;
    start.eq_ignore_ascii_case(name).then_some(rest)
}
