//! From a spelling to a `perf_event_attr` that this kernel accepts.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use linux_raw_sys::errno;
use linux_raw_sys::general::CLOCK_MONOTONIC;
use perf_regs_events::{Attr, flag, pmu};
use perf_regs_stream::sample::Shape;
use perf_regs_uapi::RegMask;
use perf_regs_uapi::sample::field;
use perf_regs_uapi::vector::Request;

use super::{Subject, refusal, vectors};
use crate::failure::Result;
use crate::options::{MOST_STACK, Options, Rate};
use crate::spelling::{self, CallGraph, Spec};
use crate::sys::{self, Control, Errno, File};
use crate::text;

const FREQUENCY: u64 = 499;
/// The bytes of stack in a sample, on a kernel without live stacks. It is perf's own default.
const STACK_SIZE: u32 = 8192;
const FORMAT_ID: u64 = 1 << 2;
const FORMAT_GROUP: u64 = 1 << 3;

pub struct Event {
    pub spec: Spec,
    pub attr: Attr,
    pub shape: Shape,
    pub has_live_stacks: bool,
}

impl Event {
    pub fn runs_on(&self, cpu: u32) -> bool {
        runs_on(&self.spec, cpu)
    }

    pub fn leave_group(&mut self, subject: Subject) {
        self.spec.is_member = false;
        self.attr = starting(self.attr, subject);
    }
}

fn runs_on(spec: &Spec, cpu: u32) -> bool {
    spec.cpus.as_ref().is_none_or(|cpus| cpus.iter().any(|range| range.contains(&cpu)))
}

/// The same event, which also reports mappings, names, forks and exits.
pub fn tracking(attr: Attr) -> Attr {
    [flag::MMAP, flag::MMAP2, flag::MMAP_DATA, flag::COMM, flag::COMM_EXEC, flag::TASK]
        .into_iter()
        .fold(attr, Attr::with)
}

/// An event that never counts. Events can share a ring only if they have the same clock.
pub fn dummy() -> Attr {
    const DUMMY: u64 = 9;
    with_clock(Attr::new(pmu::SOFTWARE, DUMMY, 0))
}

/// Whether it is cpu-clock or task-clock.
pub fn is_clock(attr: &Attr) -> bool {
    attr.kind == pmu::SOFTWARE && attr.config < 2
}

/// This clock agrees between CPUs, and the recorder can read it too.
fn with_clock(mut attr: Attr) -> Attr {
    attr.clockid = CLOCK_MONOTONIC as i32;
    attr.with(flag::USE_CLOCKID)
}

fn starting(mut attr: Attr, subject: Subject) -> Attr {
    attr.set(flag::ENABLE_ON_EXEC, matches!(subject, Subject::Program(_)));
    attr.with(flag::DISABLED)
}

/// A sample as each task leaves a CPU, and a record when it does and when it comes back.
fn switches() -> Spec {
    const CONTEXT_SWITCHES: u64 = 3;
    let mut spec = Spec::new(pmu::SOFTWARE, CONTEXT_SWITCHES);
    spec.attr.set(flag::CONTEXT_SWITCH, true);
    Spec { name: "context-switches".into(), rate: Some(Rate::Period(1)), ..spec }
}

/// The events of `options`, after those in `specs`.
pub fn events(
    options: &Options,
    subject: Subject,
    cpus: &[u32],
    mut specs: Vec<Spec>,
    notes: &mut Vec<String>,
) -> Result<Vec<Event>> {
    let texts = match options.events[..] {
        [] if options.off_cpu => &["cpu-clock"],
        [] if specs.is_empty() => &["cycles"],
        _ => &options.events[..],
    };
    for text in texts {
        specs.extend(spelling::parse(text)?);
    }
    if options.off_cpu {
        specs.push(switches());
    }
    sys::open_event(&dummy(), 0, cpus[0], None).map_err(refusal::of_any_event)?;
    let vectors =
        options.vectors.map(|names| vectors::request(names, dummy(), cpus[0])).transpose()?;
    if vectors.is_some() && specs.iter().any(|spec| spec.call_graph != CallGraph::Dwarf) {
        fail!("--vector-regs needs every event's general registers: leave call-graph= out");
    }
    let mut fitter = Fitter { options, subject, cpus, notes, vectors, has_ids: specs.len() > 1 };

    let mut events = Vec::new();
    for group in specs.chunk_by(|_, next| next.is_member) {
        for spec in group {
            events.push(fitter.event(spec.clone(), group)?);
        }
    }
    Ok(events)
}

