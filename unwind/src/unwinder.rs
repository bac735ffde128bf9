use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::Path;

use perf_regs_perf_data::{Event, KernelFolder, Reader, Record, Recording, Share, Task, data_file};
use perf_regs_uapi::Arch;

use crate::binary::{Roots, Search};
use crate::locations::{Detail, Locations, Lookup, NameId};
use crate::process::{Backing, Modules, Tasks};
use crate::profile::{Needs, Rejected, Selection, Source, Style, Traces};
use crate::rule::Step;
use crate::summary::Circumstances;
use crate::trace::Stamp;
use crate::walk::{Chain, Shortcuts, Walk};
use crate::weight::Amount;
use crate::{Error, Format, Method, Options, Query, Report, Stop, Summary, Trace, Weight};

/// Reads a recording and unwinds its samples, one at a time and in time order.
///
/// A sample whose call chain was deferred comes when that chain does, so it is in order only among
/// the samples of its thread.
pub struct Unwinder {
    reader: Reader,
    options: Options,
    selection: Selection,
    /// What the output needs of the traces.
    needs: Needs,
    /// `None` once a sample has passed the filter.
    rejected: Option<Rejected>,
    /// What `uname -m` said, if the recording has it. Valid once `is_checked`.
    machine: Option<&'static Arch>,
    is_checked: bool,
    tasks: Tasks,
    locations: Locations,
    shortcuts: Shortcuts,
    summary: Summary,
    current: Current,
}

/// The sample record that was unwound last.
#[derive(Default)]
struct Current {
    comm: NameId,
    stamp: Stamp,
    chain: Chain,
    /// What to do about `chain.stop`, unless the task has no user stack.
    remedy: Option<&'static str>,
    /// The traces that it is still to give, last first. Only a group's sample has several.
    shares: Vec<Share>,
}

impl Unwinder {
    /// Opens the `perf.data` at `path`, as the `perf-regs` command does.
    ///
    /// After [`Options::sysroots`] it searches what `perf-regs record` left: the root that it
    /// noted, if that is a folder, and the kernel's files in `PATH.kernel/`.
    pub fn open(path: impl AsRef<Path>, options: Options) -> Result<Self, Error> {
        Self::open_with(path, options, |file| file)
    }

