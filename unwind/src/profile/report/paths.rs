//! The paths to a function or from it: a list for programs, and a tree for people.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use super::entries::{Entries, STOPPED};
use super::entry::Entry;
use super::query::{Query, Way};
use crate::Error;
use crate::locations::Names;
use crate::profile::collect::Totals;
use crate::profile::stacks::{Node, RunningSums, unpack};
use crate::text::OneLine;
use crate::weight::Amount;

#[derive(Debug, Serialize)]
pub struct Paths {
    #[serde(flatten)]
    way: Way<String>,
    total_percent: f64,
    paths: Vec<Path>,
    /// The paths beyond the limit.
    #[serde(skip)]
    pub omitted: usize,
    #[serde(skip)]
    tree: Tree,
}

#[derive(Debug, Serialize)]
struct Path {
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<String>,
    weight: u64,
    percent: f64,
    /// It reaches the outermost function, or the innermost.
    whole: bool,
    /// The function, then its callers or its callees.
    frames: Vec<Entry>,
}

#[derive(Debug)]
struct Tree {
    /// The first is the root, which is not printed.
    twigs: Vec<Twig>,
    /// The branches beyond the limit.
    omitted: usize,
    width: usize,
}

#[derive(Debug, Default)]
struct Twig {
    label: String,
    percent: f64,
    /// Heaviest first.
    children: Vec<usize>,
}

impl Paths {
    pub fn new(
        entries: &mut Entries,
        way: Way<&str>,
        query: &Query,
        totals: &Totals,
        names: &Names,
    ) -> Result<Self, Error> {
        let (mut all, limit) = (entries.take_paths(), query.limit.unwrap_or(usize::MAX));
        let (Way::Callers(function) | Way::Callees(function)) = way;
        if all.is_empty() {
            return Err(entries.unknown_function(function));
        }
        let value = |number| Some(entries.values.as_ref()?.group_label(number, names));
        let has_values = usize::from(entries.values.is_some());
        let label = |number, level| match level {
            0 if has_values == 1 => value(number).unwrap_or_default(),
            _ => entries.in_path(number).map_or("? (the stack stopped early)".into(), Entry::label),
        };
        let levels = query.depth.unwrap_or(usize::MAX).saturating_add(1 + has_values);
        let tree = Tree {
            width: query.width.unwrap_or(usize::MAX),
            ..Tree::grow(&all, totals, levels, limit, label)
        };

        all.sort_by_key(|(_, amount)| Reverse(amount.get(totals.weight)));
        let path = |(packed, amount): &(Box<[u8]>, Amount)| {
            let numbers: Vec<u32> = unpack(packed).collect();
            Path {
                value: value(numbers[0]),
                weight: amount.get(totals.weight),
                percent: totals.percent(*amount),
                whole: numbers.last() != Some(&STOPPED),
                frames: numbers[has_values..]
                    .iter()
                    .filter_map(|&it| entries.in_path(it).cloned())
                    .collect(),
            }
        };
        Ok(Self {
            way: match way {
                Way::Callers(_) => Way::Callers(function.into()),
                Way::Callees(_) => Way::Callees(function.into()),
            },
            total_percent: tree.twigs[0].percent,
            paths: all.iter().take(limit).map(path).collect(),
            omitted: all.len().saturating_sub(limit),
            tree,
        })
    }
}

impl Tree {
    /// Takes the heaviest branch that it lacks, `limit` times, and follows it for at most `levels`.
    fn grow(
        sorted: &[(Box<[u8]>, Amount)],
        totals: &Totals,
        levels: usize,
        limit: usize,
        label: impl Fn(u32, usize) -> String,
    ) -> Self {
        let sums = RunningSums::new(sorted.iter().map(|it| it.1));
        let mut twigs =
            vec![Twig { percent: totals.percent(sums.of(&Node::root(sorted))), ..Twig::default() }];
        // Each is the weight, the stacks with their shared length, the number, its level and its
        // parent.
        let buds = |node: &Node, level: usize, parent: usize| -> BinaryHeap<_> {
            let bud = |(number, node): (u32, Node)| {
                let stacks = Reverse((node.stacks.start, node.stacks.end, node.len));
                (sums.of(&node).get(totals.weight), stacks, number, level, parent)
            };
            node.children(sorted).map(bud).collect()
        };
        let mut waiting = buds(&Node::root(sorted), 0, 0);
        for _ in 0..limit {
            let mut next = waiting.pop();
            if next.is_none() {
                break;
            }
            while let Some((_, Reverse((start, end, len)), number, level, parent)) = next.take() {
                let (node, index) = (Node { stacks: start..end, len }, twigs.len());
                let (mut own, mut label) = (buds(&node, level + 1, index), label(number, level));
                if level + 1 < levels {
                    next = own.pop();
                    waiting.append(&mut own);
                } else if !own.is_empty() {
                    label.push_str(" …");
                }
                twigs[parent].children.push(index);
                twigs.push(Twig {
                    label,
                    percent: totals.percent(sums.of(&node)),
                    children: Vec::new(),
                });
            }
        }
        Self { twigs, omitted: waiting.len(), width: usize::MAX }
    }

    /// Only a fork indents, so that a long chain of calls stays narrow.
    fn write(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut todo = vec![(0, String::new(), String::new())];
        while let Some((index, first, later)) = todo.pop() {
            let Twig { label, percent, children } = &self.twigs[index];
            if index != 0 {
                let line = format!("{percent:6.2}%  {first}{label}");
                match line.char_indices().nth(self.width.saturating_sub(1)) {
                    Some((end, _)) if line[end..].chars().count() > 1 => {
                        writeln!(f, "{}…", &line[..end])?
                    }
                    _ => writeln!(f, "{line}")?,
                }
            }
            for (from_end, &child) in children.iter().rev().enumerate() {
                let (own, below) = match (children.len(), from_end) {
                    (1, _) => ("", ""),
                    (_, 0) => ("└─ ", "   "),
                    _ => ("├─ ", "│  "),
                };
                todo.push((child, format!("{later}{own}"), format!("{later}{below}")));
            }
        }
        if self.omitted > 0 {
            writeln!(f, "and {} more branches; --limit 0 shows all", self.omitted)?;
        }
        Ok(())
    }
}

impl Display for Paths {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (word, function) = match &self.way {
            Way::Callers(function) => ("to", function),
            Way::Callees(function) => ("from", function),
        };
        writeln!(
            f,
            "{:6.2}%  in all, by the path {word} {}:",
            self.total_percent,
            OneLine(function)
        )?;
        self.tree.write(f)
    }
}
