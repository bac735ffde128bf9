//! A flame graph.
//!
//! inferno lays out every box before it drops those too narrow to see, which takes gigabytes when
//! most stacks differ. So each stack is first cut where it gets too narrow. Its weight stays with
//! the last box that is left, so no width changes.

use std::io::Write;
use std::ops::Range;

use inferno::flamegraph::{self, Options};

use super::Style;
use super::folded::Folded;
use crate::Error;
use crate::profile::collect::Totals;
use crate::profile::stacks::split_first;
use crate::profile::traces::Traces;
use crate::text::OneLine;

/// The narrowest box, in percent of the whole. It doubles while the picture is over the limits,
/// but not beyond 1%.
const MIN_WIDTH: f64 = 0.01;
const MAX_BOXES: usize = 250_000;
const MAX_TEXT: usize = 64 << 20;
/// The characters of a command that fit the title.
const MAX_COMMAND: usize = 80;

pub fn write(traces: &mut impl Traces, style: Style, out: &mut impl Write) -> Result<(), Error> {
    let (folded, totals) = Folded::collect(traces, style)?;
    let total = totals.amount.get(totals.weight);
    if total == 0 {
        return Err(Error::NoSamples);
    }
    let mut min_width = MIN_WIDTH;
    let cuts = loop {
        let outline = Outline::of(&folded, total as f64 * min_width / 100.0);
        if (outline.boxes <= MAX_BOXES && outline.text <= MAX_TEXT) || 2.0 * min_width > 1.0 {
            break outline.cuts;
        }
        min_width *= 2.0;
    };
    // As a flame chart, the lines are drawn as they come, from right to left. Otherwise inferno
    // sorts them as text, which puts `f.cold` between `f` and `f;g` and so splits the box of `f`.
    let line = |&(stack, weight): &(&[u8], u64)| match stack {
        // The weight that is too scattered for even one box.
        &[] => format!("[narrow] {weight}"),
        stack => folded.line(stack, weight),
    };
    let lines: Vec<String> = cuts.iter().rev().map(line).collect();
    drop(folded);

    let mut options = Options::default();
    (options.deterministic, options.flame_chart, options.min_width) = (true, true, 0.0);
    options.title = title(&totals, style.reverse);
    options.count_name = totals.unit().into();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)
        .map_err(Error::Write)
}

fn title(totals: &Totals, is_reversed: bool) -> String {
    let mut command: String = totals.command.chars().take(MAX_COMMAND).collect();
    if command.len() < totals.command.len() {
        command.push('…');
    }
    let callers = if is_reversed { ", callers above" } else { "" };
    format!("{}: {} in {}{callers}", OneLine(&command), OneLine(&totals.event), totals.unit())
}

/// What is wide enough to draw.
#[derive(Default)]
struct Outline<'a> {
    /// The start of a stack, and the weight that is in no box above it. In order.
    cuts: Vec<(&'a [u8], u64)>,
    boxes: usize,
    /// About the bytes that the cuts take as lines.
    text: usize,
}

/// A box: the stacks that start with the same `len` bytes. They lie together, being sorted.
struct Node {
    stacks: Range<usize>,
    len: usize,
    text: usize,
}

impl<'a> Outline<'a> {
    fn of(folded: &'a Folded, min_weight: f64) -> Self {
        let stacks = &folded.stacks;
        let mut before = vec![0];
        for (index, (_, weight)) in stacks.iter().enumerate() {
            before.push(before[index] + weight);
        }
        let weight_of = |range: &Range<usize>| before[range.end] - before[range.start];

        let mut outline = Self::default();
        let mut todo = vec![Node { stacks: 0..stacks.len(), len: 0, text: 0 }];
        while let Some(node) = todo.pop() {
            let mut own = weight_of(&node.stacks);
            // The children from last to first, so that the first is taken next.
            let Range { start: first, mut end } = node.stacks;
            while end > first
                && let Some((field, rest)) = split_first(&stacks[end - 1].0[node.len..])
            {
                let len = stacks[end - 1].0.len() - rest.len();
                let step = &stacks[end - 1].0[node.len..len];
                let is_before = |(stack, _): &(Box<[u8]>, u64)| &stack[node.len..] < step;
                let child = first + stacks[first..end].partition_point(is_before)..end;
                end = child.start;
                if weight_of(&child) as f64 >= min_weight {
                    own -= weight_of(&child);
                    let text = node.text + folded.fields[field as usize].len() + 1;
                    todo.push(Node { stacks: child, len, text });
                }
            }
            outline.boxes += 1;
            if own > 0 {
                outline.cuts.push((&stacks[first].0[..node.len], own));
                outline.text += node.text;
            }
        }
        outline
    }
}
