//! `perf-regs build`

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;
use perf_regs_kernel_build::Target;

use crate::options::{self, KernelOptions};

/// Build a kernel, and print the bootable image's path
#[derive(clap::Args)]
pub struct Args {
    /// The target: see `perf-regs targets`
    #[arg(value_parser = options::target)]
    target: &'static Target,
    #[command(flatten)]
    kernel: KernelOptions,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let image = self.kernel.lab()?.image(self.target)?;
        writeln!(stdout(), "{}", image.display())?;
        Ok(ExitCode::SUCCESS)
    }
}
