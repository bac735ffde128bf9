//! `perf-regs probe`

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::{Context, Result};
use perf_regs_kernel_build::Target;

use crate::options::{self, KernelOptions};

/// Build the static conformance probe, and print its path, to copy to a real board
///
/// The probe is the same whichever kernel is chosen.
#[derive(clap::Args)]
pub struct Args {
    /// The target: see `perf-regs targets`
    #[arg(value_parser = options::target)]
    target: &'static Target,
    /// The user ABI of the probe itself [default: the kernel's own]
    #[arg(long)]
    abi: Option<String>,
    #[command(flatten)]
    kernel: KernelOptions,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let readers = || self.target.abis.iter().filter(|abi| abi.rust.is_some());
        let name = self.abi.as_deref().unwrap_or(self.target.native().name).trim();
        let abi = readers().find(|abi| abi.name.eq_ignore_ascii_case(name)).with_context(|| {
            let names: Vec<_> = readers().map(|abi| abi.name).collect();
            format!(
                "there is no probe for `{name}`: use {}. Each samples every ABI",
                names.join(" or ")
            )
        })?;
        writeln!(stdout(), "{}", self.kernel.lab()?.probe(self.target, abi)?.display())?;
        Ok(ExitCode::SUCCESS)
    }
}
