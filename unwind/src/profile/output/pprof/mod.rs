//! The profile of pprof and of the many viewers that read its format: `profile.proto`, compressed.

mod proto;

use std::io::{self, Write};
use std::time::SystemTime;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::{Style, stop_frame};
use crate::locations::Locations;
use crate::locations::NameId;
use crate::process::ModuleId;
use crate::profile::collect::{Collector, PerLocation, Table, Totals, collect};
use crate::profile::stacks::{Stacks, unpack};
use crate::profile::traces::{Source, Traces};
use crate::trace::frames_at;
use crate::walk::Link;
use crate::weight::Amount;
use crate::{Error, FrameKind, Stop, Trace, Weight};

pub fn write(traces: &mut impl Traces, style: Style, out: &mut impl Write) -> Result<(), Error> {
    let (pprof, totals) = collect(traces, style.weight, Pprof::new)?;
    let mut out = GzEncoder::new(out, Compression::fast());
    let written = pprof.write(&totals, &traces.source(), style, &mut out);
    written.and_then(|()| out.try_finish()).map_err(Error::Write)
}

/// What a sample has besides its locations.
#[derive(PartialEq, Eq, Hash)]
struct Labels {
    pid: Option<u32>,
    tid: Option<u32>,
    comm: NameId,
    stop: Option<Stop>,
}

#[derive(Default)]
struct Pprof {
    /// Each is an index into `labels`, then the ids of its locations, innermost first.
    stacks: Stacks,
    labels: Table<Labels>,
    location_ids: PerLocation<u32>,
    tables: Tables,
}

/// The ids inside them are 0 until they are written.
#[derive(Default)]
struct Tables {
    strings: Table<String>,
    modules: Table<ModuleId>,
    locations: Table<proto::Location>,
    functions: Table<proto::Function>,
}

impl Collector for Pprof {
    fn add(&mut self, trace: &Trace, amount: Amount) {
        let (pid, tid, comm, stop) = (trace.pid(), trace.tid(), trace.comm, trace.stop());
        self.stacks.push(self.labels.index(Labels { pid, tid, comm, stop }));
        for &link in &trace.chain.links {
            let location = || self.tables.location_id(trace.locations, link);
            self.stacks.push(*self.location_ids.get(trace.locations, link, location));
        }
        self.stacks.add(amount);
    }
}

impl Pprof {
    fn new() -> Self {
        let mut pprof = Self::default();
        // The format keeps index 0 for it.
        pprof.tables.string("");
        pprof
    }

    /// Messages that follow one another are read as one, so no more than a sample is built at once.
    fn write(
        self,
        totals: &Totals,
        source: &Source,
        style: Style,
        out: impl Write,
    ) -> io::Result<()> {
        let Self { stacks, labels, mut tables, .. } = self;
        let mut out = io::BufWriter::new(out);
        let mut stacks = stacks.into_vec();
        stacks.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (stack, amount) in stacks {
            let mut numbers = unpack(&stack);
            let labels = labels.get(numbers.next().unwrap_or_default());
            let root = labels.stop.map(|stop| tables.stop_location_id(stop));
            let sample = proto::Sample {
                location_id: numbers.chain(root).collect(),
                value: vec![amount.samples, amount.period],
                label: tables.labels(labels, source.locations),
            };
            let profile = proto::Profile { sample: vec![sample], ..Default::default() };
            out.write_all(&profile.encode_to_vec())?;
        }
        let rest = tables.finish(totals, source, style);
        out.write_all(&rest.encode_to_vec())?;
        out.flush()
    }
}

impl Tables {
    fn string(&mut self, text: &str) -> u32 {
        self.strings.index(text.into())
    }

    fn line(&mut self, function: proto::Function, line: Option<u32>) -> proto::Line {
        proto::Line {
            function_id: 1 + self.functions.index(function),
            line_number: line.unwrap_or(0),
        }
    }

