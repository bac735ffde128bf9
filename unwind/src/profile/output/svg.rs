//! A flame graph.
//!
//! inferno lays out every box before it drops those too narrow to see, which takes gigabytes when
//! most stacks differ. So each stack is first cut where it gets too narrow. Its weight stays with
//! the last box that is left, so no width changes.

use std::array;
use std::io::Write;

use inferno::flamegraph::color::{Color, PaletteMap};
use inferno::flamegraph::{self, Options};

use super::Style;
use super::folded::{Folded, Named, Owner, field};
use crate::profile::collect::Totals;
use crate::profile::comparison::{Noise, check_events, lasting_name};
use crate::profile::stacks::{Node, RunningSums, unpack};
use crate::profile::traces::Traces;
use crate::text::OneLine;
use crate::weight::Amount;
use crate::{Error, Weight};

/// The narrowest box, in percent of the whole. It doubles while the picture is over the limits,
/// but not beyond 1%.
const MIN_WIDTH: f64 = 0.01;
const MAX_BOXES: usize = 250_000;
const MAX_TEXT: usize = 64 << 20;
/// The characters of a command that fit the title.
const MAX_COMMAND: usize = 80;

const COLOURS: &str =
    "Red: the program. Yellow: libraries. Blue: the kernel. Green: code made at run time.";
const COLOURS_OF_CHANGE: &str = "Widths are the new recording's. Red: more in the function itself. Blue: less. White: within noise.";

pub fn write(traces: &mut impl Traces, style: Style, out: &mut impl Write) -> Result<(), Error> {
    let mut palette = PaletteMap::default();
    let (named, totals) = Named::collect(traces, style, |name, owner| {
        let field = marked(name, owner);
        palette.insert(&field, colour(name, owner));
        field
    })?;
    let folded = Folded::new([named], style.reverse);
    let line = |(stack, [amount]): Cut<1>| line(&folded, stack, amount.get(totals.weight));
    let lines = cuts(&folded, &totals)?.into_iter().map(line).collect();
    drop(folded);
    palette.insert("", colour("", Owner::Nobody));
    draw(lines, &totals, style, Some(&mut palette), out)
}

/// The threads are merged, since a program's name often differs between its builds.
pub fn draw_difference(
    [old, new]: [&mut impl Traces; 2],
    style: Style,
    out: &mut impl Write,
) -> Result<(), Error> {
    let style =
        Style { merge_threads: true, weight: style.weight.or(Some(Weight::Period)), ..style };
    let field = |name: &str, owner| marked(&lasting_name(name), owner);
    let (old, old_totals) = Named::collect(old, style, field)?;
    let (new, totals) = Named::collect(new, style, field)?;
    check_events([&old_totals, &totals])?;
    let folded = Folded::new([old, new], style.reverse);
    let cuts = cuts(&folded, &totals)?;

    // A function's change may be spread over many boxes, in each of which it could be chance.
    let last = |stack: &[u8]| unpack(stack).last().map_or(0, |field| 1 + field as usize);
    let mut by_function = vec![[Amount::default(); 2]; 1 + folded.fields.len()];
    for &(stack, amounts) in &cuts {
        by_function[last(stack)].iter_mut().zip(amounts).for_each(|(sum, amount)| *sum += amount);
    }
    let noise = Noise::new(&totals, cuts.len() + by_function.len());
    let line = |(stack, both): Cut<2>| {
        let [old, new] = both.map(|amount| amount.get(totals.weight));
        let is_noise = noise.covers(both) && noise.covers(by_function[last(stack)]);
        format!("{} {new}", line(&folded, stack, if is_noise { new } else { old }))
    };
    draw(cuts.into_iter().map(line).collect(), &totals, style, None, out)
}

