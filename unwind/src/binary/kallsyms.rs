//! The text of `/proc/kallsyms` and of `System.map`.
//!
//! A copy may be from another boot. KASLR then has put the kernel elsewhere, and each module has a
//! place of its own, so every part is moved to where the recording says that it was.

use std::ops::Range;
use std::path::PathBuf;
use std::{panic, thread};

use foldhash::HashMap;
use perf_regs_perf_data::{Metadata, Recording};

use super::search::{Search, kernel, read_file};
use super::symbols::{Binding, Symbol, Symbols};

/// kallsyms gives no sizes. An address this far past a symbol is taken to be something else's.
const MAX_FUNCTION: u64 = 256 << 10;
/// A module starts at a page boundary, and its first symbol is in its first 4 KiB.
const MODULE_ALIGNMENT: u64 = 4 << 10;

/// The first copy of kallsyms that fits a recording, as another thread reads it. It has megabytes.
pub struct KallsymsReader(thread::JoinHandle<Option<Symbols>>);

impl KallsymsReader {
    pub fn start(search: &Search, recording: &Recording) -> Self {
        let files: Vec<_> = match recording.metadata.kernel_anchor {
            (_, 0) => kernel::kallsyms_in_sysroots(search, recording).collect(),
            _ => kernel::kallsyms(search, recording).collect(),
        };
        let placement = Placement::of(&recording.metadata);
        Self(thread::spawn(move || files.into_iter().find_map(|file| placement.read(file))))
    }

    pub(super) fn wait(self) -> Option<Symbols> {
        self.0.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}

/// Where the recorded kernel and its modules were.
pub(super) struct Placement {
    /// A symbol of the kernel's, and its address or else 0.
    anchor: (Box<[u8]>, u64),
    modules: Vec<(String, Range<u64>)>,
}

impl Placement {
    pub fn of(metadata: &Metadata) -> Self {
        let placed = metadata.kernel_modules.iter().filter(|module| module.addresses.start != 0);
        let modules = placed.filter_map(|module| Some((module.name()?, module.addresses.clone())));
        Self { anchor: metadata.kernel_anchor.clone(), modules: modules.collect() }
    }

    /// The functions in `file`, at their recorded places.
    pub fn read(&self, file: PathBuf) -> Option<Symbols> {
        let parsed = Some(Kallsyms::parse(read_file(file)?)).filter(|it| !it.kernel.is_empty())?;
        let shift = match &self.anchor {
            (_, 0) => 0,
            (name, address) => address.wrapping_sub(parsed.address(name)?),
        };
        Some(parsed.place(shift, &self.modules))
    }
}

/// The functions in the text of `/proc/kallsyms`, at the addresses that it gives.
#[derive(Default)]
struct Kallsyms {
    text: Vec<u8>,
    kernel: Vec<Symbol>,
    /// By the name in brackets, which may also be `bpf`.
    modules: HashMap<String, Vec<Symbol>>,
}

impl Kallsyms {
    /// A line is `ADDRESS TYPE NAME`, and in a module that is followed by `\t[MODULE]`.
    fn parse(mut text: Vec<u8>) -> Self {
        let mut all = Self::default();
        text.push(b'\n');
        let mut start = 0;
        while let Some(len) = memchr::memchr(b'\n', &text[start..]) {
            let line = text[start..start + len].trim_ascii_end();
            if let Some((symbol, name)) = function(line, start) {
                let module = line[name.end - start..].trim_ascii();
                match module.strip_prefix(b"[").and_then(|rest| rest.strip_suffix(b"]")) {
                    Some(module) => {
                        let module = String::from_utf8_lossy(module).into_owned();
                        all.modules.entry(module).or_default().push(symbol);
                    }
                    None => all.kernel.push(symbol),
                }
                // Names end with a NUL, as in ELF.
                text[name.end] = 0;
            }
            start += len + 1;
        }
        Self { text, ..all }
    }

    fn address(&self, name: &[u8]) -> Option<u64> {
        let found = self.kernel.iter().find(|symbol| symbol.name_in(&self.text) == name);
        found.map(|symbol| symbol.start)
    }

    /// Moves the kernel by `shift`, and each module to its recorded place.
    fn place(mut self, shift: u64, modules: &[(String, Range<u64>)]) -> Symbols {
        let moved = |symbols: Vec<Symbol>, shift: u64| {
            symbols.into_iter().map(move |mut symbol| {
                symbol.start = symbol.start.wrapping_add(shift);
                symbol.end = symbol.start.saturating_add(MAX_FUNCTION);
                symbol
            })
        };
        let mut placed: Vec<_> = moved(self.kernel, shift).collect();
        let mut is_same_boot = shift == 0;
        for (name, addresses) in modules {
            let Some(symbols) = self.modules.remove(name) else { continue };
            let lowest = symbols.iter().map(|symbol| symbol.start).min().unwrap_or(0);
            let page = |address: u64| address & !(MODULE_ALIGNMENT - 1);
            let shift = page(addresses.start).wrapping_sub(page(lowest));
            is_same_boot &= shift == 0;
            placed.extend(moved(symbols, shift).filter(|symbol| addresses.contains(&symbol.start)));
        }
        // BPF programs, and modules that were loaded after the recording began, have no known
        // place.
        if is_same_boot {
            placed.extend(self.modules.into_values().flat_map(|symbols| moved(symbols, 0)));
        }
        Symbols::without_sizes(placed, self.text)
    }
}

/// The function on a `line` that is at `position` in the text, and where in the text its name is.
fn function(line: &[u8], position: usize) -> Option<(Symbol, Range<usize>)> {
    let digits = [16, 8].into_iter().find(|&digits| line.get(digits) == Some(&b' '))?;
    let binding = match line.get(digits + 1)? {
        b'w' | b'W' => Binding::Weak,
        b't' => Binding::Local,
        b'T' => Binding::Global,
        _ => return None,
    };
    // Without privilege, every address reads as 0.
    let address = line[..digits].iter().try_fold(0, |number: u64, &digit| {
        Some(number << 4 | u64::from(char::from(digit).to_digit(16)?))
    });
    let name = line.get(digits + 3..)?;
    let start = position + digits + 3;
    let end = start + memchr::memchr2(b'\t', b' ', name).unwrap_or(name.len());
    let symbol = Symbol::label(address.filter(|&it| it != 0)?, start.try_into().ok()?, binding);
    Some((symbol, start..end))
}