    /// Every mapping starts at 0, so an address is an offset in the file, whatever the process.
    fn location_id(&mut self, locations: &Locations, link: Link) -> u32 {
        let location = locations.get(link.location);
        let line = frames_at(locations, link).enumerate().map(|(depth, frame)| {
            // The mark that flame graphs use.
            let mark = if location.kind == FrameKind::Kernel { "_[k]" } else { "" };
            let declared = location.source.declarations.get(depth).copied().unwrap_or_default();
            let stored_name = declared.stored_name.map(|name| locations.names.get(name));
            let function = proto::Function {
                id: 0,
                name: self.string(&format!("{}{mark}", frame.name)),
                system_name: self.string(stored_name.unwrap_or(frame.name)),
                filename: self.string(frame.file.unwrap_or_default()),
                start_line: declared.start_line.unwrap_or(0),
            };
            self.line(function, frame.line)
        });
        let line = line.collect();
        let mapping_id = 1 + self.modules.index(location.module);
        1 + self.locations.index(proto::Location {
            id: 0,
            mapping_id,
            address: location.offset,
            line,
        })
    }

    fn stop_location_id(&mut self, stop: Stop) -> u32 {
        let name = self.string(&stop_frame(stop));
        let line = vec![self.line(proto::Function { name, ..Default::default() }, None)];
        1 + self.locations.index(proto::Location { line, ..Default::default() })
    }

    fn labels(&mut self, labels: &Labels, locations: &Locations) -> Vec<proto::Label> {
        // As numbers, pprof would scale the ids, and drop a 0.
        let pairs = [
            ("pid", labels.pid.map(|pid| pid.to_string())),
            ("tid", labels.tid.map(|tid| tid.to_string())),
            ("thread", Some(locations.names.get(labels.comm).into())),
            ("stop", labels.stop.map(|stop| stop.to_string())),
        ];
        let label = |(key, text): (&str, Option<String>)| {
            Some(proto::Label { text: self.string(&text?), key: self.string(key) })
        };
        pairs.into_iter().filter_map(label).collect()
    }

    /// All of the profile but its samples.
    fn finish(mut self, totals: &Totals, source: &Source, style: Style) -> proto::Profile {
        let (locations, metadata) = (source.locations, source.metadata);
        let mut value_type =
            |name, unit| proto::ValueType { name: self.string(name), unit: self.string(unit) };
        let samples = value_type("samples", "count");
        let periods =
            value_type(&totals.event, if totals.is_time() { "nanoseconds" } else { "count" });
        let comment = vec![self.string(&totals.command)];

        let mapping = |(id, &module)| {
            let module = locations.modules.get(module);
            let build_id = module.build_id(metadata).unwrap_or_default().iter();
            proto::Mapping {
                id,
                memory_limit: u64::MAX,
                filename: self.strings.index(module.name.clone()),
                build_id: self.strings.index(build_id.map(|byte| format!("{byte:02x}")).collect()),
                // These keep pprof from looking for the binaries itself.
                has_functions: true,
                has_filenames: true,
                has_line_numbers: true,
                has_inline_frames: true,
            }
        };
        // pprof takes the first mapping for the program's.
        let mut modules: Vec<_> = (1..).zip(self.modules.iter()).collect();
        modules.sort_by_key(|&(_, &module)| !locations.modules.get(module).is_program());
        let mapping = modules.into_iter().map(mapping).collect();
        let (first, last) = totals.times.unwrap_or_default();
        let start = metadata
            .clock
            .and_then(|clock| clock.date(first).duration_since(SystemTime::UNIX_EPOCH).ok());
        let location = |(id, it): (u32, &proto::Location)| proto::Location { id, ..it.clone() };
        let function = |(id, it): (u32, &proto::Function)| proto::Function { id, ..*it };
        proto::Profile {
            sample_type: vec![samples, periods],
            // Time reads better than a count of samples, even where all periods are equal.
            default_sample_type: match style.weight {
                Some(Weight::Samples) => samples.name,
                _ => periods.name,
            },
            period_type: Some(periods),
            period: totals.amount.period / totals.amount.samples.max(1),
            time_nanos: start.map_or(0, |start| start.as_nanos() as u64),
            duration_nanos: last - first,
            comment,
            sample: Vec::new(),
            mapping,
            location: (1..).zip(self.locations.iter()).map(location).collect(),
            function: (1..).zip(self.functions.iter()).map(function).collect(),
            string_table: self.strings.iter().cloned().collect(),
        }
    }
}
