use std::io::{self, Read, Seek};

use perf_regs_uapi::Arch;

use crate::advice::Circumstances;
use crate::binary::Search;
use crate::filter::Rejected;
use crate::modules::{Backing, Modules};
use crate::names::NameId;
use crate::recording::{Event, Record, Recording, Share, Task};
use crate::rule::Step;
use crate::select::Selection;
use crate::shortcut::Shortcuts;
use crate::sites::{Detail, Sites};
use crate::tasks::Tasks;
use crate::trace::Origin;
use crate::walk::{Chain, Walk};
use crate::{Error, Method, Options, Stop, Summary, Trace};

/// Reads a recording and unwinds its samples, one at a time and in time order.
///
/// A sample whose call chain was deferred comes when that chain does, so it is in order only among
/// the samples of its thread.
pub struct Unwinder {
    pub(crate) recording: Recording,
    pub(crate) options: Options,
    pub(crate) selection: Selection,
    /// A report of self shares can do without.
    pub(crate) needs_stacks: bool,
    /// `None` once a sample has passed the filter.
    rejected: Option<Rejected>,
    /// What `uname -m` said, if the recording has it. Valid once `is_checked`.
    machine: Option<&'static Arch>,
    is_checked: bool,
    pub(crate) tasks: Tasks,
    pub(crate) sites: Sites,
    shortcuts: Shortcuts,
    pub(crate) summary: Summary,
    current: Current,
}

/// The sample record that was unwound last.
#[derive(Default)]
struct Current {
    comm: NameId,
    origin: Origin,
    chain: Chain,
    /// What to do about `chain.stop`.
    remedy: &'static str,
    /// The traces that it is still to give, last first. Only a group's sample has several.
    shares: Vec<Share>,
}

impl Unwinder {
    /// Reads the header of a `perf.data`. `input` may be a [`File`](std::fs::File) that is really
    /// a pipe, and needs no buffering. For a file with a path, see [`Self::open`].
    pub fn new(input: impl Read + Seek + 'static, options: Options) -> Result<Self, Error> {
        let Options { sysroots, build_id_cache, .. } = options.clone();
        let modules = Modules::new(Search::new(sysroots, build_id_cache));
        let mut summary = Summary::default();
        Ok(Self {
            recording: Recording::open(input, &mut summary)?,
            selection: Selection::new(options.event.as_deref()),
            needs_stacks: true,
            rejected: Some(Rejected::default()),
            machine: None,
            is_checked: false,
            tasks: Tasks::default(),
            sites: Sites::new(modules, Detail { inlined: options.inline, lines: options.lines }),
            shortcuts: Shortcuts::default(),
            summary,
            current: Current::default(),
            options,
        })
    }