struct Fitter<'a> {
    options: &'a Options<'a>,
    subject: Subject<'a>,
    cpus: &'a [u32],
    notes: &'a mut Vec<String>,
    vectors: Option<Request>,
    has_ids: bool,
}

impl Fitter<'_> {
    fn note(&mut self, text: String) {
        if !self.notes.contains(&text) {
            self.notes.push(text);
        }
    }

    fn event(&mut self, mut spec: Spec, group: &[Spec]) -> Result<Event> {
        let (mut attr, trial) = loop {
            let wanted = self.wanted(&spec, group);
            match self.nearest(&spec, wanted) {
                Ok(found) => break found,
                Err(error) if self.fall_back(&mut spec, error) => {}
                Err(error) => return Err(refusal::of_event(&spec, self.subject, error)),
            }
        };
        let has_dumps = attr.stack_bytes() > 0;
        let has_size = spec.stack_size.or(self.options.stack_size).is_some();
        let has_live_stacks =
            has_dumps && !has_size && sys::control(*trial, Control::LiveStack).is_ok();
        if has_live_stacks {
            attr = attr.stack(MOST_STACK);
        } else if has_dumps && !has_size {
            self.note(format!(
                "this kernel copies {STACK_SIZE} bytes of stack for each sample. One with perf-regs's \
                 patches copies just the stack in use, which costs less and holds stacks of up to 64 KiB"
            ));
        } else if !has_dumps && spec.call_graph == CallGraph::Dwarf {
            self.note("this kernel cannot sample a task's registers, so callers come only from frame pointers".into());
        }
        let counters = match attr.read_format {
            0 => 0,
            FORMAT_ID => 2,
            _ => 1 + 2 * group.len(),
        };
        let shape = Shape::new(&attr.layout(), sys::ABI.registers, counters);
        let shape = shape
            .ok_or_else(|| failure!("the stream cannot carry the samples of {}", spec.name))?;
        Ok(Event { spec, attr, shape, has_live_stacks })
    }

    /// All that we ask of the event, but for its registers and stack.
    fn wanted(&mut self, spec: &Spec, group: &[Spec]) -> Attr {
        let mut attr = with_clock(spec.attr).with(flag::SAMPLE_ID_ALL).without(flag::DISABLED);
        if !spec.is_member {
            attr = starting(attr, self.subject);
        }
        let is_rare = matches!(attr.kind, pmu::TRACEPOINT | pmu::BREAKPOINT);
        let usual = if is_rare { Rate::Period(1) } else { Rate::Frequency(FREQUENCY) };
        match spec.rate.or(self.options.rate).unwrap_or(usual) {
            // Its leader's samples have its count.
            _ if spec.is_member && group[0].reads_counts && spec.rate.is_none() => {}
            Rate::Period(period) => attr.period = period,
            Rate::Frequency(frequency) => {
                let most = text::read_number("/proc/sys/kernel/perf_event_max_sample_rate");
                attr = attr.with(flag::FREQ).fields(field::PERIOD);
                attr.period = frequency.min(most.unwrap_or(frequency));
                if attr.period < frequency {
                    self.note(format!(
                        "the sysctl kernel.perf_event_max_sample_rate allows only {} samples a second",
                        attr.period
                    ));
                }
            }
        }
        let is_clock = is_clock(&attr);
        let has_address = match attr.kind {
            pmu::SOFTWARE | pmu::BREAKPOINT => !is_clock && !attr.has(flag::CONTEXT_SWITCH),
            _ => spec.is_most_precise || attr.precision() > 0,
        };
        for (field, is_wanted) in [
            (field::IP | field::TID | field::TIME | field::CPU, true),
            (field::IDENTIFIER, self.has_ids),
            (field::ADDR, has_address),
            (field::READ, spec.reads_counts),
            (field::CALLCHAIN, spec.call_graph != CallGraph::None),
            (field::RAW, attr.kind == pmu::TRACEPOINT),
        ] {
            attr.sample_type |= if is_wanted { field } else { 0 };
        }
        // Newer kernels allow an ordinary user no call chain without this.
        attr.set(flag::EXCLUDE_CALLCHAIN_KERNEL, attr.has(flag::EXCLUDE_KERNEL));
        if spec.reads_counts {
            attr.read_format = FORMAT_ID | if group.len() > 1 { FORMAT_GROUP } else { 0 };
        }
        attr
    }

    /// The first that opens of `wanted` and of its plainer forms.
    fn nearest(&self, spec: &Spec, wanted: Attr) -> sys::Result<(Attr, File)> {
        let stack_size = spec.stack_size.or(self.options.stack_size).unwrap_or(STACK_SIZE);
        let masks = if spec.call_graph == CallGraph::Dwarf { sys::MASKS } else { &[] };
        let least = wanted.precision();
        let mut error = Errno(errno::EINVAL);
        for &mask in masks.iter().chain(self.vectors.is_none().then_some(&RegMask::EMPTY)) {
            let mut attr = wanted;
            if !mask.is_empty() {
                attr = attr.regs_user(mask).stack(stack_size.next_multiple_of(8));
                attr.set(flag::EXCLUDE_CALLCHAIN_USER, true);
                attr =
                    self.vectors.iter().fold(attr, |attr, it| attr.vectors(field::REGS_USER, it));
            }
            // Many PMUs cannot leave guests out. Before Linux 6.12, counts cannot be inherited.
            for (flag, may_go) in [
                (flag::EXCLUDE_GUEST, false),
                (flag::EXCLUDE_GUEST, !spec.names_guest_or_host),
                (flag::INHERIT, spec.reads_counts),
            ] {
                attr.set(flag, attr.has(flag) && !may_go);
                for level in (least..=if spec.is_most_precise { 3 } else { least }).rev() {
                    attr.set_precision(level);
                    match self.try_open(spec, &attr) {
                        Ok(file) => return Ok((attr, file)),
                        Err(other) => error = other,
                    }
                }
            }
        }
        Err(error)
    }

    /// Opens it for ourselves, or for all tasks, where it never starts. It must open on every CPU.
    fn try_open(&self, spec: &Spec, attr: &Attr) -> sys::Result<File> {
        let task = if matches!(self.subject, Subject::Everyone) { -1 } else { 0 };
        let mut cpus = self.cpus.iter().filter(|&&cpu| runs_on(spec, cpu));
        let open = |&cpu: &u32| sys::open_event(&attr.with(flag::DISABLED), task, cpu, None);
        let first = open(cpus.next().ok_or(Errno(errno::ENOENT))?)?;
        cpus.try_for_each(|cpu| open(cpu).map(drop)).map(|()| first)
    }

    /// Changes the event as perf would after this error. Gives whether there is anything left to
    /// try.
    fn fall_back(&mut self, spec: &mut Spec, Errno(error): Errno) -> bool {
        let attr = &mut spec.attr;
        // A switch happens in the kernel, so there would be no sample of it.
        let has_all_modes = [flag::EXCLUDE_KERNEL, flag::EXCLUDE_USER, flag::CONTEXT_SWITCH]
            .iter()
            .all(|&it| !attr.has(it));
        let is_default = self.options.events.is_empty();
        // EINVAL is the answer of a PMU that cannot leave the kernel out, or to a bad modifier.
        let is_lacking =
            matches!(error, errno::ENOENT | errno::ENXIO | errno::ENODEV | errno::EOPNOTSUPP)
                || (error == errno::EINVAL && is_default);
        match error {
            _ if is_lacking && (attr.kind, attr.config) == (pmu::HARDWARE, 0) => {
                if !is_default {
                    self.note(
                        "this machine cannot sample cycles, so the event is cpu-clock".into(),
                    );
                }
                let rest = spec.name.find([':', '/']).map_or("", |at| &spec.name[at..]);
                (attr.kind, spec.name) = (pmu::SOFTWARE, format!("cpu-clock{rest}"));
            }
            errno::EACCES | errno::EPERM
                if has_all_modes && !matches!(self.subject, Subject::Everyone) =>
            {
                self.note(
                    "the kernel's own code is not sampled: that takes root, or `sysctl \
                     kernel.perf_event_paranoid=1`"
                        .into(),
                );
                *attr = attr.with(flag::EXCLUDE_KERNEL).with(flag::EXCLUDE_HV);
                spec.name.push_str(if spec.name.ends_with('/') { "u" } else { ":u" });
            }
            _ => return false,
        }
        true
    }
}
