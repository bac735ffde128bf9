//! `perf-regs clean`

use std::process::ExitCode;

use anyhow::Result;
use perf_regs_kernel_build::Cache;

/// Empty the cache
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let cache = Cache::open()?;
        let root = cache.root().to_owned();
        cache.clean()?;
        eprintln!("Emptied {}", root.display());
        Ok(ExitCode::SUCCESS)
    }
}
