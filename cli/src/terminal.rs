//! Text from a guest or a user's files, on its way to a terminal.

/// `text` with an escape in place of each character that would steer a terminal or reorder a line.
pub fn printable(text: &str) -> String {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| if steers(c) { c.escape_default().collect() } else { c.to_string() })
        .collect()
}

/// The same for a message of several lines, which keeps its line ends and tabs.
pub fn printable_lines(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(printable).collect::<Vec<_>>().join("\t");
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_steers_a_terminal_is_escaped() {
        assert_eq!(
            printable("größe's \x1b[2J\u{9b}\u{202e}\n"),
            r"größe's \u{1b}[2J\u{9b}\u{202e}\n"
        );
        assert_eq!(printable_lines("a\tb\r\nc"), "a\tb\\r\nc");
    }
}