    /// The next sample, or `None` after the last.
    pub fn next_trace(&mut self) -> Result<Option<Trace<'_>>, Error> {
        Ok(self.advance()?.map(|share| self.trace(share)))
    }

    /// How it has gone so far.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    pub(crate) fn each(
        &mut self,
        mut write: impl FnMut(&Trace) -> io::Result<()>,
    ) -> Result<(), Error> {
        while let Some(trace) = self.next_trace()? {
            write(&trace).map_err(Error::Write)?;
        }
        Ok(())
    }

    /// Moves on to the next trace, and counts it.
    pub(crate) fn advance(&mut self) -> Result<Option<Share>, Error> {
        loop {
            if let Some(share) = self.current.shares.pop() {
                self.count();
                return Ok(Some(share));
            }
            if !self.recording.advance(&mut self.summary)? {
                self.check()?;
                let rejected = self.rejected.as_ref();
                return rejected
                    .and_then(|it| it.error(&self.options.filter))
                    .map_or(Ok(None), Err);
            }
            self.follow_record()?;
        }
    }

    /// The trace that [`Self::advance`] moved to.
    pub(crate) fn trace(&self, share: Share) -> Trace<'_> {
        let Current { comm, origin, ref chain, .. } = self.current;
        Trace { comm, origin, share, chain, recording: &self.recording, sites: &self.sites }
    }

    /// Follows the current record. If it is a sample that is wanted, unwinds it.
    fn follow_record(&mut self) -> Result<(), Error> {
        let (index, mode, sample) = match self.recording.current() {
            Record::Sample { event, mode, sample } => (event, mode, sample),
            Record::Change(change) => {
                self.tasks.apply(change, &mut self.sites.modules);
                return Ok(());
            }
            Record::Damaged => {
                self.summary.skip();
                return Ok(());
            }
        };
        if !self.is_checked {
            (self.machine, self.is_checked) = (check(&self.recording, self.needs_stacks)?, true);
        }
        let metadata = &self.recording.metadata;
        self.selection.update(&metadata.events.all)?;
        let event = &metadata.events.all[index];

        let own = [Share { event: index, period: sample.period.or(event.period) }];
        let Current { comm, origin, chain, remedy, shares } = &mut self.current;
        let all = self.recording.shares().unwrap_or(&own);
        shares.extend(all.iter().rev().filter(|share| self.selection.wants(share.event)));
        if shares.is_empty() {
            return Ok(());
        }

        let [pid, tid] = [sample.pid, sample.tid].map(|id| id.unwrap_or(u32::MAX));
        let thread = self.tasks.thread(Task { pid, tid });
        let passes = self.options.filter.passes(&sample, &thread.name, metadata.sample_times);
        if !matches!(passes, Ok(true)) {
            shares.clear();
            self.rejected.iter_mut().for_each(|rejected| rejected.add(&sample, &thread.name));
            return passes.map(drop);
        }
        self.rejected = None;
        let best = self.selection.best();
        self.selection.admit(shares);
        if shares.is_empty() {
            return Ok(());
        } else if self.selection.best() != best {
            self.summary.restart();
        }

        self.sites.trim();
        *origin = Origin { pid: sample.pid, tid: sample.tid, cpu: sample.cpu, time: sample.time };
        *comm = self.sites.names.text(&thread.name);
        let (sites, space) = (&mut self.sites, &mut *thread.space.borrow_mut());
        let mut walk = Walk {
            recording: &self.recording,
            machine: self.machine,
            sites,
            shortcuts: &mut self.shortcuts,
            space,
        };
        walk.sample(&sample, mode, event, chain);
        sites.modules.warnings.drain(..).for_each(|warning| self.summary.warn(warning));
        if let (Some(stop), Some(last)) = (chain.stop, chain.links.last()) {
            let backing = sites.modules.get(sites.get(last.site).module).backing;
            let (sample, recorded) = (&sample, &chain.recorded);
            *remedy =
                Circumstances { metadata, event, sample, mode, recorded, backing }.remedy(stop);
        }
        Ok(())
    }

    fn count(&mut self) {
        let Current { chain, remedy, .. } = &self.current;
        let mut sites = chain.links.iter().rev().map(|link| self.sites.get(link.site));
        match (chain.stop, sites.next()) {
            (Some(stop), Some(last)) => {
                self.summary.count_stop(stop, remedy, &self.sites.modules.get(last.module).name);
            }
            _ => self.summary.count_whole(),
        }
        let Some(method) = chain.method else { return };
        self.summary.count_method(method);
        if method != Method::StackDump {
            for site in sites.filter(|site| matches!(site.step, Step::Stop(Stop::BinaryNotFound))) {
                let module = self.sites.modules.get(site.module);
                if module.backing == Backing::File {
                    self.summary.miss(&module.name);
                }
            }
        }
    }

    /// At the end: what the first sample would have found wrong, had there been one.
    fn check(&mut self) -> Result<(), Error> {
        check(&self.recording, self.needs_stacks)?;
        self.selection.update(&self.recording.metadata.events.all)
    }
}

/// Refuses a recording that can give no stacks, and gives its architecture. A pipe has not said all
/// this until its first sample comes.
fn check(recording: &Recording, needs_stacks: bool) -> Result<Option<&'static Arch>, Error> {
    let events = &recording.metadata.events.all;
    if events.is_empty() {
        return Err(Error::Damaged("list of events"));
    }
    if needs_stacks && !events.iter().any(Event::has_stacks) {
        return Err(Error::NoStacks);
    }
    let arch = |name: &String| {
        // `uname -m` has many spellings for 32-bit Arm.
        let family = if name.starts_with("armv") { "arm" } else { name };
        Arch::from_name(family).ok_or_else(|| Error::Architecture(name.clone()))
    };
    recording.metadata.machine.as_ref().map(arch).transpose()
}
