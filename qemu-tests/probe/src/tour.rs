//! One screen that shows the running kernel at work.

use std::error::Error;
use std::io::Write;

use perf_regs_uapi::sample::field;

use crate::case::{Case, Instance};
use crate::cases::Budget;
use crate::kernel::{Kernel, Width};
use crate::kernel_log::KernelLog;
use crate::machine::Machine;
use crate::outcome::{Result, Stop};
use crate::perf::{Taken, pmu};
use crate::workload::{Plant, Rows, Workload, action};

const COLUMNS: usize = 100;

/// A sample, laid out.
struct Table {
    lines: Vec<String>,
    verdict: Result,
}

/// Returns whether everything was as it should be on this backend.
pub fn run(
    out: &mut impl Write,
    machine: &Machine,
    cases: &[&Case],
) -> std::result::Result<bool, Box<dyn Error>> {
    let rust = machine.has_rust_backend();
    let backend = if rust { "Rust" } else { "stock C" };
    let kernel = machine.kernel;
    writeln!(
        out,
        "Register sampling on this {} kernel: the {backend} backend",
        kernel.numbering.name
    )?;
    let mut passed = true;
    for workload in &machine.workloads {
        let verdict = match sample(kernel, workload) {
            Ok(table) => writeln!(out, "{}", table.lines.join("\n")).map(|()| table.verdict)?,
            Err(stop) => Err(stop),
        };
        if let Err(stop) = verdict {
            passed &= matches!(stop, Stop::Skip(_));
            writeln!(out, "{}: {stop}", workload.abi.name)?;
        }
    }

    let mut log = KernelLog::open();
    for instance in Instance::toured(cases, machine) {
        let topic = instance.case.toured.unwrap_or_default();
        match instance.run(&mut log).result {
            Ok(observed) => writeln!(out, "{topic}: {observed}")?,
            Err(Stop::Skip(reason)) => writeln!(out, "{topic}: not shown, since {reason}")?,
            Err(Stop::Fail { observed, .. }) => {
                passed &= !rust;
                let remark = if rust { "WRONG" } else { "the Rust backend mends this" };
                writeln!(out, "{topic}: {observed} ({remark})")?;
            }
        }
    }
    Ok(passed)
}

fn sample(kernel: &Kernel, workload: &Workload) -> Result<Table> {
    let mut task = workload.spawn()?;
    let (rows, spin) = (task.plant(Plant::default())?, task.hello.spin);
    let attr = pmu::cpu_clock().fields(field::IP).regs_user(kernel.mask());
    let mut sampler = task.target().sample(&attr)?;
    let (mut budget, mut table) = (Budget::new(), None);
    loop {
        task.run(action::SPIN, 2000)?;
        let samples = sampler.drain(|taken| {
            if table.is_none() && spin.contains(taken.ip()) {
                table = Some(lay_out(&rows, taken));
            }
            Ok(())
        })?;
        match table {
            Some(table) => return Ok(table),
            None => budget.spend(samples, 0, 1)?,
        }
    }
}

fn lay_out(rows: &Rows, taken: &Taken) -> Table {
    let (abi, expect) = (rows.abi, rows.at(taken.ip()));
    let digits = 2 * abi.width.bytes();
    let shown = |value: u64| if abi.width == Width::Full { value } else { (value as u32).into() };
    let (mut cells, mut lines) = (Vec::new(), Vec::new());
    for (name, dump) in taken.dumps() {
        let row = expect.row_of(&dump);
        for (number, sampled) in dump.iter().filter(|&(n, _)| abi.numbering.general.contains(n)) {
            let (Some(planted), Some(register)) =
                (expect.value(row, number), abi.numbering.register(number))
            else {
                continue;
            };
            let sign = if planted == sampled { '=' } else { '/' };
            let (planted, sampled) = (shown(planted), shown(sampled));
            cells.push(format!(
                "{:>6} {planted:0digits$x} {sign} {sampled:0digits$x}",
                register.name
            ));
        }
        let word = dump.abi().word();
        lines.push(format!("{} task, {name}, ABI word {word}: planted = sampled", abi.name));
    }
    let per_line = COLUMNS / cells.first().map_or(1, String::len);
    lines.extend(cells.chunks(per_line).map(<[String]>::concat));
    Table { lines, verdict: expect.check_dumps(taken).map(drop) }
}
