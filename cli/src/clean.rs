//! `perf-regs clean`

use std::process::ExitCode;

use anyhow::Result;
use perf_regs_kernel_build::{Cache, Source, Version, remove_other_builds};

/// Empty the cache
#[derive(clap::Args)]
pub struct Args {
    /// Remove only the build folders of other versions, flavors and sources than the default
    #[arg(long)]
    other_builds: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let cache = Cache::open()?;
        if self.other_builds {
            remove_other_builds(&cache, &Source::debian(&cache, &Version::ALL[0])?)?;
            return Ok(ExitCode::SUCCESS);
        }
        let root = cache.root().to_owned();
        cache.clean()?;
        eprintln!("Emptied {}", root.display());
        Ok(ExitCode::SUCCESS)
    }
}
