//! The Firefox Profiler's "processed profile", version 55. The profiler upgrades it as it loads it.
//!
//! The `fxprof-processed-profile` crate writes that version too, but as of 0.8 with no files, lines
//! or inlined frames, and with 32-bit weights. A test loads our output with the profiler's own
//! code.
//!
//! A table is an object with a list for each column. Each thread has tables of its own, and
//! refers to a name by its index in its `stringArray`.

mod markers;
mod samples;

use std::collections::BTreeMap;
use std::io::Write;
use std::time::SystemTime;

use foldhash::HashMap;
use serde::Serialize;
use serde_json::{Value, json};

use self::markers::Waits;
use self::samples::{List, NANOS_PER_MILLI, Sample, Samples};
use super::{Style, stop_frame};
use crate::locations::Locations;
use crate::locations::NameId;
use crate::profile::collect::{Collector, PerLocation, Table, Totals, collect};
use crate::profile::traces::Traces;
use crate::schedule::{Span, State};
use crate::text::file_name;
use crate::trace::frames_at;
use crate::walk::Link;
use crate::weight::Amount;
use crate::{Error, FrameKind, Stop, Trace, Weight};
use perf_regs_perf_data::Metadata;
use perf_regs_perf_data::event_name::counts_cpu_time;

const VERSION: u32 = 55;
/// The version of Firefox's own format, which this one records and ignores.
const GECKO_VERSION: u32 = 24;
const RESOURCE_IS_LIBRARY: u32 = 1;

/// The profiler needs a grey category, as its default.
const CATEGORIES: [(&str, &str); 5] = [
    ("Other", "grey"),
    ("User", "yellow"),
    ("Kernel", "orange"),
    ("Stopped early", "red"),
    ("Waiting", "blue"),
];

/// An index into [`CATEGORIES`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Category {
    Other,
    User,
    Kernel,
    Stopped,
    Waiting,
}

pub fn write(traces: &mut impl Traces, style: Style, out: &mut impl Write) -> Result<(), Error> {
    let (mut firefox, mut totals) = collect(traces, style.weight, Firefox::default)?;
    let source = traces.source();
    if firefox.threads.is_empty() {
        return Err(Error::NoSamples);
    }
    // The profile starts with whichever comes first, a sample or a wait.
    let first_wait = firefox.waits.values().filter_map(Waits::first_time).min().unwrap_or(u64::MAX);
    totals.times = totals.times.map(|(first, last)| (first.min(first_wait), last));
    let no_waits = Waits::default();
    firefox.threads.values_mut().for_each(|thread| thread.samples.sort());
    // One thread's tables are built at a time.
    let threads = firefox.threads.iter().map(|(&ids, thread)| {
        let process = firefox.threads.get(&(ids.0, ids.0)).unwrap_or(thread);
        let names = [process, thread].map(|it| source.locations.names.get(it.comm));
        thread.tables(
            ids,
            names,
            firefox.waits.get(&ids).unwrap_or(&no_waits),
            &firefox.frames,
            &totals,
        )
    });
    let profile = Profile {
        meta: meta(&totals, source.metadata),
        libs: firefox.frames.libs.iter().map(|path| lib(path)).collect(),
        threads: List(threads),
        pages: [],
        counters: [],
        profiler_overhead: [],
    };
    serde_json::to_writer(&mut *out, &profile).map_err(|error| Error::Write(error.into()))?;
    writeln!(out).map_err(Error::Write)
}

/// A function at one line, and how deeply it is inlined there.
#[derive(PartialEq, Eq, Hash)]
struct Frame {
    function: Function,
    line: Option<u32>,
    inline_depth: usize,
    /// The function that has the code, and its offset in its library.
    symbol: Option<(u32, u32)>,
    category: Category,
}

/// Indices into [`Frames`]'s strings and libraries.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Function {
    name: u32,
    file: Option<u32>,
    lib: Option<u32>,
}

/// The frames of all threads.
#[derive(Default)]
struct Frames {
    all: Table<Frame>,
    strings: Table<String>,
    libs: Table<String>,
}

impl Frames {
    /// Outermost first.
    fn at(&mut self, locations: &Locations, link: Link) -> Box<[u32]> {
        let location = locations.get(link.location);
        let category = match location.kind {
            FrameKind::Kernel => Category::Kernel,
            FrameKind::Skid => Category::Other,
            FrameKind::State => Category::Waiting,
            _ => Category::User,
        };
        let lib = Some(self.libs.index(locations.modules.get(location.module).name.clone()));
        // The format has 32 bits for an address, and a kernel's lose only what they all share.
        let start =
            location.symbol_offset.map_or(0, |offset| location.offset.wrapping_sub(offset) as u32);
        let symbol = Some((self.strings.index(locations.names.get(location.label).into()), start));
        let frames: Vec<_> = frames_at(locations, link).collect();
        let index = |(inline_depth, frame): (usize, &crate::Frame)| {
            let name = self.strings.index(frame.name.into());
            let file = frame.file.map(|file| self.strings.index(file.into()));
            let function = Function { name, file, lib };
            self.all.index(Frame { function, line: frame.line, inline_depth, symbol, category })
        };
        frames.iter().rev().enumerate().map(index).collect()
    }

