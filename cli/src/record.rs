//! `perf-regs record`

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use perf_regs_harness::Recorder;
use perf_regs_kernel_build::Target;

use crate::options::{self, FileOptions, KernelOptions, MachineOptions};
use crate::run::attend;

/// Record a program's stacks with the real perf in a guest, ready for `perf-regs unwind`
///
/// The guest kernel's vDSOs and symbols come back too, in the folder FILE.kernel. Programs that the
/// arguments name are copied to the guest along with the first.
#[derive(clap::Args)]
pub struct Args {
    /// The target: see `perf-regs targets`
    #[arg(value_parser = options::target)]
    target: &'static Target,
    /// The recording to make
    #[arg(long, short, value_name = "FILE", default_value = "perf.data")]
    output: PathBuf,
    /// The event, as perf names it; repeatable [default: cycles, or without a PMU cpu-clock]
    #[arg(long, short)]
    event: Vec<String>,
    /// Samples a second
    #[arg(long, short = 'F', value_name = "HZ", default_value_t = 499, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    frequency: u32,
    /// The bytes of stack in each sample
    #[arg(long, value_name = "BYTES", default_value_t = 8192, value_parser = clap::value_parser!(u32).range(8..=65528))]
    stack_size: u32,
    #[command(flatten)]
    files: FileOptions,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    machine: MachineOptions,
    #[command(flatten)]
    kernel: KernelOptions,
}

impl Args {
    pub fn run(mut self) -> Result<ExitCode> {
        // Everything that the user named is checked before anything is built.
        let file = std::path::absolute(&self.output)?;
        ensure!(
            !file.is_dir() && file.parent().is_some_and(Path::is_dir),
            "cannot write {}: -o must name a file in a folder that exists",
            self.output.display(),
        );
        let mut job = self.files.job(self.target)?;
        self.command[0] = job.program(Path::new(&self.command[0]))?.into();
        job.programs_among(&self.command[1..])?;

        let lab = self.kernel.lab()?;
        let guest = self.machine.guest(&lab, self.target)?;
        let Self { output, event, frequency, stack_size, .. } = self;
        let recorder = Recorder { file: output, events: event, frequency, stack_size };
        recorder.save_kernel(&lab, self.target, &mut job)?;
        recorder.record(&lab, self.target, &mut job, &self.command)?;
        attend(&guest, &job).map(ExitCode::from)
    }
}
