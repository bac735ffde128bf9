use std::env;
use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::rc::Rc;

use perf_regs_uapi::Arch;

use crate::binary::Search;
use crate::modules::{Backing, Modules};
use crate::output::{Counter, Folded, Format, json, script};
use crate::recording::{Change, Event, Mmap, Record, Recording, Task};
use crate::sites::{Detail, Sites};
use crate::tasks::{Mapping, Tasks};
use crate::walk::{Chain, Walk};
use crate::{Error, Summary, Trace};

/// Where to look for binaries, and what to unwind.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Copies of the recorded machine's files, searched in order before anything else.
    pub sysroots: Vec<PathBuf>,
    /// perf's build-id cache. By default `$PERF_BUILDID_DIR`, or else `~/.debug`.
    pub build_id_cache: Option<PathBuf>,
    /// Adds a frame for each inlined function, where there is debugging information.
    pub inline: bool,
    /// Keeps only the samples of the event with this name, in any letter case. Modifiers such as
    /// `:u` may be left off.
    pub event: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        let cache = env::var_os("PERF_BUILDID_DIR").map(PathBuf::from);
        let build_id_cache = cache.or_else(|| Some(env::home_dir()?.join(".debug")));
        Self { sysroots: Vec::new(), build_id_cache, inline: false, event: None }
    }
}

/// Reads a recording and unwinds its samples, one at a time and in time order.
pub struct Unwinder {
    recording: Recording,
    wanted_event: Option<String>,
    /// What `uname -m` said, once [`Self::check`] has passed.
    machine: Option<Option<&'static Arch>>,
    tasks: Tasks,
    sites: Sites,
    comm: Rc<str>,
    chain: Chain,
    summary: Summary,
}

impl Unwinder {
    /// Reads the header of a `perf.data`. `input` may be a [`File`](std::fs::File) that is really
    /// a pipe, and needs no buffering.
    pub fn new(input: impl Read + Seek + 'static, options: Options) -> Result<Self, Error> {
        let Options { sysroots, build_id_cache, inline, event } = options;
        let mut summary = Summary::default();
        Ok(Self {
            recording: Recording::open(input, &mut summary)?,
            wanted_event: event,
            machine: None,
            tasks: Tasks::default(),
            sites: Sites::new(
                Modules::new(Search { sysroots, build_id_cache }),
                Detail { inlined: inline, lines: false },
            ),
            comm: "".into(),
            chain: Chain::default(),
            summary,
        })
    }

