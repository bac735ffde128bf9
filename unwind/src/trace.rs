use std::time::Duration;

use perf_regs_perf_data::event_name::WAITING_TIME;
use perf_regs_perf_data::{Reader, Record, Share};
use perf_regs_uapi::sample::{Sample, misc};
use perf_regs_uapi::vector::{Kind, Request};
use perf_regs_uapi::{Arch, Dump, Register, Words};

use crate::locations::{Locations, NameId};
use crate::operand::Value;
use crate::walk::{Chain, Link};
use crate::{FrameKind, Method, Stop};

/// One sample and its stack.
pub struct Trace<'a> {
    pub(crate) comm: NameId,
    pub(crate) stamp: Stamp,
    pub(crate) share: Share,
    /// It changes when a profile has to start again, with a better event.
    pub(crate) choice: Option<usize>,
    /// The recorded machine's architecture.
    pub(crate) machine: Option<&'static Arch>,
    /// It is a stretch of time, and not the reader's current sample.
    pub(crate) is_span: bool,
    /// What the output has asked for, if the sample has it.
    pub(crate) value: Option<Value>,
    pub(crate) reader: &'a Reader,
    pub(crate) chain: &'a Chain,
    pub(crate) locations: &'a Locations,
}

/// Where and when a sample was taken.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stamp {
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub cpu: Option<u32>,
    pub time: Option<u64>,
}

/// A function in a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame<'a> {
    /// What sort of frame it is.
    pub kind: FrameKind,
    /// The demangled name. Without one it is in brackets: the module's name, with the function's
    /// address if that is known, or a mark such as `[sigreturn]` or `[skid]`.
    pub name: &'a str,
    /// The pc or the return address, in the task.
    pub address: u64,
    /// The path of the binary on the recorded machine, or a name such as `[vdso]`.
    pub module: &'a str,
    /// That binary's build id, if it was found or the recording has it.
    pub build_id: Option<&'a [u8]>,
    /// The instruction's offset in that file. For a caller it is the last byte of the call.
    pub offset: u64,
    /// Its offset in the function, if a symbol covers it.
    pub symbol_offset: Option<u64>,
    /// The source file, with [`Options::lines`](crate::Options::lines) and debugging information.
    pub file: Option<&'a str>,
    /// The line in it. A caller's is that of its call.
    pub line: Option<u32>,
}

impl Frame<'_> {
    /// Whether `name` says more than `module` does.
    pub(crate) fn is_named(&self) -> bool {
        self.symbol_offset.is_some() || !matches!(self.kind, FrameKind::User | FrameKind::Kernel)
    }
}

