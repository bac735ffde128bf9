//! `perf-regs run`

use std::ffi::OsString;
use std::io::{Write, stderr, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use perf_regs_harness::{Guest, Job, Stream};
use perf_regs_kernel_build::Target;

use crate::options::{self, FileOptions, KernelOptions, MachineOptions};

/// Boot a kernel and run a program in it, or with none, show the tour
///
/// The program's output and exit status become this command's. It runs as root with empty input, in
/// a folder with the name of the current one, and files have the paths that they have here.
#[derive(clap::Args)]
pub struct Args {
    /// The target: see `perf-regs targets`
    #[arg(value_parser = options::target)]
    target: &'static Target,
    #[command(flatten)]
    files: FileOptions,
    /// Bring a file or folder back when the program has ended; repeatable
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
        let guest = self.machine.guest(&lab, self.target)?;
        if self.with_perf {
            job.tool("perf", &lab.perf(self.target)?)?;
        }
        if self.command.is_empty() {
            job.tool("perf-regs-probe", &lab.probe(self.target, self.target.native())?)?;
            job.run(["perf-regs-probe", "tour"]);
        }
        attend(&guest, &job).map(ExitCode::from)
    }

    fn job(&self) -> Result<Job> {
        let mut job = self.files.job(self.target)?;
        let mut command = self.command.clone();
        match &mut command[..] {
            [program, arguments @ ..] if self.with_perf && program == "perf" => {
                job.programs_among(arguments)?
            }
            [program, ..] => *program = job.program(Path::new(program))?.into(),
            [] => {}
        }
        if !command.is_empty() {
            job.run(command);
        }
        self.fetch.iter().for_each(|path| job.fetch(path));
        Ok(job)
    }
}

/// Runs `job` with its output as ours. Returns the last step's status, or 1 if that is 0 but a file
/// could not be fetched.
pub fn attend(guest: &Guest, job: &Job) -> Result<u8> {
    let outcome = guest.stream(job, |stream, bytes| match stream {
        Stream::Stdout => stdout().write_all(bytes).and_then(|()| stdout().flush()),
        Stream::Stderr => stderr().write_all(bytes),
    })?;
    for reason in &outcome.unfetched {
        eprintln!("perf-regs: cannot fetch {reason}");
    }
    let status = outcome.steps.last().map_or(0, |step| step.status);
    Ok(if status == 0 { u8::from(!outcome.unfetched.is_empty()) } else { status })
}
