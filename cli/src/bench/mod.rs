//! `perf-regs bench`

mod recording;

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;
use perf_regs_guest::Lab;
use perf_regs_harness::bench::{Figures, Pair, Row};
use serde_json::{Value, json};

use crate::options::{KernelOptions, Targets};
use crate::table;

/// Count the guest instructions that a sample costs on a stock kernel and on ours
///
/// "Sample" is the whole cost, and "Dump" is what the registers add to a sample without them. The
/// floor is a load and a store for each machine word of the dumps. "Bytes" is the size of the
/// record.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    targets: Targets,
    /// Compare whole recordings instead: the real perf's with our recorder's, in guests and here
    #[arg(long, conflicts_with = "image")]
    recording: bool,
    /// Print a JSON array with an object for each target, or with --recording one object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    kernel: KernelOptions,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let lab = self.kernel.lab()?;
        if self.recording {
            return self.compare_recorders(&lab);
        }
        let mut all = Vec::new();
        for target in self.targets.list() {
            let figures = Figures::run(&lab, target)?;
            if !self.json {
                show(&figures)?;
            }
            all.push(figures);
        }
        if self.json {
            writeln!(stdout(), "{}", serde_json::to_string(&all)?)?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn compare_recorders(&self, lab: &Lab) -> Result<ExitCode> {
        let guests =
            self.targets.list().into_iter().map(|target| recording::in_guests(lab, target));
        let figures = json!({ "guests": guests.collect::<Result<Vec<_>>>()?, "host": recording::on_host(&lab.cache)? });
        writeln!(
            stdout(),
            "{}",
            if self.json { figures.to_string() } else { recorders_table(&figures) }
        )?;
        Ok(ExitCode::SUCCESS)
    }
}

fn recorders_table(figures: &Value) -> String {
    let list = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let text = |name: &Value| name.as_str().unwrap_or_default().to_owned();
    let number = |value: &Value| value.as_f64().unwrap_or(f64::NAN);
    let mut rows = Vec::new();
    let mut row = |name: String, perfs: f64, ours: f64| {
        rows.push([
            name,
            format!("{perfs:.0}"),
            format!("{ours:.0}"),
            format!("{:.2}", perfs / ours),
        ]);
    };
    for guest in list(&figures["guests"]) {
        let (name, each, size) =
            (text(&guest["target"]), &guest["instructions"], &guest["program_bytes"]);
        for (kernel, key) in [("our", "recorder_on_rust"), ("a stock", "recorder_on_stock")] {
            row(
                format!("{name}: instructions a sample, on {kernel} kernel"),
                number(&each["perf_on_stock"]),
                number(&each[key]),
            );
        }
        row(
            format!("{name}: bytes of the program"),
            number(&size["perf"]),
            number(&size["recorder"]),
        );
    }
    let programs = list(&figures["host"]["sample_bytes"]);
    for it in &programs {
        row(
            format!("bytes a sample: {}", text(&it["program"])),
            number(&it["perf"]),
            number(&it["recorder"]),
        );
    }
    let mean = |key: &str| {
        programs
            .iter()
            .map(|it| number(&it[key]))
            .product::<f64>()
            .powf(1.0 / programs.len() as f64)
    };
    row("bytes a sample: geometric mean".into(), mean("perf"), mean("recorder"));
    format!(
        "{}\nThe recorder's memory with 1,000 threads, besides its rings: {:.0} KiB",
        table::render(["", "perf on stock>", "recorder>", "ratio>"], &rows),
        number(&figures["host"]["memory_bytes"]) / 1024.0
    )
}

fn show(Figures { bench, record_bytes, .. }: &Figures) -> Result<()> {
    let header = [
        bench.target,
        "Sample: stock>",
        "Rust>",
        "ratio>",
        "Dump: stock>",
        "Rust>",
        "ratio>",
        "floor>",
        "Bytes: stock>",
        "Rust>",
    ];
    let rows: Vec<_> =
        bench.rows.iter().map(|row| cells(row, record_bytes.get(&row.name))).collect();
    let bytes = |pair: Pair<Option<u64>>| {
        let [stock, rust] = [pair.stock, pair.rust]
            .map(|bytes| bytes.map_or("unknown".to_owned(), |n| n.to_string()));
        format!("stock {stock}, Rust {rust}")
    };
    let (code, stack) = (bytes(bench.code_bytes), bytes(bench.stack_bytes));
    Ok(writeln!(
        stdout(),
        "{}\nBytes of code: {code}. Bytes of stack: {stack}.\n",
        table::render(header, &rows)
    )?)
}

fn cells(row: &Row, bytes: Option<&Pair<u64>>) -> [String; 10] {
    let three = |Pair { stock, rust }: Pair<i64>| {
        [stock.to_string(), rust.to_string(), format!("{:.2}", stock as f64 / rust as f64)]
    };
    let ([a, b, c], [d, e, f]) = (three(row.sample), row.dump.map(three).unwrap_or_default());
    let floor = if row.words == 0 { String::new() } else { row.floor.to_string() };
    let [g, h] = bytes.map(|it| [it.stock, it.rust].map(|n| n.to_string())).unwrap_or_default();
    [row.name.clone(), a, b, c, d, e, f, floor, g, h]
}
