//! What a new recording says about itself, in the sections at the end of its file.

use std::ops::Range;

use perf_regs_uapi::Endian;
use perf_regs_uapi::sample::misc;

use crate::metadata::{KERNEL, MISC_BUILD_ID_SIZE, feature};

/// An event of a new recording.
#[derive(Clone, Debug, Default)]
pub struct NewEvent {
    /// Its name.
    pub name: Vec<u8>,
    /// Its `perf_event_attr`.
    pub attr: Vec<u8>,
    /// Its ids, in eight bytes each.
    pub ids: Vec<u8>,
    /// A tracepoint's system, and its `format` file.
    pub tracepoint: Option<(Vec<u8>, Vec<u8>)>,
}

/// The recorded machine, and the recording as a whole.
#[derive(Clone, Debug, Default)]
pub struct Description {
    /// `uname -n`.
    pub hostname: Vec<u8>,
    /// `uname -r`.
    pub release: Vec<u8>,
    /// `uname -m`.
    pub machine: Vec<u8>,
    /// How many CPUs it has.
    pub cpus: u32,
    /// The bytes of a page.
    pub page_size: u32,
    /// The bytes of a `long`.
    pub long_size: u8,
    /// tracefs's `events/header_page`, if an event is a tracepoint.
    pub header_page: Vec<u8>,
    /// The recorder's command line.
    pub command_line: Vec<Vec<u8>>,
    /// The timestamps of the first and the last sample.
    pub sample_times: Option<(u64, u64)>,
    /// The kernel's code, and the symbol at its start: `_text` or `_stext`.
    pub kernel: Option<(&'static str, Range<u64>)>,
    /// Paths, or [`KERNEL`], each with its build id.
    pub build_ids: Vec<(Vec<u8>, Vec<u8>)>,
    /// See [`Metadata::dropped_word`](crate::Metadata::dropped_word).
    pub dropped_word: Option<u64>,
}

impl Description {
    /// Each feature's number and section, lowest first.
    pub(crate) fn features(&self, endian: Endian, events: &[NewEvent]) -> Vec<(u64, Out)> {
        let mut all = Vec::new();
        let mut add = |feature, write: &dyn Fn(&mut Out) -> &mut Out| {
            let mut section = Out::new(endian);
            if write(&mut section).size() > 0 {
                all.push((feature, section));
            }
        };
        add(feature::TRACING_DATA, &|out| self.tracing_data(events, out));
        add(feature::BUILD_ID, &|out| self.build_ids.iter().fold(out, build_id));
        add(feature::HOSTNAME, &|out| out.text(&self.hostname));
        add(feature::OSRELEASE, &|out| out.text(&self.release));
        add(feature::VERSION, &|out| {
            out.text(concat!("perf-regs ", env!("CARGO_PKG_VERSION")).as_bytes())
        });
        add(feature::ARCH, &|out| out.text(&self.machine));
        add(feature::NRCPUS, &|out| out.u32(self.cpus).u32(self.cpus));
        add(feature::CMDLINE, &|out| {
            let words = &self.command_line;
            words.iter().fold(out.u32(words.len() as u32), |out, word| out.text(word))
        });
        add(feature::EVENT_DESC, &|out| {
            out.u32(events.len() as u32)
                .u32(events.first().map_or(0, |event| event.attr.len() as u32));
            events.iter().fold(out, |out, event| {
                out.raw(&event.attr)
                    .u32(event.ids.len() as u32 / 8)
                    .text(&event.name)
                    .raw(&event.ids)
            })
        });
        add(feature::SAMPLE_TIME, &|out| {
            self.sample_times.iter().fold(out, |out, it| out.u64(it.0).u64(it.1))
        });
        add(feature::DROPPED_WORD, &|out| self.dropped_word.into_iter().fold(out, Out::u64));
        all
    }

    /// The front of a trace-cmd file of version 0.6: see trace-cmd.dat.v6(5). perf opens no
    /// recording of a tracepoint without it.
    fn tracing_data<'a>(&self, events: &[NewEvent], out: &'a mut Out) -> &'a mut Out {
        let tracepoints: Vec<_> = events.iter().flat_map(|event| &event.tracepoint).collect();
        if tracepoints.is_empty() {
            return out;
        }
        let is_big = u8::from(out.endian == Endian::Big);
        out.raw(b"\x17\x08Dtracing0.6\0").raw(&[is_big, self.long_size]).u32(self.page_size);
        out.raw(b"header_page\0").u64(self.header_page.len() as u64).raw(&self.header_page);
        // There are no events of ftrace's own, and each of ours is listed as a system.
        out.raw(b"header_event\0").u64(0).u32(0).u32(tracepoints.len() as u32);
        for (system, format) in tracepoints {
            out.padded(system, 1).u32(1).u64(format.len() as u64).raw(format);
        }
        // Nor are there symbols, printk formats or names of tasks.
        out.u32(0).u32(0).u64(0)
    }
}

fn build_id<'a>(out: &'a mut Out, (path, id): &(Vec<u8>, Vec<u8>)) -> &'a mut Out {
    let (mut field, size) = ([0; 24], id.len().min(20));
    field[..size].copy_from_slice(&id[..size]);
    field[20] = size as u8;
    let mode = if path == KERNEL { misc::KERNEL } else { misc::USER };
    let mut body = Out::new(out.endian);
    out.raw(&body.u32(u32::MAX).raw(&field).padded(path, 64).record(0, mode | MISC_BUILD_ID_SIZE))
}

/// Numbers and strings as bytes, in the recorded machine's byte order.
pub(crate) struct Out {
    pub bytes: Vec<u8>,
    endian: Endian,
}

impl Out {
    pub fn new(endian: Endian) -> Self {
        Self { bytes: Vec::new(), endian }
    }

    pub fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(bytes);
        self
    }

    fn u16(&mut self, value: u16) -> &mut Self {
        self.raw(&self.endian.u16(value.to_ne_bytes()).to_ne_bytes())
    }

    pub fn u32(&mut self, value: u32) -> &mut Self {
        self.raw(&self.endian.u32(value.to_ne_bytes()).to_ne_bytes())
    }

    pub fn u64(&mut self, value: u64) -> &mut Self {
        self.raw(&self.endian.u64(value.to_ne_bytes()).to_ne_bytes())
    }

    /// `text` and at least one NUL, in a multiple of `unit` bytes.
    pub fn padded(&mut self, text: &[u8], unit: usize) -> &mut Self {
        self.raw(text).raw(&vec![0; unit - text.len() % unit])
    }

    /// The same, after its size.
    fn text(&mut self, text: &[u8]) -> &mut Self {
        self.u32((text.len() + 1).next_multiple_of(64) as u32).padded(text, 64)
    }

    /// A record with this as its body.
    pub fn record(&self, kind: u32, misc: u16) -> Vec<u8> {
        let mut record = Self::new(self.endian);
        record.u32(kind).u16(misc).u16(8 + self.bytes.len() as u16).raw(&self.bytes);
        record.bytes
    }
}