    /// The next sample, or `None` after the last.
    pub fn next_trace(&mut self) -> Result<Option<Trace<'_>>, Error> {
        if !self.advance()? {
            return Ok(None);
        }
        let Record::Sample { event, sample, .. } = self.recording.current() else {
            return Ok(None);
        };
        let event = &self.recording.metadata.events.all[event];
        Ok(Some(Trace { comm: &self.comm, event, sample, chain: &self.chain, sites: &self.sites }))
    }

    /// Writes every remaining sample to `out`, which should be buffered.
    pub fn write(&mut self, format: Format, mut out: impl Write) -> Result<(), Error> {
        match format {
            Format::Script { registers } => self.each(|trace| script(trace, registers, &mut out)),
            Format::Json { registers } => self.each(|trace| json(trace, registers, &mut out)),
            Format::Folded => self.fold()?.write(&mut out).map_err(Error::Write),
            Format::Svg => self.fold()?.draw(&mut out),
        }?;
        out.flush().map_err(Error::Write)
    }

    /// How it has gone so far.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    fn each(&mut self, mut write: impl FnMut(&Trace) -> std::io::Result<()>) -> Result<(), Error> {
        while let Some(trace) = self.next_trace()? {
            write(&trace).map_err(Error::Write)?;
        }
        Ok(())
    }

    fn fold(&mut self) -> Result<Folded, Error> {
        let mut counter = Counter::default();
        while self.advance()? {
            let comm = self.sites.names.text(&self.comm);
            counter.add(comm, self.chain.links.iter().map(|link| self.sites.get(link.site)));
        }
        Ok(counter.finish(&self.sites.names))
    }

    /// Follows the records up to the next wanted sample, and unwinds it.
    fn advance(&mut self) -> Result<bool, Error> {
        while self.recording.advance(&mut self.summary)? {
            match self.recording.current() {
                Record::Damaged => self.summary.skip(),
                Record::Change(change) => apply(change, &mut self.tasks, &mut self.sites.modules),
                Record::Sample { event, mode, sample } => {
                    let machine = self.machine.map_or_else(|| self.check(), Ok)?;
                    self.machine = Some(machine);
                    let event = &self.recording.metadata.events.all[event];
                    if !self.wants(event) {
                        continue;
                    }
                    let [pid, tid] = [sample.pid, sample.tid].map(|id| id.unwrap_or(u32::MAX));
                    let thread = self.tasks.thread(Task { pid, tid });
                    self.comm = thread.name.clone();

                    self.sites.trim();
                    let (sites, space) = (&mut self.sites, &mut *thread.space.borrow_mut());
                    let mut walk = Walk { recording: &self.recording, machine, sites, space };
                    walk.sample(&sample, mode, event, &mut self.chain);

                    let last = self.chain.links.last().map(|link| sites.get(link.site).module);
                    self.summary
                        .count(self.chain.stop, &sites.modules.get(last.unwrap_or_default()).name);
                    sites.warnings.drain(..).for_each(|warning| self.summary.warn(warning));
                    return Ok(true);
                }
            }
        }
        self.check().map(|_| false)
    }

    /// Refuses a recording that can give no stacks. A pipe has not said all this until its first
    /// sample comes.
    fn check(&self) -> Result<Option<&'static Arch>, Error> {
        let metadata = &self.recording.metadata;
        let events = &metadata.events.all;
        if events.is_empty() {
            return Err(Error::Damaged("list of events"));
        }
        if !events.iter().any(|event| event.has_stack_dumps() || event.has_lbr_call_stacks()) {
            return Err(Error::NoStacks);
        }
        if let Some(wanted) = self.wanted_event.clone()
            && !events.iter().any(|event| self.wants(event))
        {
            let known: Vec<&str> = events.iter().map(|event| &event.name[..]).collect();
            return Err(Error::UnknownEvent { wanted, known: known.join(", ") });
        }
        let arch = |name: &String| {
            // `uname -m` has many spellings for 32-bit Arm.
            let family = if name.starts_with("armv") { "arm" } else { name };
            Arch::from_name(family).ok_or_else(|| Error::Architecture(name.clone()))
        };
        metadata.machine.as_ref().map(arch).transpose()
    }

    fn wants(&self, event: &Event) -> bool {
        self.wanted_event.as_deref().map(str::trim).is_none_or(|wanted| {
            event.name.split_at_checked(wanted.len()).is_some_and(|(name, rest)| {
                name.eq_ignore_ascii_case(wanted)
                    && (rest.is_empty() || rest.starts_with([':', '/']))
            })
        })
    }
}

fn apply(change: Change, tasks: &mut Tasks, modules: &mut Modules) {
    match change {
        Change::Comm { task, name, is_exec } => tasks.rename(task, name, is_exec),
        Change::Fork { task, parent, is_old } => tasks.fork(task, parent, is_old),
        Change::Exit(task) => tasks.exit(task),
        Change::Mmap(mmap) => {
            let Mmap { task, start, len, mut offset, .. } = mmap;
            let (mut space, end) =
                (tasks.thread(task).space.borrow_mut(), start.saturating_add(len));
            let module = mmap.is_code.then(|| modules.add(&mmap));
            match module.map(|module| modules.get(module).backing) {
                Some(Backing::Vdso) => (space.vdso, offset) = (Some(start), 0),
                // Code without a file is known by its address.
                Some(Backing::Anonymous) => offset = start,
                _ => {}
            }
            space.replace(start, end, module.map(|module| Mapping { start, end, offset, module }));
        }
    }
}