/// inferno does not show these endings, which keep apart two functions of one name.
fn marked(name: &str, owner: Owner) -> String {
    field(name)
        + match owner {
            Owner::Program => "",
            Owner::Library => "_[i]",
            Owner::Kernel => "_[k]",
            Owner::Generated => "_[j]",
            Owner::Nobody => "_[w]",
        }
}

/// The shade follows the name, so that neighbours differ and a function has the same in every
/// graph.
fn colour(name: &str, owner: Owner) -> Color {
    let shade = (crc32fast::hash(name.as_bytes()) % 36) as u8;
    let (r, g, b) = match owner {
        Owner::Program => (250, 105 + shade, 90 + shade),
        Owner::Library => (215 + shade, 195 + shade, 70),
        Owner::Kernel => (110 + shade, 160 + shade, 240),
        Owner::Generated => (90 + shade, 205, 100 + shade),
        Owner::Nobody => (185 + shade, 185 + shade, 185 + shade),
    };
    Color { r, g, b }
}

fn line<const N: usize>(folded: &Folded<N>, stack: &[u8], weight: u64) -> String {
    // An empty one has the weight that is too scattered for even one box.
    if stack.is_empty() { format!("[narrow] {weight}") } else { folded.line(stack, weight) }
}

/// Without a palette, the lines have two weights, which give the colours.
fn draw(
    lines: Vec<String>,
    totals: &Totals,
    style: Style,
    palette: Option<&mut PaletteMap>,
    out: &mut impl Write,
) -> Result<(), Error> {
    let mut options = Options::default();
    // As a flame chart, the lines are drawn as they come, from right to left. Otherwise inferno
    // sorts them as text, which puts `f.cold` between `f` and `f;g` and so splits the box of `f`.
    (options.deterministic, options.flame_chart, options.min_width) = (true, true, 0.0);
    options.title = title(totals, style.reverse);
    options.subtitle = Some(if palette.is_some() { COLOURS } else { COLOURS_OF_CHANGE }.into());
    (options.count_name, options.palette_map) = (totals.unit().into(), palette);
    flamegraph::from_lines(&mut options, lines.iter().rev().map(String::as_str), out)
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

/// The start of a stack, and the samples of each recording that are in no box above it.
type Cut<'a, const N: usize> = (&'a [u8], [Amount; N]);

/// What is wide enough to draw in the last recording, which has these `totals`. In order.
fn cuts<'a, const N: usize>(
    folded: &'a Folded<N>,
    totals: &Totals,
) -> Result<Vec<Cut<'a, N>>, Error> {
    let (stacks, total) = (&folded.stacks[..], totals.amount.get(totals.weight));
    if total == 0 {
        return Err(Error::NoSamples);
    }
    let sums: [_; N] =
        array::from_fn(|number| RunningSums::new(stacks.iter().map(|it| it.1[number])));
    let mut min_width = MIN_WIDTH;
    loop {
        let is_wide = |node: &Node| {
            sums[N - 1].of(node).get(totals.weight) as f64 >= total as f64 * min_width / 100.0
        };
        // The text is about the bytes that the cuts take as lines.
        let (mut cuts, mut boxes, mut all_text) = (Vec::new(), 0, 0);
        let mut todo = vec![(Node::root(stacks), 0)];
        while let Some((node, text)) = todo.pop() {
            let mut own = sums.each_ref().map(|sums| sums.of(&node));
            for (field, child) in node.children(stacks).filter(|(_, child)| is_wide(child)) {
                own = array::from_fn(|number| own[number] - sums[number].of(&child));
                todo.push((child, text + folded.fields[field as usize].len() + 1));
            }
            boxes += 1;
            if own.iter().any(|amount| amount.get(totals.weight) > 0) {
                cuts.push((&stacks[node.stacks.start].0[..node.len], own));
                all_text += text;
            }
        }
        if (boxes <= MAX_BOXES && all_text <= MAX_TEXT) || 2.0 * min_width > 1.0 {
            return Ok(cuts);
        }
        min_width *= 2.0;
    }
}
