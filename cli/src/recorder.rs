//! `perf-regs recorder`

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;
use perf_regs_kernel_build::Cache;
use perf_regs_record::Build;

/// Build the static recorder, and print its path, to run by hand on a device
///
/// It needs no C library, no FPU and no kernel source. Its --help lists its options, and `perf-regs
/// report` reads its file. `perf-regs record --ssh` does all of this in one step.
#[derive(clap::Args)]
pub struct Args {
    /// A target, `mipsel`, `mips64eb`, or `host` for this machine
    #[arg(value_name = "TARGET", value_parser = |name: &str| Build::named(name).map_err(|it| it.to_string()))]
    build: &'static Build,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        writeln!(stdout(), "{}", self.build.program(&Cache::open()?)?.display())?;
        Ok(ExitCode::SUCCESS)
    }
}
