//! `perf-regs run`

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use perf_regs_guest::Job;
use perf_regs_kernel_build::Target;

use crate::guest::{MachineOptions, ProgramOptions, attend, conclude};
use crate::options::{self, KernelOptions};

/// Boot a kernel and run a program in it, or with none, show the tour
///
/// The program's output and exit status become this command's. It runs as root, in a folder
/// with the name of the current one, and files have the paths that they have here.
#[derive(clap::Args)]
pub struct Args {
    /// The target: see `perf-regs targets`
    #[arg(value_parser = options::target)]
    target: &'static Target,
    #[command(flatten)]
    program: ProgramOptions,
    /// Bring back what the guest has changed in a file or folder; repeatable
    #[arg(long, value_name = "PATH")]
    fetch: Vec<PathBuf>,
    /// Put the real perf on the guest's PATH, and copy the programs that its arguments name
    #[arg(long)]
    with_perf: bool,
    /// The program and its arguments
    #[arg(last = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    machine: MachineOptions,
    #[command(flatten)]
    kernel: KernelOptions,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        // Everything that the user named is checked before anything is built.
        let mut job = self.job()?;
        let lab = self.kernel.lab()?;
        let guest = self.machine.guest(&lab, self.target, Duration::ZERO)?;
        if self.with_perf {
            job.tool("perf", &lab.perf(self.target)?)?;
        }
        if self.command.is_empty() {
            job.tool("perf-regs-probe", &lab.probe(self.target, self.target.native())?)?;
            job.run(["perf-regs-probe", "tour"]);
        }
        conclude(attend(&guest, &job)?)
    }

    fn job(&self) -> Result<Job> {
        let mut job = self.program.job(self.target, &self.machine)?;
        let mut command = self.command.clone();
        match &mut command[..] {
            [program, arguments @ ..] if self.with_perf && program == "perf" => {
                job.programs_among(arguments)?
            }
            [program, ..] => *program = job.program(Path::new(program))?.into(),
            [] => {}
        }
        if !command.is_empty() {
            if self.program.stdin {
                job.pass_stdin();
            }
            job.run(command);
        }
        self.fetch.iter().for_each(|path| job.fetch(path));
        job.check()?;
        Ok(job)
    }
}
