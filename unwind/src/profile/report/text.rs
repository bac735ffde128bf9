//! A report as a table. Names come last in a row, since they can be very long.

use std::fmt::{self, Display, Formatter};

use super::entries::Entry;
use super::{Body, By, Path, Report, Row};
use crate::Weight;
use crate::profile::filter::Seconds;
use crate::text::{OneLine, file_name};

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_header(f)?;
        writeln!(f)?;
        match &self.body {
            Body::Rows { rows } => write_rows(f, rows, self.by)?,
            Body::Paths { callers_of, total_percent, paths } => {
                writeln!(
                    f,
                    "{total_percent:6.2}%  in all, by the path to {}:",
                    OneLine(callers_of)
                )?;
                paths.iter().try_for_each(|path| write_path(f, path))?;
            }
        }
        if self.omitted > 0 {
            writeln!(f, "and {} more; --limit 0 shows all", self.omitted)?;
        }
        Ok(())
    }
}

impl Report {
    fn write_header(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "Command:  {}", OneLine(&self.command))?;
        writeln!(f, "Event:    {}", OneLine(&self.event))?;
        write!(f, "Samples:  {}", self.samples)?;
        if self.weight == Weight::Period {
            write!(f, ", weighed by period ({} {})", self.total, self.unit)?;
        }
        writeln!(f)?;
        if let (Some(first), Some(last)) = (self.first_time_ns, self.last_time_ns) {
            let seconds = (last - first) as f64 / 1e9;
            writeln!(f, "Time:     {seconds:.3} s, from {} to {}", Seconds(first), Seconds(last))?;
        }
        writeln!(f, "Lost:     {} records", self.lost_records)?;
        if self.throttles > 0 {
            writeln!(f, "Throttled: {} times, so samples are missing", self.throttles)?;
        }
        match self.user_stacks {
            0 => writeln!(f, "Whole:    no sample has a user stack"),
            _ => writeln!(f, "Whole:    {:.1}% of the stacks", self.whole_percent),
        }
    }
}

fn write_rows(f: &mut Formatter<'_>, rows: &[Row], by: By) -> fmt::Result {
    let titles: &[&str] = match by {
        By::Function => &["Module", "Function"],
        By::Line => &["Module", "Line", "Function"],
        By::Module => &["Module"],
        By::Thread => &["Pid", "Tid", "Thread"],
    };
    let header = ["   Self", "  Total"].iter().chain(titles).map(|&title| title.into()).collect();
    let row = |row: &Row| {
        let shares = [row.own_percent, row.total_percent].map(|share| format!("{share:6.2}%"));
        shares.into_iter().chain(cells(&row.entry, by)).collect()
    };
    let lines: Vec<Vec<String>> = [header].into_iter().chain(rows.iter().map(row)).collect();
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
    let widths: Vec<usize> = (0..=titles.len()).filter_map(width).collect();
    for line in &lines {
        for (cell, &width) in line.iter().zip(&widths) {
            write!(f, "{cell}{}  ", " ".repeat(width - cell.chars().count()))?;
        }
        writeln!(f, "{}", line[widths.len()])?;
    }
    Ok(())
}

fn cells(entry: &Entry, by: By) -> Vec<String> {
    let module = entry.module.as_deref().unwrap_or_default();
    let id = |id: Option<u32>| id.map_or("?".into(), |id| id.cast_signed().to_string());
    match by {
        By::Function => vec![text(file_name(module)), function(entry)],
        By::Line => {
            vec![text(file_name(module)), line(entry).unwrap_or("?".into()), function(entry)]
        }
        By::Module => vec![text(module)],
        By::Thread => {
            vec![id(entry.pid), id(entry.tid), text(entry.comm.as_deref().unwrap_or("?"))]
        }
    }
}

fn write_path(f: &mut Formatter<'_>, path: &Path) -> fmt::Result {
    let frame = |entry| match line(entry) {
        Some(line) => format!("{} ({line})", function(entry)),
        None => function(entry),
    };
    let frames: Vec<String> = path.frames.iter().map(frame).collect();
    let end = if path.whole { "" } else { " <- ?" };
    writeln!(f, "{:6.2}%  {}{end}", path.percent, frames.join(" <- "))
}

fn text(name: &str) -> String {
    OneLine(name).to_string()
}

fn function(entry: &Entry) -> String {
    let mark = if entry.inlined { " (inlined)" } else { "" };
    format!("{}{mark}", OneLine(entry.function.as_deref().unwrap_or_default()))
}

fn line(entry: &Entry) -> Option<String> {
    Some(format!("{}:{}", OneLine(file_name(entry.file.as_ref()?)), entry.line.unwrap_or(0)))
}
