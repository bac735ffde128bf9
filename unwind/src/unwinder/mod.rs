//! The library's front: opens a recording, and gives its traces, exports and reports.

mod records;

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::Path;

use perf_regs_perf_data::event_name::{WAITING_TIME, WALL_TIME};
use perf_regs_perf_data::{KernelFolder, Reader, Share, data_file};
use perf_regs_uapi::Arch;

use crate::binary::{Roots, Search};
use crate::locations::{Detail, Locations, NameId};
use crate::operand::Value;
use crate::process::{Modules, Tasks};
use crate::profile::{Needs, Rejected, Selection, Source, Style, Traces, draw_difference};
use crate::schedule::{Schedule, Span};
use crate::trace::Stamp;
use crate::walk::{Chain, Shortcuts};
use crate::{Difference, Error, Format, Measure, Options, Query, Report, Summary, Trace, Weight};

/// Reads a recording and unwinds its samples, one at a time and in time order.
///
/// A sample whose call chain was deferred comes when that chain does, and a wait when it ends. So
/// those are in order only among the traces of their thread.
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
    is_at_end: bool,
    tasks: Tasks,
    /// It is kept only if [`Summary::split`] is there.
    schedule: Schedule<Stack>,
    locations: Locations,
    shortcuts: Shortcuts,
    summary: Summary,
    current: Current,
}

/// The sample record that was unwound last, or the span that ended last.
#[derive(Default)]
struct Current {
    comm: NameId,
    stamp: Stamp,
    stack: Stack,
    is_span: bool,
    value: Option<Value>,
    /// The traces that it is still to give, last first. Only a group's sample has several.
    shares: Vec<Share>,
}

#[derive(Default)]
struct Stack {
    chain: Chain,
    /// What to do about `chain.stop`, unless the task has no user stack.
    remedy: Option<&'static str>,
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
            is_at_end: false,
            tasks: Tasks::default(),
            schedule: Schedule::default(),
            locations: Locations::new(
                modules,
                Detail { inlined: options.inline, lines: options.lines, ..Detail::NONE },
            ),
            shortcuts: Shortcuts::default(),
            summary,
            current: Current::default(),
            options,
        })
    }

    /// The next sample, or `None` after the last.
    pub fn next_trace(&mut self) -> Result<Option<Trace<'_>>, Error> {
        self.next(&mut |_| {})
    }

    /// How it has gone so far.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Writes every remaining sample to `out`, which should be buffered.
    pub fn write(&mut self, format: Format, mut out: impl Write) -> Result<(), Error> {
        self.provide(format.needs());
        format.write(self, self.style(), &mut out)?;
        out.flush().map_err(Error::Write)
    }

    /// Adds up every remaining sample of one event, weighed as [`Self::write`] weighs them.
    pub fn report(&mut self, query: &Query) -> Result<Report, Error> {
        self.provide(query.needs());
        Report::of(self, query, self.style().weight)
    }

    /// Compares this recording with a `new` one, by [`Query::by`], its order, its limit and the
    /// direct callers or callees that it may ask for. Samples count for their periods, unless
    /// [`Options::weight`] says otherwise.
    pub fn diff(&mut self, new: &mut Self, query: &Query) -> Result<Difference, Error> {
        let weight = self.options.weight.unwrap_or(Weight::Period);
        let mut both = [self, new];
        both.iter_mut().for_each(|it| it.provide(query.needs()));
        Difference::of(both, query, weight)
    }

    /// Draws the flame graph of a `new` recording, coloured by how it differs from this one.
    pub fn draw_diff(&mut self, new: &mut Self, mut out: impl Write) -> Result<(), Error> {
        let (style, mut both) = (self.style(), [self, new]);
        both.iter_mut().for_each(|it| it.provide(Format::Svg.needs()));
        draw_difference(both, style, &mut out)?;
        out.flush().map_err(Error::Write)
    }

    fn style(&self) -> Style {
        let Options { weight, reverse, merge_threads, measure, .. } = self.options;
        let weight = weight.or((measure != Measure::Events).then_some(Weight::Period));
        Style { weight, reverse, merge_threads }
    }

    fn provide(&mut self, needs: Needs) {
        self.selection.takes_one = needs.one_event && self.options.measure == Measure::Events;
        self.selection.operand.clone_from(&needs.operand);
        self.selection.function.clone_from(&needs.function);
        self.locations.add_detail(needs.detail);
        if needs.names_at_end {
            self.locations.allow_late_names();
        }
        self.needs = needs;
    }

    /// The trace that [`Self::advance`] moved to.
    fn trace(&self, share: Share) -> Trace<'_> {
        let Current { comm, stamp, ref stack, is_span, value, .. } = self.current;
        Trace {
            comm,
            stamp,
            share,
            chain: &stack.chain,
            is_span,
            value,
            choice: self.selection.choice(),
            machine: self.machine,
            reader: &self.reader,
            locations: &self.locations,
        }
    }
}

impl Traces for Unwinder {
    fn next(&mut self, waited: &mut dyn FnMut(&Span)) -> Result<Option<Trace<'_>>, Error> {
        Ok(self.advance(waited)?.map(|share| self.trace(share)))
    }

    fn source(&self) -> Source<'_> {
        Source {
            metadata: &self.reader.recording.metadata,
            locations: &self.locations,
            summary: &self.summary,
            event: match self.options.measure {
                Measure::Events => self.selection.name(),
                Measure::OffCpu => WAITING_TIME,
                Measure::Wall => WALL_TIME,
            },
            first_program: self.tasks.first_program.as_deref(),
        }
    }

    fn weighed(&mut self, weight: Weight, note: Option<String>) {
        self.summary.weight = Some(weight);
        note.into_iter().for_each(|note| self.summary.note(note));
    }
}
