//! The names of functions and tasks, each demangled and stored once.

use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;
use foldhash::HashMap;

use crate::binary::PLT_SUFFIX;

/// A short mangled name can stand for an enormous one. Past this length it stays mangled.
const MAX_DEMANGLED: usize = 16 << 10;

pub type NameId = u32;

#[derive(Default)]
pub struct Names {
    pub all: Vec<String>,
    symbols: HashMap<Box<[u8]>, NameId>,
    texts: HashMap<Box<str>, NameId>,
}

impl Names {
    pub fn get(&self, id: NameId) -> &str {
        &self.all[id as usize]
    }

    pub fn text(&mut self, text: &str) -> NameId {
        self.texts.get(text).copied().unwrap_or_else(|| {
            let id = self.all.len() as NameId;
            self.all.push(text.into());
            self.texts.insert(text.into(), id);
            id
        })
    }

    /// `[text]`
    pub fn bracketed(&mut self, text: &str) -> NameId {
        self.text(&["[", text, "]"].concat())
    }

    /// A number of its own for a name, whose text can then be replaced.
    pub fn copy(&mut self, id: NameId) -> NameId {
        self.all.push(self.get(id).into());
        self.all.len() as NameId - 1
    }

    pub fn symbol(&mut self, stored: &[u8]) -> NameId {
        self.symbols.get(stored).copied().unwrap_or_else(|| {
            let name = String::from_utf8_lossy(stored);
            let (function, suffix) =
                name.split_at(name.strip_suffix(PLT_SUFFIX).unwrap_or(&name).len());
            let id =
                self.text(&[demangle(function).as_deref().unwrap_or(function), suffix].concat());
            self.symbols.insert(stored.into(), id);
            id
        })
    }
}

/// As perf shows names: Rust without the hash, C++ without the parameters.
fn demangle(name: &str) -> Option<String> {
    let mut text = Bounded(String::new());
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        write!(text, "{rust:#}").ok()?;
    } else {
        // Without the prefix, a C function named `f` would pass for the type `float`.
        let symbol = cpp_demangle::Symbol::new(name.starts_with("_Z").then_some(name)?).ok()?;
        let options = DemangleOptions::new().no_params().no_return_type();
        symbol.structured_demangle(&mut text, &options).ok()?;
    }
    Some(text.0)
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_DEMANGLED {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rust_and_cpp_names_are_demangled_and_c_names_are_not() {
        let mut names = Names::default();
        for (stored, shown) in [
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_RNvCs1234_7mycrate4work", "mycrate::work"),
            ("_ZN2ns5Shape4areaEid", "ns::Shape::area"),
            ("_Z3maxIiET_S0_S0_", "max<int>"),
            ("_ZN2ns5Shape4areaEid@plt", "ns::Shape::area@plt"),
            ("f", "f"),
            ("_Znonsense", "_Znonsense"),
        ] {
            let id = names.symbol(stored.as_bytes());
            assert_eq!(names.get(id), shown);
        }
    }
}
