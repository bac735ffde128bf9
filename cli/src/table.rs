//! Tables that read well in a terminal and are Markdown too.

/// Lays out `rows` under `header`. A heading that ends in `>` has its column set to the right.
pub fn render<const N: usize>(header: [&str; N], rows: &[[String; N]]) -> String {
    let titles = header.map(|title| title.trim_end_matches('>').to_owned());
    let widths: [usize; N] = std::array::from_fn(|i| {
        rows.iter().chain([&titles]).map(|row| row[i].chars().count()).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).zip(header).map(|((cell, width), title)| {
            match title.ends_with('>') {
                true => format!("| {cell:>width$} "),
                false => format!("| {cell:width$} "),
            }
        });
        cells.chain(["|\n".to_owned()]).collect::<String>()
    };
    [&titles, &widths.map(|width| "-".repeat(width))].into_iter().chain(rows).map(line).collect()
}