    fn stop(&mut self, stop: Stop) -> u32 {
        let function =
            Function { name: self.strings.index(stop_frame(stop)), file: None, lib: None };
        let category = Category::Stopped;
        self.all.index(Frame { function, line: None, inline_depth: 0, symbol: None, category })
    }
}

#[derive(Default)]
struct Thread {
    comm: NameId,
    /// Indices into [`Frames::all`].
    frames: Table<u32>,
    /// A stack is its caller's stack and one more of `frames`.
    stacks: Table<(Option<u32>, u32)>,
    samples: Samples,
}

#[derive(Default)]
struct Firefox {
    frames: Frames,
    by_location: PerLocation<Box<[u32]>>,
    by_stop: HashMap<Stop, u32>,
    /// By process and thread id.
    threads: BTreeMap<(u32, u32), Thread>,
    waits: HashMap<(u32, u32), Waits>,
}

impl Collector for Firefox {
    fn add_wait(&mut self, wait: &Span) {
        self.waits.entry((wait.task.pid, wait.task.tid)).or_default().push(wait);
    }

    fn restart(&mut self, new: Self) {
        *self = Self { waits: std::mem::take(&mut self.waits), ..new };
    }

    fn add(&mut self, trace: &Trace, amount: Amount) {
        let ids = (trace.pid().unwrap_or(0), trace.tid().unwrap_or(0));
        let thread = self.threads.entry(ids).or_default();
        thread.comm = trace.comm;
        let mut stack = None;
        let mut push = |frame: u32| {
            stack = Some(thread.stacks.index((stack, thread.frames.index(frame))));
        };
        if let Some(stop) = trace.stop() {
            push(*self.by_stop.entry(stop).or_insert_with(|| self.frames.stop(stop)));
        }
        for &link in trace.chain.links.iter().rev() {
            let frames = self
                .by_location
                .get(trace.locations, link, || self.frames.at(trace.locations, link));
            frames.iter().copied().for_each(&mut push);
        }
        // Without timestamps, the samples are put a millisecond apart.
        let time = trace.stamp.time.unwrap_or(thread.samples.len as u64 * 1_000_000);
        // A trace has at least one frame.
        thread.samples.push(Sample {
            time,
            stack: stack.unwrap_or_default(),
            period: amount.period,
        });
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Profile<T> {
    meta: Value,
    libs: Vec<Value>,
    threads: T,
    pages: [(); 0],
    counters: [(); 0],
    profiler_overhead: [(); 0],
}

/// The tables that grow with the samples are written as their columns are worked out.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ThreadTables<Stacks, Samples, Markers> {
    #[serde(flatten)]
    rest: Value,
    stack_table: Stacks,
    samples: Samples,
    markers: Markers,
}

#[derive(Serialize)]
struct StackTable<Prefixes, Frames> {
    length: usize,
    prefix: Prefixes,
    frame: Frames,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SampleTable<Stacks, Times, Weights, CpuTimes> {
    length: usize,
    stack: Stacks,
    /// In milliseconds from the sample before.
    time_deltas: Times,
    weight: Weights,
    weight_type: &'static str,
    /// In microseconds. The timeline draws a thread as busy as this says, or else always.
    #[serde(rename = "threadCPUDelta", skip_serializing_if = "Option::is_none")]
    cpu_time: Option<CpuTimes>,
}

impl Thread {
    fn tables(
        &self,
        (pid, tid): (u32, u32),
        [process_name, name]: [&str; 2],
        waits: &Waits,
        all: &Frames,
        totals: &Totals,
    ) -> impl Serialize {
        let mut rest = self.frame_tables(all);
        let about = json!({
            "name": name, "tid": tid.to_string(), "isMainThread": pid == tid,
            "processName": process_name, "pid": pid.to_string(), "processType": "default",
            "processStartupTime": 0.0, "processShutdownTime": null,
            "registerTime": 0.0, "unregisterTime": null,
            "pausedRanges": [], "showMarkersInTimeline": waits.first_time().is_some(),
        });
        for (key, value) in about.as_object().into_iter().flatten() {
            rest[key] = value.clone();
        }
        let prefix = List(self.stacks.iter().map(|&(prefix, _)| prefix));
        let frame = List(self.stacks.iter().map(|&(_, frame)| frame));
        let stack_table = StackTable { length: self.stacks.len(), prefix, frame };
        let markers =
            waits.table(totals.times.map_or(0, |(first, _)| first), Category::Waiting as u8);
        ThreadTables { rest, stack_table, samples: self.sample_table(totals), markers }
    }

