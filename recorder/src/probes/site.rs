//! From a function's name to the instructions to probe.

use alloc::rc::Rc;
use alloc::vec::Vec;

use super::process::{Loaded, Process};
use crate::elf::{Elf, Function};
use crate::failure::{Failure, Result};
use crate::program::Program;
use crate::sys::File;
use crate::text::number;

pub const RETURN: &str = "%return";

/// `[FILE:]NAME[%return]`. With a file, the name may be a function's address there.
pub struct Wanted<'a> {
    file: Option<&'a str>,
    pub name: &'a str,
    pub is_return: bool,
}

pub struct Site {
    pub file: Rc<File>,
    pub offset: u64,
}

impl Site {
    pub fn is_at(&self, other: &Self) -> bool {
        self.offset == other.offset && self.file.status() == other.file.status()
    }
}

impl<'a> Wanted<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let (rest, end) = text.rsplit_once('%').unwrap_or((text, ""));
        let is_return = end.trim_ascii().eq_ignore_ascii_case(&RETURN[1..]);
        let (file, name) = rest
            .rsplit_once(':')
            .map_or((None, rest), |(file, name)| (Some(file.trim_ascii()), name));
        if rest.contains("::") {
            fail!(
                "--at takes a C++ or Rust function by its mangled name, which `nm` prints, and not `{rest}`"
            );
        } else if name.trim_ascii().is_empty() || name.len() > 4096 || !is_return && !end.is_empty()
        {
            fail!("--at takes FUNCTION, FUNCTION{RETURN} or FILE:FUNCTION, not `{text}`");
        }
        Ok(Self { file, name: name.trim_ascii(), is_return })
    }

    /// Every function of the name. `program` is the stopped one that `processes` has, if it has
    /// one.
    pub fn sites(
        &self,
        processes: &[Process],
        mut program: Option<&mut Program>,
    ) -> Result<Vec<Site>> {
        let mut sites = Vec::new();
        if let Some(path) = self.file {
            let file = Rc::new(File::open(path.as_bytes()).map_err(|error| {
                failure!("cannot open {path} on the recorded machine: {error}")
            })?);
            let elf =
                Elf::read(**file).ok_or_else(|| failure!("{path} is no program or library"))?;
            let given = number(self.name).map(|address| Function { address, is_indirect: false });
            for function in given.into_iter().chain(elf.functions(self.name.as_bytes())) {
                if function.is_indirect {
                    fail!(
                        "{} is an indirect function, which only a process can choose: leave out `{path}:`",
                        self.name
                    );
                }
                sites.push(self.site(&file, &elf, function.address)?);
            }
        }
        for process in processes.iter().filter(|_| self.file.is_none()) {
            for binary in &process.loaded {
                let (mut choosers, functions) =
                    (Vec::new(), binary.elf.functions(self.name.as_bytes()));
                for Function { address, is_indirect } in functions {
                    if is_indirect {
                        choosers.push(address)
                    } else {
                        sites.push(self.site(&binary.file, &binary.elf, address)?)
                    }
                }
                if !choosers.is_empty() {
                    let address =
                        self.chosen(process, binary, &choosers, program.as_deref_mut())?;
                    sites.push(self.site(&binary.file, &binary.elf, address)?);
                }
            }
        }
        if sites.is_empty() { Err(self.not_found(processes.is_empty())) } else { Ok(sites) }
    }

    /// The address that an indirect function of `binary` has chosen. It is read where the loader
    /// has put it.
    fn chosen(
        &self,
        process: &Process,
        binary: &Loaded,
        choosers: &[u64],
        mut program: Option<&mut Program>,
    ) -> Result<u64> {
        let mut slots = Vec::new();
        for user in &process.loaded {
            let own = if core::ptr::eq(user, binary) { choosers } else { &[] };
            slots.extend(
                user.elf.slots(self.name.as_bytes(), own).into_iter().map(|slot| (user, slot)),
            );
        }
        // Until then a slot leads to the chooser, or to a stub in its own file.
        let unchosen: Vec<_> = slots
            .iter()
            .map(|&(user, slot)| user.elf.stored(slot).map(|it| it.wrapping_add(user.bias)))
            .collect();
        loop {
            let mut values = slots.iter().zip(&unchosen).filter_map(|(&(user, slot), &old)| {
                process.pointer(user, slot).filter(|&it| Some(it) != old)
            });
            let is_chosen = |value: &u64| {
                binary.code.contains(value) && !choosers.contains(&value.wrapping_sub(binary.bias))
            };
            if let Some(value) = values.find(is_chosen) {
                return Ok(value.wrapping_sub(binary.bias));
            } else if slots.is_empty() || !program.as_mut().is_some_and(|program| program.step()) {
                fail!(
                    "{} is an indirect function that the process has not called or linked: start it with LD_BIND_NOW=1, or name one of its variants",
                    self.name
                );
            }
        }
    }

    fn site(&self, file: &Rc<File>, elf: &Elf, address: u64) -> Result<Site> {
        if elf.is_compact(address) {
            fail!(
                "{} is Thumb, MIPS16 or microMIPS code, which the kernel cannot probe: compile it with \
                 -marm, -mno-mips16 or -mno-micromips",
                self.name
            );
        }
        let offset = elf
            .offset_of(address)
            .ok_or_else(|| failure!("{} is at no address that its file has", self.name))?;
        Ok(Site { file: file.clone(), offset })
    }

    fn not_found(&self, has_no_process: bool) -> Failure {
        match self.file {
            None if has_no_process => {
                failure!("with -a, --at needs the function's file too: FILE:{}", self.name)
            }
            None => failure!(
                "neither the program nor its libraries have a symbol for a function `{}`. It may have \
                 been inlined. If it is in a file that is loaded later, give FILE:FUNCTION; if its file \
                 is stripped, FILE:0xADDRESS, with the address that `nm` prints for your own copy",
                self.name
            ),
            Some(path) => failure!(
                "{path} has no symbol for a function `{}`. If it is stripped, give {path}:0xADDRESS, \
                 with the address that `nm` prints for your own copy",
                self.name
            ),
        }
    }
}
