use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::os::fd::{AsFd, BorrowedFd};

use perf_regs_events::{Ring, kind};
use perf_regs_uapi::Dump;
use perf_regs_uapi::sample::{Layout, Sample, misc};

use super::{Attr, flag};
use crate::outcome::{Attempt, Result, Stop, ensure};
use crate::sys::{self, Control, Mapping};

/// Within what an unprivileged user may lock, even for a few events at once.
const RING_BYTES: usize = 128 << 10;

/// Whom an event watches.
#[derive(Clone, Copy)]
pub struct Target {
    pid: i32,
    cpu: i32,
}

impl Target {
    pub const PROBE: Self = Self::task(0);

    pub const fn task(pid: u32) -> Self {
        Self { pid: pid as i32, cpu: -1 }
    }

    /// Everything that runs on a CPU.
    pub const fn cpu(cpu: u32) -> Self {
        Self { pid: -1, cpu: cpu as i32 }
    }

    /// The same task, only while it is on `cpu`. An inherited event needs that to have a ring.
    pub const fn on_cpu(self, cpu: u32) -> Self {
        Self { cpu: cpu as i32, ..self }
    }

    /// Opens an event, for a caller that wants to see the errno.
    pub fn try_open(self, attr: &Attr, leader: Option<&Event>) -> io::Result<Event> {
        let file = sys::perf_event_open(attr, self.pid, self.cpu, leader.map(|event| &event.file))?;
        Ok(Event { file, attr: *attr })
    }

    pub fn open(self, attr: &Attr, leader: Option<&Event>) -> Result<Event> {
        let what = match (self.pid, attr.has(flag::EXCLUDE_KERNEL)) {
            (-1, _) => "open a CPU-wide event",
            (_, false) => "open an event that includes the kernel",
            (_, true) => "open an event",
        };
        self.try_open(attr, leader).attempt(what)
    }

    /// Opens an event, gives it a ring of the usual size and enables it.
    pub fn sample(self, attr: &Attr) -> Result<Sampler> {
        self.open(attr, None)?.map(RING_BYTES)?.enabled()
    }
}

pub struct Event {
    file: File,
    attr: Attr,
}

impl Event {
    pub fn control(&self, control: Control) -> Result {
        sys::control(&self.file, control).attempt("control an event")
    }

    pub fn count(&self) -> Result<u64> {
        let mut count = [0; 8];
        (&self.file).read_exact(&mut count).attempt("read an event")?;
        Ok(u64::from_ne_bytes(count))
    }

    /// See [`sys::overflow_signals`].
    pub fn overflow_signals(&self) -> Result<File> {
        sys::overflow_signals(&self.file).attempt("ask for overflow signals")
    }

    /// Gives it a ring of at least `bytes`.
    pub fn map(self, bytes: usize) -> Result<Sampler> {
        let ring = Mapping::ring(&self.file, bytes, self.attr.has(flag::WRITE_BACKWARD))
            .attempt("map a ring buffer")?;
        Ok(Sampler {
            layout: self.attr.layout(),
            event: self,
            ring,
            copy: Vec::new(),
            overflows: 0,
        })
    }
}

impl AsFd for Event {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// An event with a ring.
pub struct Sampler {
    pub event: Event,
    /// How often the kernel has reported that the ring was full.
    pub overflows: usize,
    layout: Layout,
    ring: Ring<Mapping>,
    copy: Vec<u64>,
}

impl Sampler {
    pub fn enabled(self) -> Result<Self> {
        self.event.control(Control::Enable).map(|()| self)
    }

    /// Visits the new samples and counts them. One whose fields do not fill it exactly is a
    /// failure.
    pub fn drain(&mut self, mut visit: impl FnMut(&Taken) -> Result) -> Result<usize> {
        let mut count = 0;
        let records = self.ring.take(&mut self.copy);
        for record in records.map_err(|error| Stop::fail("malformed ring", error))? {
            let record = record.map_err(|error| Stop::fail("malformed record", error))?;
            self.overflows += usize::from(record.kind == kind::LOST);
            if record.kind != kind::SAMPLE {
                continue;
            }
            let (body, size) = (record.body(), record.body().len());
            let sample = Sample::parse(body, &self.layout).map_err(|error| {
                Stop::fail("malformed record", format_args!("a sample of {size} bytes: {error}"))
            })?;
            let extra = sample.trailing.len();
            ensure!(extra == 0, "malformed record", "{extra} of a sample's {size} bytes are left");
            count += 1;
            let attr = &self.event.attr;
            visit(&Taken { sample, attr, body, misc: record.misc, offset: record.offset })?;
        }
        Ok(count)
    }
}

/// A decoded sample, with what its header says.
pub struct Taken<'a> {
    sample: Sample<'a>,
    /// The event's.
    pub attr: &'a Attr,
    pub body: &'a [u8],
    pub misc: u16,
    /// Where in the ring's data the record starts.
    pub offset: usize,
}

impl<'a> Taken<'a> {
    pub fn in_user_mode(&self) -> bool {
        self.misc & misc::CPUMODE_MASK == misc::USER
    }

    /// `IP`, or 0 if the event did not ask for it.
    pub fn ip(&self) -> u64 {
        self.sample.ip.unwrap_or(0)
    }

    /// The value of a register in `REGS_USER`.
    pub fn user(&self, number: u32) -> Option<u64> {
        self.regs_user?.get(number)
    }

    /// The dumps that the event asked for, with their names.
    pub fn dumps(&self) -> impl Iterator<Item = (&'static str, Dump<'a>)> {
        let both = [("REGS_USER", self.regs_user), ("REGS_INTR", self.regs_intr)];
        both.into_iter().filter_map(|(name, dump)| Some((name, dump?)))
    }
}

impl<'a> Deref for Taken<'a> {
    type Target = Sample<'a>;

    fn deref(&self) -> &Sample<'a> {
        &self.sample
    }
}
