//! The output formats.

mod folded;
mod json;
mod script;

use std::fmt::{self, Write};

pub use self::folded::{Counter, Folded};
pub use self::json::json;
pub use self::script::script;

/// How [`Unwinder::write`](crate::Unwinder::write) puts the stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A paragraph for each sample, as `perf script` prints it.
    Script {
        /// Adds the user registers.
        registers: bool,
    },
    /// A JSON object for each sample, on a line of its own.
    Json {
        /// Adds the user registers.
        registers: bool,
    },
    /// A line for each distinct stack: `comm;outer;inner SAMPLES`.
    Folded,
    /// A flame graph.
    Svg,
}

/// Prints a name from the recording with its control characters escaped, so that it cannot break a
/// line, command a terminal or make XML invalid.
pub struct OneLine<'a>(pub &'a str);

impl fmt::Display for OneLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return f.write_str(self.0);
        }
        self.0.chars().try_for_each(|c| match c {
            '\0'..' ' | '\x7f'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}' => {
                write!(f, "{}", c.escape_default())
            }
            _ => f.write_char(c),
        })
    }
}
