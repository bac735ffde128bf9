//! Unwinding for a profiler that has its own samples.

use std::ops::Range;

use perf_regs_perf_data::{Metadata, Recording};
use perf_regs_uapi::sample::Stack;

use crate::binary::elf::{Elf, Source};
use crate::binary::{Binary, Debuginfod, Roots, Search};
use crate::locations::{Detail, Locations, Lookup};
use crate::process::{Modules, Space};
use crate::rule::UnwindAbi;
use crate::trace::frames_at;
use crate::walk::{Cursor, DumpWalk, Link, Shortcuts};
use crate::{Error, Frame, Stop, abi};

/// Unwinds the stacks of one process, from its mappings, registers and stack bytes. It does no I/O.
///
/// The samples may come from anywhere. Here they are those of a recording:
///
/// ```
/// use perf_regs_perf_data::{Change, Reader, Record};
///
/// let mut walker = perf_regs_unwind::StackWalker::default();
/// let mut samples = Reader::new(std::fs::File::open("tests/fixtures/mips-o32.data")?)?;
/// let mut stacks = Vec::new();
/// while samples.advance()? {
///     match samples.current() {
///         Record::Change(Change::Mmap(it)) if it.path.ends_with(b"mips-o32") => {
///             let file = std::fs::read("tests/fixtures/mips-o32")?;
///             walker.map(it.start..it.start + it.len, it.offset, "tiny", Some(file))?;
///         }
///         Record::Sample { sample, .. } => {
///             let (registers, stack) = (sample.regs_user.unwrap(), sample.stack_user.unwrap());
///             let (frames, _stop) = walker.walk(registers.iter(), stack.bytes);
///             stacks.push(frames.map(|frame| frame.name).collect::<Vec<_>>().join(" < "));
///         }
///         _ => {}
///     }
/// }
/// assert!(stacks.contains(&"leaf < inner < middle < outer < _start".into()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct StackWalker {
    /// Those of the first file.
    target: Option<(&'static UnwindAbi, Recording)>,
    space: Space,
    locations: Locations,
    shortcuts: Shortcuts,
    links: Vec<Link>,
}

impl Default for StackWalker {
    fn default() -> Self {
        Self {
            target: None,
            space: Space::default(),
            locations: Locations::new(
                Modules::new(Search::new(Roots::default(), None, Debuginfod::default())),
                Detail::default(),
            ),
            shortcuts: Shortcuts::default(),
            links: Vec::new(),
        }
    }
}

impl StackWalker {
    /// Adds an executable mapping, in the place of whatever it overlaps. Its first address holds
    /// the byte at `offset` of the ELF file `file`.
    ///
    /// The first mapping must have a file, which gives the ABI and the byte order. `name` is as
    /// `/proc/PID/maps` has it, or `//anon` for code that was made at run time.
    pub fn map(
        &mut self,
        addresses: Range<u64>,
        offset: u64,
        name: &str,
        file: Option<Vec<u8>>,
    ) -> Result<(), Error> {
        let foreign = || Error::ForeignBinary(name.into());
        let elf =
            file.map(|bytes| Elf::open(Source::Memory(bytes)).ok_or_else(foreign)).transpose()?;
        if let (None, Some(Elf { kind, .. })) = (&self.target, &elf) {
            let recording =
                Recording { metadata: Metadata::default(), endian: kind.endian, now: 0 };
            self.target = abi::ALL.into_iter().find(|abi| kind.is_of(abi)).zip(Some(recording));
        }
        let &(abi, Recording { endian, .. }) = self.target.as_ref().ok_or_else(foreign)?;
        if elf.as_ref().is_some_and(|elf| !elf.kind.is_of(abi) || elf.kind.endian != endian) {
            return Err(foreign());
        }
        let modules = &mut self.locations.modules;
        let module = modules.add_given(name, abi, elf.map(|elf| Binary::new(elf, None, abi)));
        let (code, version) = ((module, modules.get(module).backing), self.space.version + 1);
        self.space.map(addresses, offset, Some(code), version);
        Ok(())
    }

    /// The frames, innermost first, and why they end before the outermost function, if they do.
    ///
    /// `registers` go by perf's numbers. `stack` is the memory from the stack pointer up.
    pub fn walk<R: IntoIterator<Item = (u32, u64)>>(
        &mut self,
        registers: R,
        stack: &[u8],
    ) -> (impl Iterator<Item = Frame<'_>> + use<'_, R>, Option<Stop>) {
        self.links.clear();
        let end = self.target.as_ref().ok_or(Stop::Unmapped).and_then(|&(abi, ref recording)| {
            self.locations.trim(std::iter::empty(), recording);
            let mut dump = Stack::default();
            (dump.bytes, dump.reserved) = (stack, stack.len());
            let registers = registers.into_iter().filter(|&(number, _)| number < u64::BITS);
            let cursor = &mut Cursor::new(abi, registers, dump, stack.len(), recording.endian);
            let locator = &mut Lookup { locations: &mut self.locations, recording };
            let mut walk = DumpWalk { locator, shortcuts: &mut self.shortcuts, space: &self.space };
            walk.unwind(abi, cursor, &mut self.links)
        });
        (self.links.iter().flat_map(|&link| frames_at(&self.locations, link)), end.err())
    }
}
