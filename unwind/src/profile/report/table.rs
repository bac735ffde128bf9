//! Rows as text. Names come last in a row, since they can be very long.

use std::fmt::{self, Formatter};

use super::entry::Entry;
use super::query::By;

/// The first `numbers` columns are aligned to the right.
pub fn write(f: &mut Formatter<'_>, lines: &[Vec<String>], numbers: usize) -> fmt::Result {
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
    let widths: Vec<usize> =
        (0..lines.first().map_or(0, |line| line.len() - 1)).filter_map(width).collect();
    for line in lines {
        for (column, (cell, &width)) in line.iter().zip(&widths).enumerate() {
            let gap = " ".repeat(width - cell.chars().count());
            if column < numbers { write!(f, "{gap}{cell}  ")? } else { write!(f, "{cell}{gap}  ")? }
        }
        writeln!(f, "{}", line[widths.len()])?;
    }
    Ok(())
}

/// A row for each entry, which starts with its percentages.
pub fn write_shares<'a, const N: usize>(
    f: &mut Formatter<'_>,
    titles: [&str; N],
    rows: impl Iterator<Item = ([Option<f64>; N], &'a Entry)>,
    by: By,
) -> fmt::Result {
    let titles = titles.into_iter().map(|title| format!("{title:>7}"));
    let mut lines = vec![titles.chain(Entry::titles(by).iter().map(|&it| it.into())).collect()];
    lines.extend(rows.map(|(shares, entry)| {
        let shares = shares.map(|share| share.map_or("-".into(), |share| format!("{share:6.2}%")));
        shares.into_iter().chain(entry.cells(by)).collect::<Vec<_>>()
    }));
    write(f, &lines, N)
}

pub fn write_omitted(f: &mut Formatter<'_>, count: usize) -> fmt::Result {
    if count > 0 { writeln!(f, "and {count} more; --limit 0 shows all") } else { Ok(()) }
}
