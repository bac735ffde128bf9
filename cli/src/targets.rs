//! `perf-regs targets`

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;
use perf_regs_kernel_build::Target;

/// List the targets and their user ABIs
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        writeln!(stdout(), "{:10}{:28}{:19}QEMU", "TARGET", "KERNEL", "USER ABIS")?;
        for Target { name, description, abis, machine, .. } in Target::ALL {
            let abis = abis.iter().map(|abi| abi.name).collect::<Vec<_>>().join(", ");
            writeln!(
                stdout(),
                "{name:10}{description:28}{abis:19}-M {} -cpu {}",
                machine.board,
                machine.cpu
            )?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
