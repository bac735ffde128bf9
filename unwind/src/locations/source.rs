//! What debugging information says of a location.

use std::time::SystemTime;

use super::names::{NameId, Names};
use crate::binary::SourceFrame;

/// What to look up in debugging information. With none of these, none of it is read.
#[derive(Clone, Copy, Default)]
pub struct Detail {
    pub inlined: bool,
    pub lines: bool,
    /// It needs the other two.
    pub declarations: bool,
    /// The instruction at each sample's pc, which is in the binary itself.
    pub instructions: bool,
}

impl Detail {
    pub const NONE: Self =
        Self { inlined: false, lines: false, declarations: false, instructions: false };
    /// All of the debugging information.
    pub const ALL: Self = Self { inlined: true, lines: true, declarations: true, ..Self::NONE };
}

/// A place in the source code.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Line {
    pub file: Option<NameId>,
    pub line: Option<u32>,
}

/// More about a frame's function, and about the file that its line is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Declaration {
    /// The name before demangling.
    pub stored_name: Option<NameId>,
    pub start_line: Option<u32>,
    pub md5: Option<[u8; 16]>,
    /// The date of the binary.
    pub built: Option<SystemTime>,
}

/// A location's frames are its inlined functions, innermost first, and then the one that holds
/// them.
#[derive(Default)]
pub struct Source {
    pub inlined: Box<[NameId]>,
    /// One for each frame. Without [`Detail::inlined`] there is only the innermost line, as in
    /// perf. It is empty without [`Detail::lines`], and where nothing is known.
    pub lines: Box<[Line]>,
    /// One for each frame, with [`Detail::declarations`].
    pub declarations: Box<[Declaration]>,
}

impl Source {
    pub fn new(mut frames: Vec<SourceFrame>, detail: Detail, names: &mut Names) -> Self {
        if !detail.inlined {
            frames.truncate(1);
        }
        let Some(outer) = frames.pop() else { return Self::default() };
        frames.retain(|frame| frame.function.is_some());
        let functions = frames.iter().filter_map(|frame| frame.function.as_ref());
        let inlined = functions.map(|name| names.symbol(name)).collect();
        frames.push(outer);
        let lines = frames.iter().filter(|_| detail.lines).map(|frame| Line {
            file: frame.file.as_ref().map(|file| names.text(file)),
            line: frame.line,
        });
        let lines = lines.collect();
        let declarations = frames.iter().filter(|_| detail.declarations).map(|frame| Declaration {
            stored_name: frame.function.as_ref().map(|it| names.text(&String::from_utf8_lossy(it))),
            start_line: frame.start_line,
            md5: frame.md5,
            built: None,
        });
        Self { inlined, lines, declarations: declarations.collect() }
    }

    /// Adds what the binary says without DWARF: the outer function's symbol, and its own date.
    pub fn declare(&mut self, symbol: Option<&[u8]>, built: Option<SystemTime>, names: &mut Names) {
        if self.declarations.is_empty() {
            self.declarations = [Declaration::default()].into();
        }
        self.declarations.iter_mut().for_each(|declaration| declaration.built = built);
        if let Some((outer, symbol)) = self.declarations.last_mut().zip(symbol) {
            outer.stored_name = Some(names.text(&String::from_utf8_lossy(symbol)));
        }
    }
}
