use std::time::Duration;

use perf_regs_uapi::{Arch, Dump, Register};

use crate::dump_walk::Link;
use crate::names::NameId;
use crate::recording::{Record, Recording, Share};
use crate::sites::Sites;
use crate::walk::Chain;
use crate::{FrameKind, Method, Stop};

/// One sample and its stack.
pub struct Trace<'a> {
    pub(crate) comm: NameId,
    pub(crate) origin: Origin,
    pub(crate) share: Share,
    pub(crate) recording: &'a Recording,
    pub(crate) chain: &'a Chain,
    pub(crate) sites: &'a Sites,
}

/// Where and when a sample was taken.
#[derive(Clone, Copy, Default)]
pub(crate) struct Origin {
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
    /// The demangled name. Without one, the module's name in brackets, `[sigreturn]` or `[skid]`.
    pub name: &'a str,
    /// The pc or the return address, in the task.
    pub address: u64,
    /// The path of the binary on the recorded machine, or a name such as `[vdso]`.
    pub module: &'a str,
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
        self.sites.names.get(self.comm)
    }

    /// The process id.
    pub fn pid(&self) -> Option<u32> {
        self.origin.pid
    }

    /// The thread id.
    pub fn tid(&self) -> Option<u32> {
        self.origin.tid
    }

    /// The CPU that took the sample.
    pub fn cpu(&self) -> Option<u32> {
        self.origin.cpu
    }

    /// When it was taken, on the recording's clock.
    pub fn time(&self) -> Option<Duration> {
        self.origin.time.map(Duration::from_nanos)
    }

    /// The event's name. If the file has lost it, perf's usual one, or else `TYPE:CONFIG`.
    pub fn event(&self) -> &'a str {
        &self.recording.metadata.events.all[self.share.event].name
    }

    /// How many events the sample stands for.
    pub fn period(&self) -> Option<u64> {
        self.share.period
    }

    /// The task's ABI, if the sample has user registers: `x86-64`, `i386`, `aarch64`, `aarch32`,
    /// `n64`, `n32` or `o32`.
    pub fn abi(&self) -> Option<&'static str> {
        self.chain.abi.map(|abi| abi.name)
    }

    /// The user registers, as they were recorded.
    pub fn registers(&self) -> impl Iterator<Item = (&'static Register, u64)> + use<'a> {
        let known = self.chain.abi.map(|abi| abi.registers).zip(self.dump());
        known.into_iter().flat_map(|(arch, dump): (&Arch, _)| {
            let served = arch.general | arch.extended;
            let values = dump.iter().filter(move |&(number, _)| served.contains(number));
            values.filter_map(|(number, value)| Some((arch.register(number)?, value)))
        })
    }

    pub(crate) fn dump(&self) -> Option<Dump<'a>> {
        let Record::Sample { sample, .. } = self.recording.current() else { return None };
        sample.regs_user
    }

    /// The frames, innermost first. There is at least one.
    pub fn frames(&self) -> impl Iterator<Item = Frame<'a>> + use<'a> {
        let sites = self.sites;
        self.chain.links.iter().flat_map(move |&link| frames_at(sites, link))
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

/// The functions that were inlined at an address, innermost first, then the one that holds them.
pub(crate) fn frames_at(sites: &Sites, link: Link) -> impl Iterator<Item = Frame<'_>> {
    let site = sites.get(link.site);
    (0..=site.inlined.len()).map(move |depth| {
        let inlined = site.inlined.get(depth).copied();
        let source = sites.lines(link.site).get(depth).copied().unwrap_or_default();
        Frame {
            kind: if inlined.is_some() { FrameKind::Inlined } else { site.kind },
            name: sites.names.get(inlined.unwrap_or(site.label)),
            address: link.address,
            module: &sites.modules.get(site.module).name,
            offset: site.offset,
            symbol_offset: site.symbol_offset.filter(|_| inlined.is_none()),
            file: source.file.map(|file| sites.names.get(file)),
            line: source.line,
        }
    })
}