    /// As [`Self::open`], but reads the file through what `wrap` makes of it, to show progress.
    pub fn open_with<R: Read + Seek + Send + 'static>(
        path: impl AsRef<Path>,
        options: Options,
        wrap: impl FnOnce(File) -> R,
    ) -> Result<Self, Error> {
        let path = data_file(path.as_ref()).ok_or_else(|| Error::Folder(path.as_ref().into()))?;
        let file = File::open(&path).map_err(|error| Error::Open(path.clone(), error))?;
        let written = file.metadata().and_then(|metadata| metadata.modified()).ok();

        let mut unwinder =
            Self::with_folder(wrap(file), options, Some(KernelFolder::beside(&path)))?;
        unwinder.reader.recording.metadata.written = written;
        Ok(unwinder)
    }

    /// Reads the header of a `perf.data`. `input` may be a [`File`] that is really
    /// a pipe, and needs no buffering. For a file with a path, see [`Self::open`].
    pub fn new(input: impl Read + Seek + Send + 'static, options: Options) -> Result<Self, Error> {
        Self::with_folder(input, options, None)
    }

    fn with_folder(
        input: impl Read + Seek + Send + 'static,
        options: Options,
        beside: Option<KernelFolder>,
    ) -> Result<Self, Error> {
        let noted = options.unpacked_root.clone().or_else(|| beside.as_ref()?.root());
        let roots = Roots { given: options.sysroots.clone(), noted, beside };
        let search = Search::new(roots, options.build_id_cache.clone(), options.debuginfod.clone());
        let modules = Modules::new(search);
        let reader = Reader::new(input)?;
        let mut summary = Summary::default();
        summary.losses = reader.losses;
        Ok(Self {
            reader,
            selection: Selection::new(options.event.as_deref()),
            needs: Needs::TRACES,
            rejected: Some(Rejected::default()),
            machine: None,
            is_checked: false,
            tasks: Tasks::default(),
            locations: Locations::new(
                modules,
                Detail { inlined: options.inline, lines: options.lines },
            ),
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

    /// Writes every remaining sample to `out`, which should be buffered.
    pub fn write(&mut self, format: Format, mut out: impl Write) -> Result<(), Error> {
        self.provide(format.needs());
        let style = Style { weight: self.options.weight, reverse: self.options.reverse };
        format.write(self, style, &mut out)?;
        out.flush().map_err(Error::Write)
    }

    /// Adds up every remaining sample of one event, weighed as [`Self::write`] weighs them.
    pub fn report(&mut self, query: &Query) -> Result<Report, Error> {
        self.provide(query.needs());
        let weight = self.options.weight;
        Report::of(self, query, weight)
    }

    fn provide(&mut self, needs: Needs) {
        (self.selection.takes_one, self.needs) = (needs.one_event, needs);
        self.locations.add_detail(needs.detail);
    }

    /// Moves on to the next trace, and counts it.
    fn advance(&mut self) -> Result<Option<Share>, Error> {
        loop {
            if let Some(share) = self.current.shares.pop() {
                self.count(Amount { samples: 1, period: share.period.unwrap_or(1) });
                return Ok(Some(share));
            }
            let has_more = self.reader.advance()?;
            self.summary.losses = self.reader.losses;
            if !has_more {
                self.check()?;
                self.selection.note().into_iter().for_each(|note| self.summary.note(note));
                let rejected = self.rejected.as_ref();
                return rejected
                    .and_then(|it| it.error(&self.options.filter))
                    .map_or(Ok(None), Err);
            }
            self.follow_record()?;
        }
    }

    /// The trace that [`Self::advance`] moved to.
    fn trace(&self, share: Share) -> Trace<'_> {
        let Current { comm, stamp, ref chain, .. } = self.current;
        Trace {
            comm,
            stamp,
            share,
            chain,
            choice: self.selection.choice(),
            machine: self.machine,
            reader: &self.reader,
            locations: &self.locations,
        }
    }

    /// Follows the current record. If it is a sample that is wanted, unwinds it.
    fn follow_record(&mut self) -> Result<(), Error> {
        let (index, mode, sample) = match self.reader.current() {
            Record::Sample { event, mode, sample } => (event, mode, sample),
            Record::Change(change) => {
                self.tasks.apply(change, &mut self.locations.modules);
                return Ok(());
            }
            Record::Damaged => {
                self.reader.losses.skipped += 1;
                return Ok(());
            }
        };
        if !self.is_checked {
            (self.machine, self.is_checked) = (check(&self.reader.recording, self.needs)?, true);
        }
        let metadata = &self.reader.recording.metadata;
        self.selection.update(&metadata.events.all)?;
        let event = &metadata.events.all[index];

        let own = [Share { event: index, period: sample.period.or(event.period) }];
        let Current { comm, stamp, chain, remedy, shares } = &mut self.current;
        let all = self.reader.shares().unwrap_or(&own);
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
        let choice = self.selection.choice();
        self.selection.admit(shares);
        if shares.is_empty() {
            return Ok(());
        } else if self.selection.choice() != choice {
            self.summary.restart();
        }

        self.locations.trim();
        *stamp = Stamp { pid: sample.pid, tid: sample.tid, cpu: sample.cpu, time: sample.time };
        *comm = self.locations.names.text(&thread.name);
        let (locations, recording) = (&mut self.locations, &self.reader.recording);
        locations.set_process(sample.pid);
        let mut walk = Walk {
            recording,
            machine: self.machine,
            locator: &mut Lookup { locations, recording },
            shortcuts: &mut self.shortcuts,
            space: &mut thread.space(),
        };
        walk.sample(&sample, self.reader.deferred_chain(), mode, event, chain);
        locations.modules.warnings.drain(..).for_each(|warning| self.summary.warn(warning));
        if let (Some(stop), Some(last)) = (chain.stop, chain.links.last()) {
            let backing = locations.modules.get(locations.get(last.location).module).backing;
            let (sample, recorded) = (&sample, &chain.recorded);
            let sample = Circumstances { metadata, event, sample, mode, recorded, backing };
            let is_kernel_only = stop == Stop::NoRegisters && sample.is_kernel_only();
            *remedy = (!is_kernel_only).then(|| sample.remedy(stop));
        }
        Ok(())
    }

    fn count(&mut self, amount: Amount) {
        let Current { chain, remedy, .. } = &self.current;
        let mut locations = chain.links.iter().rev().map(|link| self.locations.get(link.location));
        match (chain.stop.zip(locations.next()), remedy) {
            (Some((stop, last)), Some(remedy)) => {
                let module = &self.locations.modules.get(last.module).name;
                self.summary.count_stop(stop, remedy, module, amount);
            }
            (Some(_), None) => self.summary.count_kernel_only(),
            (None, _) => self.summary.count_whole(amount),
        }
        let Some(method) = chain.method else { return };
        self.summary.count_method(method);
        if method != Method::StackDump {
            for location in locations
                .filter(|location| matches!(location.step, Step::Stop(Stop::BinaryNotFound)))
            {
                let module = self.locations.modules.get(location.module);
                if module.backing == Backing::File && location.symbol_offset.is_none() {
                    self.summary.miss(&module.name);
                }
            }
        }
    }

    /// At the end: what the first sample would have found wrong, had there been one.
    fn check(&mut self) -> Result<(), Error> {
        check(&self.reader.recording, self.needs)?;
        self.selection.update(&self.reader.recording.metadata.events.all)
    }
}

impl Traces for Unwinder {
    fn next(&mut self) -> Result<Option<Trace<'_>>, Error> {
        self.next_trace()
    }

    fn source(&self) -> Source<'_> {
        Source {
            metadata: &self.reader.recording.metadata,
            locations: &self.locations,
            summary: &self.summary,
            event: self.selection.name(),
            first_program: self.tasks.first_program.as_deref(),
        }
    }

    fn weighed(&mut self, weight: Weight, note: Option<String>) {
        self.summary.weight = Some(weight);
        note.into_iter().for_each(|note| self.summary.note(note));
    }
}

/// Refuses a recording that can give no stacks, and gives its architecture. A pipe has not said all
/// this until its first sample comes.
fn check(recording: &Recording, needs: Needs) -> Result<Option<&'static Arch>, Error> {
    let events = &recording.metadata.events.all;
    if events.is_empty() {
        return Err(Error::Damaged("list of events"));
    }
    if needs.stacks && !events.iter().any(Event::has_stacks) {
        if !events.iter().any(Event::has_user_registers) {
            return Err(Error::NoStacks);
        } else if !needs.registers {
            return Err(Error::OnlyRegisters);
        }
    }
    let arch = |name: &String| {
        // `uname -m` has many spellings for 32-bit Arm.
        let family = if name.starts_with("armv") { "arm" } else { name };
        Arch::from_name(family).ok_or_else(|| Error::Architecture(name.clone()))
    };
    recording.metadata.machine.as_ref().map(arch).transpose()
}
