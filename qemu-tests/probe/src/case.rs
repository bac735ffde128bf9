//! What a conformance case is, and how one is run.

use std::fmt::Display;

use perf_regs_uapi::RegMask;

use crate::kernel::Kernel;
use crate::kernel_log::KernelLog;
use crate::machine::Machine;
use crate::outcome::{Result, Stop};
use crate::workload::Workload;

/// What the kernel did, in under 45 characters that are the same on every run.
pub type Observed = Result<String>;
type Check = fn(&mut Context) -> Observed;

#[derive(Clone, Copy)]
enum Scope {
    Once,
    EachAbi,
    Only(&'static str),
}

pub struct Case {
    /// Its name, without an ABI.
    pub behaviour: &'static str,
    scope: Scope,
    check: Check,
    every_reader: bool,
    /// The key of the deliberate difference from stock Linux that it checks.
    difference: Option<&'static str>,
    /// Whether the running version of Linux has that difference.
    differs: fn() -> bool,
    /// The topic under which the tour shows its result.
    pub toured: Option<&'static str>,
}

impl Case {
    /// A case that no task's ABI bears on. Its context has the native workload.
    pub const fn once(behaviour: &'static str, check: Check) -> Self {
        let scope = Scope::Once;
        Self {
            behaviour,
            scope,
            check,
            every_reader: false,
            difference: None,
            differs: || true,
            toured: None,
        }
    }

    pub const fn each_abi(behaviour: &'static str, check: Check) -> Self {
        Self { scope: Scope::EachAbi, ..Self::once(behaviour, check) }
    }

    pub const fn only(abi: &'static str, behaviour: &'static str, check: Check) -> Self {
        Self { scope: Scope::Only(abi), ..Self::once(behaviour, check) }
    }

    /// A 32-bit probe runs it on a 64-bit kernel too.
    pub const fn every_reader(self) -> Self {
        Self { every_reader: true, ..self }
    }

    pub const fn difference(self, key: &'static str) -> Self {
        Self { difference: Some(key), ..self }
    }

    /// A difference that only some versions of Linux have.
    pub const fn difference_if(self, key: &'static str, differs: fn() -> bool) -> Self {
        Self { differs, ..self.difference(key) }
    }

    /// The key of the difference that it checks on this kernel, if any.
    pub fn difference_here(&self) -> Option<&'static str> {
        self.difference.filter(|_| (self.differs)())
    }

    pub const fn toured(self, topic: &'static str) -> Self {
        Self { toured: Some(topic), ..self }
    }
}

/// What a check works with.
pub struct Context<'a> {
    pub machine: &'a Machine,
    pub kernel: &'static Kernel,
    /// The program for the ABI under test.
    pub workload: &'a Workload,
    pub log: &'a mut KernelLog,
    notes: Vec<String>,
}

impl Context<'_> {
    /// The mask of a full dump.
    pub fn mask(&self) -> RegMask {
        self.kernel.mask()
    }

    /// Adds a diagnostic line, which may vary from run to run.
    pub fn note(&mut self, note: impl Display) {
        self.notes.push(note.to_string());
    }
}

/// A case, for one ABI.
pub struct Instance<'a> {
    pub name: String,
    pub case: &'a Case,
    machine: &'a Machine,
    workload: &'a Workload,
}

pub struct Report {
    pub notes: Vec<String>,
    pub result: Observed,
}

impl<'a> Instance<'a> {
    /// Each of `cases` that applies to this machine and this probe.
    pub fn all(cases: &[&'a Case], machine: &'a Machine) -> Vec<Self> {
        let cases =
            cases.iter().copied().filter(|case| case.every_reader || !machine.has_wider_reader());
        cases.flat_map(|case| Self::of(case, machine)).collect()
    }

    /// Those that are on the tour, each for its first ABI.
    pub fn toured(cases: &[&'a Case], machine: &'a Machine) -> impl Iterator<Item = Self> {
        let cases = cases.iter().copied().filter(|case| case.toured.is_some());
        cases.filter_map(|case| Self::of(case, machine).next())
    }

    fn of(case: &'a Case, machine: &'a Machine) -> impl Iterator<Item = Self> {
        machine.workloads.iter().enumerate().filter_map(move |(index, workload)| {
            let (behaviour, abi) = (case.behaviour, workload.abi.name);
            let name = match case.scope {
                Scope::Once if index == 0 => behaviour.into(),
                Scope::EachAbi => format!("{behaviour}/{abi}"),
                Scope::Only(only) if only == abi => format!("{behaviour}/{abi}"),
                _ => return None,
            };
            Some(Self { name, case, machine, workload })
        })
    }

    pub fn run(&self, log: &mut KernelLog) -> Report {
        Report::of(self.machine, self.workload, log, self.case.check)
    }
}

impl Report {
    /// Runs `check`. A kernel warning fails it.
    pub fn of(
        machine: &Machine,
        workload: &Workload,
        log: &mut KernelLog,
        check: impl FnOnce(&mut Context) -> Observed,
    ) -> Self {
        let mut cx = Context { machine, kernel: machine.kernel, workload, log, notes: Vec::new() };
        let mut result = check(&mut cx);
        if let Some(warning) = cx.log.warning() {
            match result {
                Err(Stop::Fail { .. }) => cx.note(warning),
                _ => result = Err(Stop::fail("a kernel warning", warning)),
            }
        }
        Self { notes: cx.notes, result }
    }
}
