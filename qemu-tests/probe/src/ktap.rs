//! Runs cases and prints their results as KTAP.

use std::io::{self, Write};

use crate::case::{Instance, Report};
use crate::cases::masks;
use crate::kernel_log::KernelLog;
use crate::machine::Machine;
use crate::outcome::Stop;
use crate::perf::pmu::Pmu;

pub const VERSION: &str = "KTAP version 1";

/// Returns whether no case failed.
pub fn run(out: &mut impl Write, machine: &Machine, cases: &[Instance]) -> io::Result<bool> {
    writeln!(out, "{VERSION}")?;
    writeln!(out, "# kernel {}, reader {}", machine.kernel.numbering.name, Machine::READER)?;
    writeln!(out, "# backend {}", if machine.has_rust_backend() { "Rust" } else { "C" })?;
    for pmu in Pmu::ALL {
        list_registers(out, machine, pmu)?;
    }
    writeln!(out, "1..{}", cases.len())?;
    let mut log = KernelLog::open();
    let mut passed = true;
    for (index, instance) in cases.iter().enumerate() {
        let report = instance.run(&mut log);
        passed &=
            write_result(out, index + 1, &instance.name, instance.case.difference_here(), &report)?;
    }
    Ok(passed)
}

/// No kernel interface tells which registers a PMU accepts, so this tries each.
fn list_registers(out: &mut impl Write, machine: &Machine, pmu: Pmu) -> io::Result<()> {
    let name = pmu.name();
    let (attr, _warm) = match pmu.any_event().and_then(|it| Ok((it, masks::keep_warm(&it)?))) {
        Ok(opened) => opened,
        Err(stop) => return writeln!(out, "# {name} events: {stop}"),
    };
    let lists = masks::DUMPS.map(|(dump, ask)| (dump, masks::accepted(&attr, ask)));
    let both = [("both dumps", lists[0].1)];
    for (dump, mask) in if lists[0].1 == lists[1].1 { &both[..] } else { &lists } {
        let names = machine.kernel.numbering.names(*mask);
        writeln!(out, "# {name} events accept {mask} in {dump}: {names}")?;
    }
    Ok(())
}

/// Returns whether the case did not fail.
pub fn write_result(
    out: &mut impl Write,
    number: usize,
    name: &str,
    difference: Option<&str>,
    report: &Report,
) -> io::Result<bool> {
    let (observed, detail) = match &report.result {
        Ok(observed) => (observed, None),
        Err(Stop::Fail { observed, detail }) => (observed, Some(detail)),
        Err(Stop::Skip(reason)) => {
            return writeln!(out, "ok {number} {name} # SKIP {reason}").map(|()| true);
        }
    };
    for line in detail.into_iter().chain(&report.notes).flat_map(|text| text.lines()) {
        writeln!(out, "# {line}")?;
    }
    writeln!(out, "# observed: {observed}")?;
    if let Some(key) = difference {
        writeln!(out, "# difference: {key}")?;
    }
    writeln!(out, "{} {number} {name}", if detail.is_some() { "not ok" } else { "ok" })?;
    Ok(detail.is_none())
}
