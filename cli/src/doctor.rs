//! `perf-regs doctor`

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;
use perf_regs_kernel_build::{Version, tools};

use crate::options::Targets;

/// Say what is missing, and the command that installs it
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    targets: Targets,
    /// Print only the names of the missing Debian packages, and exit with 0
    #[arg(long)]
    packages: bool,
    /// Count what is installed as missing too, to see all that is needed
    #[arg(long, requires = "packages")]
    all: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut all = Vec::new();
        for target in self.targets.list() {
            let source = Version::ALL[0].needs();
            let needs = [
                source,
                tools::for_kernel(target),
                tools::for_programs(target.abis),
                tools::for_booting(target),
            ]
            .concat();
            let missing = tools::missing(&needs);
            if !self.packages {
                writeln!(
                    stdout(),
                    "{}: {}",
                    target.name,
                    if missing.is_empty() { "ready" } else { "not ready" }
                )?;
                for need in missing {
                    writeln!(stdout(), "  missing {}, from {}", need.what, need.packages)?;
                }
            }
            all.extend(needs);
        }
        all.iter_mut().for_each(|need| need.present &= !self.all);
        let packages = tools::packages(&all).join(" ");
        if self.packages {
            writeln!(stdout(), "{packages}")?;
        } else if !packages.is_empty() {
            writeln!(stdout(), "Install with: sudo apt-get install {packages}")?;
        }
        Ok(crate::verdict(self.packages || packages.is_empty()))
    }
}
