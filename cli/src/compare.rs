//! `perf-regs compare`

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;
use perf_regs_harness::suite::compare::{Judgement, Row, rows};
use perf_regs_harness::suite::{Suite, Verdict};
use perf_regs_kernel_build::Backend;

use crate::options::{KernelOptions, Targets};
use crate::table;

/// Run the suite on a stock kernel and on ours, and print what each did, row by row
///
/// Exits with 1 if they differ other than on purpose, or ours fails a case.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    targets: Targets,
    #[command(flatten)]
    kernel: KernelOptions,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let lab = self.kernel.lab()?;
        let mut as_intended = true;
        for target in self.targets.list() {
            let suites =
                [Suite::built(&lab, target, Backend::Stock)?, Suite::chosen(&lab, target)?];
            eprintln!("Running the suite on both kernels for {}", target.name);
            let [stock, ours] = suites.map(|suite| suite.run(|_| Ok(())));
            let (stock, ours) = (stock?, ours?);
            for (side, cases) in [("stock", &stock), ("Rust", &ours)] {
                let surprising =
                    cases.iter().filter(|case| side == "Rust" || case.difference.is_none());
                for case in surprising.filter(|case| case.verdict == Verdict::Failed) {
                    eprintln!("{side} fails {}:\n  {}", case.title(), case.messages.join("\n  "));
                }
            }

            // The KUnit cases have no row.
            as_intended &= ours.iter().all(|case| case.verdict != Verdict::Failed);
            let rows = rows(&stock, &ours);
            as_intended &= rows.iter().all(|row| row.judgement != Judgement::Unexpected);
            let rows: Vec<_> = rows.into_iter().map(cells).collect();
            writeln!(
                stdout(),
                "{}",
                table::render([target.name, "Stock", "Rust", "Verdict"], &rows)
            )?;
        }
        Ok(crate::verdict(as_intended))
    }
}

fn cells(row: Row) -> [String; 4] {
    let verdict = match row.judgement {
        Judgement::Same => "same".to_owned(),
        Judgement::Skipped => "skipped".to_owned(),
        Judgement::Deliberate(key) => format!("deliberate: {key}"),
        Judgement::Unexpected => "UNEXPECTED".to_owned(),
    };
    [row.behaviour, row.stock, row.ours, verdict]
}
