//! Names from a recording, as they are shown.

use std::fmt::{self, Write};

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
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

/// A vector register as one hexadecimal number, with `_` between its 64-bit words.
pub struct Wide<'a>(pub perf_regs_uapi::Words<'a>);

impl fmt::Display for Wide<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut start = "0x";
        for word in (0..self.0.len()).rev().filter_map(|index| self.0.get(index)) {
            write!(f, "{}{word:016x}", std::mem::replace(&mut start, "_"))?;
        }
        Ok(())
    }
}
