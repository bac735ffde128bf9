//! Rows as text. Names come last in a row, since they can be very long.

use std::fmt::{self, Formatter};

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

pub fn write_omitted(f: &mut Formatter<'_>, count: usize) -> fmt::Result {
    if count > 0 { writeln!(f, "and {count} more; --limit 0 shows all") } else { Ok(()) }
}