impl<'a> Trace<'a> {
    /// The thread's name at the time.
    pub fn comm(&self) -> &'a str {
        self.locations.names.get(self.comm)
    }

    /// The process id.
    pub fn pid(&self) -> Option<u32> {
        self.stamp.pid
    }

    /// The thread id.
    pub fn tid(&self) -> Option<u32> {
        self.stamp.tid
    }

    /// The CPU that took the sample.
    pub fn cpu(&self) -> Option<u32> {
        self.stamp.cpu
    }

    /// When it was taken, on the recording's clock.
    pub fn time(&self) -> Option<Duration> {
        self.stamp.time.map(Duration::from_nanos)
    }

    /// The event's name. If the file has lost it, perf's usual one, or else `TYPE:CONFIG`.
    pub fn event(&self) -> &'a str {
        if self.is_span {
            WAITING_TIME
        } else {
            &self.reader.recording.metadata.events.all[self.share.event].name
        }
    }

    /// How many events the sample stands for.
    pub fn period(&self) -> Option<u64> {
        self.share.period
    }

    /// The address of the data that the event is about (`perf record --data`).
    pub fn address(&self) -> Option<u64> {
        self.sample()?.1.addr
    }

    /// What the event cost, in a unit that its PMU chooses (`perf record --weight`). With
    /// `PERF_SAMPLE_WEIGHT_STRUCT` the word holds three numbers.
    pub fn weight(&self) -> Option<u64> {
        self.whole_sample()?.weight
    }

    /// The name of the task's ABI, if the sample has user registers. [`ALL`] lists them.
    ///
    /// [`ALL`]: perf_regs_uapi::UserAbi::ALL
    pub fn abi(&self) -> Option<&'static str> {
        self.chain.abi.map(|abi| abi.name)
    }

    /// The user registers, as they were recorded. Those that the recorder's sieve dropped are left
    /// out.
    pub fn registers(&self) -> impl Iterator<Item = (&'static Register, u64)> + use<'a> {
        let dropped = self.reader.recording.metadata.dropped_word;
        named(self.chain.abi.map(|abi| abi.registers), self.dump())
            .filter(move |it| Some(it.1) != dropped)
    }

    /// The task's vector registers and then its predicates (`perf-regs record --vector-regs`): each
    /// one's name, and its words from the lowest. A sample from the kernel has none.
    pub fn vector_registers(&self) -> impl Iterator<Item = (String, Words<'a>)> + use<'a> {
        // The numbers are the kernel's, whatever the task's width.
        let arch = self.machine.or(self.chain.abi.map(|abi| abi.registers));
        let block = self.dump().and_then(|dump| dump.vectors());
        let known = arch.zip(block).zip(self.vector_request());
        known.into_iter().flat_map(|((arch, block), request)| {
            [Kind::Vector, Kind::Predicate].into_iter().flat_map(move |kind| {
                let name = move |number| request.name(arch, kind, number).to_string();
                block.iter(kind, &request).map(move |(number, words)| (name(number), words))
            })
        })
    }

    pub(crate) fn vector_request(&self) -> Option<Request> {
        self.reader.recording.metadata.events.all.get(self.share.event)?.vectors
    }

    /// The registers where the event interrupted the CPU (`perf record --intr-regs`).
    pub fn interrupt_registers(&self) -> impl Iterator<Item = (&'static Register, u64)> + use<'a> {
        let is_user = self.sample().is_some_and(|(mode, _)| mode == misc::USER);
        let own = self.chain.abi.map(|abi| abi.registers);
        let arch = if is_user { own.or(self.machine) } else { self.machine.or(own) };
        named(arch, self.whole_sample().and_then(|sample| sample.regs_intr))
    }

    pub(crate) fn dump(&self) -> Option<Dump<'a>> {
        self.sample()?.1.regs_user
    }

    /// The CPU's mode, and the sample.
    fn sample(&self) -> Option<(u16, Sample<'a>)> {
        let Record::Sample { mode, sample, .. } = self.reader.current() else { return None };
        (!self.is_span).then_some((mode, sample))
    }

    fn whole_sample(&self) -> Option<Sample<'a>> {
        self.reader.whole_sample().filter(|_| !self.is_span)
    }

    /// The frames, innermost first. There is at least one.
    pub fn frames(&self) -> impl Iterator<Item = Frame<'a>> + use<'a> {
        let locations = self.locations;
        self.chain.links.iter().flat_map(move |&link| frames_at(locations, link))
    }

    /// Why the stack is not whole, if it is not.
    pub fn stop(&self) -> Option<Stop> {
        self.chain.stop
    }

    /// Where the user frames come from, unless the sample has no user stack in any form.
    pub fn method(&self) -> Option<Method> {
        self.chain.method
    }
}

fn named(
    arch: Option<&'static Arch>,
    dump: Option<Dump>,
) -> impl Iterator<Item = (&'static Register, u64)> {
    arch.zip(dump).into_iter().flat_map(|(arch, dump)| {
        let served = arch.general | arch.extended;
        let values = dump.iter().filter(move |&(number, _)| served.contains(number));
        values.filter_map(|(number, value)| Some((arch.register(number)?, value)))
    })
}

/// The functions that were inlined at an address, innermost first, then the one that holds them.
pub(crate) fn frames_at(locations: &Locations, link: Link) -> impl Iterator<Item = Frame<'_>> {
    let location = locations.get(link.location);
    let module = locations.modules.get(location.module);
    (0..=location.source.inlined.len()).map(move |depth| {
        let inlined = location.source.inlined.get(depth).copied();
        let source = location.source.lines.get(depth).copied().unwrap_or_default();
        Frame {
            kind: if inlined.is_some() { FrameKind::Inlined } else { location.kind },
            name: locations.names.get(inlined.unwrap_or(location.label)),
            address: link.address,
            module: &module.name,
            build_id: module.known_build_id.as_deref(),
            offset: location.offset,
            symbol_offset: location.symbol_offset.filter(|_| inlined.is_none()),
            file: source.file.map(|file| locations.names.get(file)),
            line: source.line,
        }
    })
}
