//! The binaries that a process has loaded.

use alloc::format;
use alloc::rc::Rc;
use alloc::vec::Vec;
use core::ops::Range;

use perf_regs_events::kind;

use crate::elf::{self, Elf};
use crate::failure::Result;
use crate::program::Program;
use crate::records::{self, Change, Format};
use crate::sys::File;
use crate::{binaries, tasks};

/// A mapping of a binary's code.
pub struct Loaded {
    pub file: Rc<File>,
    pub elf: Elf,
    pub code: Range<u64>,
    /// What the loader adds to the file's addresses.
    pub bias: u64,
    /// The libraries that it needs, and the names that it goes by.
    libraries: [Vec<Vec<u8>>; 2],
}

pub struct Process {
    pid: u32,
    pub loaded: Vec<Loaded>,
}

impl Process {
    pub fn new(pid: u32) -> Self {
        let mut process = Self { pid, loaded: Vec::new() };
        process.look();
        process
    }

    fn look(&mut self) {
        let mut before = core::mem::take(&mut self.loaded);
        tasks::describe(self.pid, Format { has_id: false }, &mut |kind, words| {
            let Some(Change::Map(mapping)) =
                Change::of(kind, records::misc_of(words), words).filter(|_| kind == kind::MMAP2)
            else {
                return;
            };
            let (code, offset) = (mapping.start..mapping.end, words[4]);
            let known =
                before.iter().position(|it| it.code == code).map(|index| before.swap_remove(index));
            self.loaded.extend(known.or_else(|| {
                let (file, _) = binaries::open(&mapping)?;
                // The mapping's first page may start with the end of another segment.
                let (elf, half) = (Elf::read(*file)?, (code.end - code.start) / 2);
                let linked = [half, 0]
                    .into_iter()
                    .find_map(|it| Some(elf.address_of(offset + it)?.wrapping_sub(it)))?;
                let mut libraries = elf.libraries();
                libraries[1]
                    .extend(mapping.path.rsplit(|&byte| byte == b'/').next().map(Vec::from));
                Some(Loaded {
                    file: Rc::new(file),
                    elf,
                    bias: code.start.wrapping_sub(linked),
                    code,
                    libraries,
                })
            }));
        });
    }

    /// Runs the program until its loader has mapped every library, which is before any of them
    /// runs.
    pub fn wait_for_libraries(&mut self, program: &mut Program) -> Result {
        loop {
            if !program.step() {
                fail!(
                    "the program ended before it had loaded its libraries: see whether it starts without --at"
                );
            }
            self.look();
            let has = |needed: &Vec<u8>| {
                let name = needed.rsplit(|&byte| byte == b'/').next();
                // musl's loader is its C library, under whichever name.
                self.loaded.iter().flat_map(|it| &it.libraries[1]).any(|own| {
                    Some(&own[..]) == name
                        || own.starts_with(b"ld-musl") && needed.starts_with(b"libc.")
                })
            };
            if self.loaded.iter().flat_map(|it| &it.libraries[0]).all(has) {
                return Ok(());
            }
        }
    }

    /// The pointer at a binary's `address`.
    pub fn pointer(&self, binary: &Loaded, address: u64) -> Option<u64> {
        let (memory, mut bytes) =
            (File::open(format!("/proc/{}/mem", self.pid).as_bytes()).ok()?, [0; 8]);
        memory.read_at(binary.bias.wrapping_add(address), &mut bytes[..binary.elf.long])?;
        elf::field(&bytes, 0, binary.elf.long)
    }
}