    /// The frames, and the functions, libraries, symbols and strings that they refer to.
    fn frame_tables(&self, all: &Frames) -> Value {
        let frames: Vec<&Frame> = self.frames.iter().map(|&frame| all.all.get(frame)).collect();
        let (mut functions, mut symbols) = (Table::default(), Table::default());
        let (mut resources, mut strings) = (Table::default(), Table::default());
        State::WAITS.into_iter().for_each(|state| _ = strings.index(state.name()));
        let length = frames.len();
        let frame_table = json!({
            "length": length,
            "func": column(&frames, |frame| functions.index(frame.function)),
            "line": column(&frames, |frame| frame.line),
            "inlineDepth": column(&frames, |frame| frame.inline_depth),
            "nativeSymbol": column(&frames, |frame| {
                frame.symbol.zip(frame.function.lib).map(|symbol| symbols.index(symbol))
            }),
            "category": column(&frames, |frame| frame.category as u8),
            "subcategory": vec![0; length], "innerWindowID": vec![0; length],
            "address": vec![-1; length], "column": vec![(); length],
        });

        let mut string = |index: u32| strings.index(&all.strings.get(index)[..]);
        let length = functions.len();
        let func_table = json!({
            "length": length,
            "name": column(functions.iter(), |function| string(function.name)),
            "fileName": column(functions.iter(), |function| function.file.map(&mut string)),
            "resource": column(functions.iter(), |function| {
                function.lib.map_or(-1, |lib| i64::from(resources.index(lib)))
            }),
            "isJS": vec![false; length], "relevantForJS": vec![false; length],
            "lineNumber": vec![(); length], "columnNumber": vec![(); length],
        });
        let native_symbols = json!({
            "length": symbols.len(),
            "name": column(symbols.iter(), |&((name, _), _)| string(name)),
            "address": column(symbols.iter(), |&((_, start), _)| start),
            "libIndex": column(symbols.iter(), |&(_, lib)| lib),
            "functionSize": vec![(); symbols.len()],
        });
        let length = resources.len();
        let resource_table = json!({
            "length": length,
            "lib": column(resources.iter(), |&lib| lib),
            "name": column(resources.iter(), |&lib| strings.index(file_name(all.libs.get(lib)))),
            "type": vec![RESOURCE_IS_LIBRARY; length], "host": vec![(); length],
        });
        json!({
            "frameTable": frame_table, "funcTable": func_table, "nativeSymbols": native_symbols,
            "resourceTable": resource_table, "stringArray": column(strings.iter(), |&text| text),
        })
    }

    fn sample_table(&self, totals: &Totals) -> impl Serialize {
        let samples = || self.samples.iter();
        let is_time = totals.weight == Weight::Period && totals.is_time();
        let mut last = totals.times.map_or(0, |(first, _)| first);
        SampleTable {
            length: self.samples.len,
            stack: List(samples().map(|sample| sample.stack)),
            time_deltas: List(samples().map(move |sample| {
                let before = std::mem::replace(&mut last, sample.time);
                sample.time.saturating_sub(before) as f64 / NANOS_PER_MILLI
            })),
            weight: List(samples().map(move |sample| match totals.weight {
                Weight::Samples => json!(1),
                Weight::Period if is_time => json!(sample.period as f64 / NANOS_PER_MILLI),
                Weight::Period => json!(sample.period),
            })),
            weight_type: if is_time { "tracing-ms" } else { "samples" },
            cpu_time: counts_cpu_time(&totals.event)
                .then(|| List(samples().map(|sample| sample.period / 1000))),
        }
    }
}

fn column<R, T>(rows: impl IntoIterator<Item = R>, cell: impl FnMut(R) -> T) -> Vec<T> {
    rows.into_iter().map(cell).collect()
}

fn lib(path: &str) -> Value {
    let name = file_name(path);
    json!({
        "name": name, "path": path, "debugName": name, "debugPath": path,
        "breakpadId": "", "codeId": null, "arch": null,
    })
}

fn meta(totals: &Totals, metadata: &Metadata) -> Value {
    let (first, last) = totals.times.unwrap_or_default();
    let start = metadata.clock.map(|clock| clock.date(first));
    let start = start.and_then(|start| start.duration_since(SystemTime::UNIX_EPOCH).ok());
    let span = if totals.is_time() { totals.amount.period } else { last - first };
    let interval = span as f64 / totals.amount.samples as f64 / NANOS_PER_MILLI;
    let category =
        |(name, color)| json!({ "name": name, "color": color, "subcategories": ["Other"] });
    json!({
        "preprocessedProfileVersion": VERSION, "version": GECKO_VERSION,
        "product": format!("{}: {} in {}", totals.command, totals.event, totals.unit()),
        "startTime": start.unwrap_or_default().as_secs_f64() * 1000.0,
        "interval": if interval > 0.0 { interval } else { 1.0 },
        "sampleUnits": { "time": "ms", "eventDelay": "ms", "threadCPUDelta": "µs" },
        "categories": CATEGORIES.map(category),
        "symbolicated": true, "usesOnlyOneStackType": true, "sourceCodeIsNotOnSearchfox": true,
        "processType": 0, "debug": false, "markerSchema": [markers::schema()], "pausedRanges": [],
        "extensions": { "length": 0, "baseURL": [], "id": [], "name": [] },
    })
}
