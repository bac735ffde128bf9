//! The probes of `--at`. They are defined in tracefs, since a probe that `perf_event_open` makes by
//! itself cannot follow new threads.

mod process;
mod site;

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use self::process::Process;
use self::site::{Site, Wanted};
use crate::failure::Result;
use crate::options::Options;
use crate::program::Program;
use crate::spelling::{Spec, Tracepoint, tracepoint};
use crate::sys::{self, File};

/// They are taken out of the kernel when this is dropped.
#[derive(Default)]
pub struct Probes {
    /// tracefs's `uprobe_events`.
    list: Option<File>,
    names: Vec<String>,
}

impl Probes {
    /// Sets the probes in the running `pids`, or in a `program` that is stopped at its start. Gives
    /// their events too.
    pub fn set(
        options: &Options,
        pids: &[u32],
        mut program: Option<&mut Program>,
    ) -> Result<(Self, Vec<Spec>)> {
        let (mut probes, mut specs) = (Self::default(), Vec::new());
        if options.probes.is_empty() {
            return Ok((probes, specs));
        }
        let path = format!("{}/../uprobe_events", tracepoint::folder()?);
        probes.list = Some(File::append(path.as_bytes()).map_err(|error| {
            failure!("cannot set probes ({error}): --at takes root, and a kernel with CONFIG_UPROBE_EVENTS=y")
        })?);
        let mut processes: Vec<Process> = pids.iter().map(|&pid| Process::new(pid)).collect();
        if let (Some(program), [process]) = (&mut program, &mut processes[..]) {
            process.wait_for_libraries(program)?;
        }
        for text in &options.probes {
            let wanted = Wanted::parse(text)?;
            let mut sites = wanted.sites(&processes, program.as_deref_mut())?;
            while let Some(site) = sites.pop() {
                if !sites.iter().any(|other| other.is_at(&site)) {
                    specs.push(probes.add(&wanted, &site)?);
                }
            }
        }
        Ok((probes, specs))
    }

    fn add(&mut self, wanted: &Wanted, site: &Site) -> Result<Spec> {
        let (system, event) =
            (format!("{}{}", Tracepoint::PROBES, sys::own_pid()), format!("p{}", self.names.len()));
        // The file's own path may have spaces, or be in a container.
        let (kind, name) = (if wanted.is_return { 'r' } else { 'p' }, format!("{system}/{event}"));
        let line = format!("{kind}:{name} /proc/self/fd/{}:{:#x}\n", site.file.0, site.offset);
        self.write(&line)
            .map_err(|error| failure!("the kernel refuses a probe at {}: {error}", wanted.name))?;
        self.names.push(name);
        let spec = tracepoint::find(&system, &event)?.swap_remove(0);
        Ok(Spec {
            name: format!("{}{}", wanted.name, if wanted.is_return { site::RETURN } else { "" }),
            ..spec
        })
    }

    fn write(&self, line: &str) -> sys::Result {
        self.list.iter().try_for_each(|list| list.write_all(line.as_bytes()))
    }
}

impl Drop for Probes {
    fn drop(&mut self) {
        self.names.iter().for_each(|name| _ = self.write(&format!("-:{name}\n")));
    }
}
