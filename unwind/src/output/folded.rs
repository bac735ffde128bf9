//! Stacks counted by the names of their frames, as lines or as a flame graph.

use std::io::{self, Write};

use foldhash::HashMap;
use inferno::flamegraph::{self, Options};

use super::OneLine;
use crate::Error;
use crate::names::{NameId, Names};
use crate::sites::Site;

#[derive(Default)]
pub struct Counter {
    counts: HashMap<Box<[NameId]>, u64>,
    stack: Vec<NameId>,
}

impl Counter {
    /// Counts a stack that comes innermost first.
    pub fn add<'a>(&mut self, comm: NameId, sites: impl Iterator<Item = &'a Site>) {
        self.stack.clear();
        for site in sites {
            if !site.inlined.is_empty() {
                self.stack.extend(&site.inlined);
            }
            self.stack.push(site.label);
        }
        self.stack.push(comm);
        match self.counts.get_mut(&self.stack[..]) {
            Some(count) => *count += 1,
            None => _ = self.counts.insert(self.stack[..].into(), 1),
        }
    }

    /// Names that are written alike become one, and their ids follow the alphabet.
    pub fn finish(self, names: &Names) -> Folded {
        let fields: Vec<String> = names.all.iter().map(|name| field(name)).collect();
        let mut sorted = fields.clone();
        sorted.sort_unstable();
        sorted.dedup();
        let rank = |field| sorted.partition_point(|other| other < field) as NameId;
        let ranks: Vec<NameId> = fields.iter().map(rank).collect();

        let mut stacks: Vec<_> = self.counts.into_iter().collect();
        for (stack, _) in &mut stacks {
            stack.reverse();
            stack.iter_mut().for_each(|id| *id = ranks[*id as usize]);
        }
        stacks.sort_unstable();
        stacks.dedup_by(|(stack, count), (kept, total)| {
            let is_same = stack == kept;
            *total += if is_same { *count } else { 0 };
            is_same
        });
        Folded { fields: sorted, stacks }
    }
}

pub struct Folded {
    fields: Vec<String>,
    /// Outermost first, each with its count.
    stacks: Vec<(Box<[NameId]>, u64)>,
}

impl Folded {
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        self.lines().try_for_each(|line| writeln!(out, "{line}"))
    }

    pub fn draw(&self, out: &mut impl Write) -> Result<(), Error> {
        if self.stacks.is_empty() {
            return Err(Error::NoSamples);
        }
        let mut options = Options::default();
        options.deterministic = true;
        let lines: Vec<String> = self.lines().collect();
        flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)
            .map_err(Error::Write)
    }

    fn lines(&self) -> impl Iterator<Item = String> {
        self.stacks.iter().map(|(stack, count)| {
            let fields: Vec<&str> = stack.iter().map(|&id| &self.fields[id as usize][..]).collect();
            format!("{} {count}", fields.join(";"))
        })
    }
}

/// The format has no escapes. Its readers split at `;`, skip a line that starts with `# `, and take
/// a number after a space for one more count.
fn field(name: &str) -> String {
    let mut field = OneLine(name.trim()).to_string().replace(';', ":");
    if field.is_empty() || field.starts_with("# ") {
        field.insert(0, '_');
    }
    match field.rsplit_once(' ') {
        Some((front, last)) if last.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') => {
            format!("{front}_{last}")
        }
        _ => field,
    }
}
