//! `perf-regs bench`

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;
use perf_regs_harness::bench::{Figures, Pair, Row};

use crate::options::{KernelOptions, Targets};
use crate::table;

/// Count the guest instructions that a sample costs on a stock kernel and on ours
///
/// "Sample" is the whole cost, and "Dump" is what the registers add to a sample without them. The
/// floor is a load and a store for each machine word of the dumps. "Bytes" is the size of the record.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    targets: Targets,
    /// Print a JSON array with an object for each target
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    kernel: KernelOptions,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let lab = self.kernel.lab()?;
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
