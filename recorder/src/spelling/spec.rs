//! What a spelling says of one event.

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::RangeInclusive;

use perf_regs_events::{Attr, flag};

use crate::options::Rate;

/// How an event's samples get their callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallGraph {
    /// From the task's registers and stack.
    Dwarf,
    /// From the kernel's walk of the frame pointers.
    FramePointers,
    /// Not at all.
    None,
}

/// One event, before it is fitted to a kernel.
#[derive(Clone, Debug)]
pub struct Spec {
    /// Its name in the recording.
    pub name: String,
    /// What it counts, and in which modes.
    pub attr: Attr,
    /// Its own `period` or `freq`.
    pub rate: Option<Rate>,
    /// Its `call-graph`.
    pub call_graph: CallGraph,
    /// Its own `stack-size`.
    pub stack_size: Option<u32>,
    /// It belongs to the group of the last event that is no member.
    pub is_member: bool,
    /// `P`: it is as precise as the CPU allows.
    pub is_most_precise: bool,
    /// `S`: its samples have its group's counts.
    pub reads_counts: bool,
    /// `W`: it leaves its group if the group does not fit the PMU.
    pub is_weak: bool,
    /// It has `G` or `H`.
    pub names_guest_or_host: bool,
    /// Its PMU's folder in sysfs, if it was found there.
    pub pmu: Option<String>,
    /// The CPUs that have its PMU, unless all do.
    pub cpus: Option<Vec<RangeInclusive<u32>>>,
    /// Its description, if it is one.
    pub tracepoint: Option<Tracepoint>,
}

impl Spec {
    pub(crate) fn new(kind: u32, config: u64) -> Self {
        let attr = Attr::new(kind, config, 0).in_kernel().with(flag::INHERIT);
        Self {
            name: String::new(),
            attr: attr.with(flag::EXCLUDE_GUEST),
            rate: None,
            call_graph: CallGraph::Dwarf,
            stack_size: None,
            is_member: false,
            is_most_precise: false,
            reads_counts: false,
            is_weak: false,
            names_guest_or_host: false,
            pmu: None,
            cpus: None,
            tracepoint: None,
        }
    }
}

/// Where tracefs describes a tracepoint.
#[derive(Clone, Debug)]
pub struct Tracepoint {
    /// Its `events` folder.
    pub events: &'static str,
    /// The folder in that.
    pub system: String,
    /// The folder in that one.
    pub name: String,
}

impl Tracepoint {
    /// How the name of the system of a recorder's own probes starts.
    pub const PROBES: &str = "perf_regs_";

    /// Whether it is one of those.
    pub fn is_probe(&self) -> bool {
        self.system.starts_with(Self::PROBES)
    }
}
