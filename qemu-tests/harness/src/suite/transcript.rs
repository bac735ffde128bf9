//! Keeps all that a boot printed when one of its cases has failed, since that may not happen again.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use perf_regs_guest::Outcome;
use perf_regs_kernel_build::Cache;

/// Writes `outcome` to a new file in the cache, whose name starts with `target`.
pub(super) fn save(cache: &Cache, target: &str, outcome: &Outcome) -> Result<PathBuf> {
    let folder = cache.work("failures")?;
    let prefix = format!("{target}-");
    let mut file =
        tempfile::Builder::new().prefix(&prefix).suffix(".log").tempfile_in(&folder.path)?;
    writeln!(file, "=== The kernel's log of the boot\n{}", outcome.log.join("\n"))?;
    for (step, number) in outcome.steps.iter().zip(1..) {
        writeln!(file, "=== Command {number}, which ended with status {}", step.status)?;
        file.write_all(&step.stdout)?;
        file.write_all(&step.stderr)?;
        writeln!(file, "=== The kernel's log meanwhile\n{}", step.log.join("\n"))?;
    }
    Ok(file.keep()?.1)
}
