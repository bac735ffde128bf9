//! `perf-regs record`

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use perf_regs_guest::Recorder;
use perf_regs_kernel_build::Target;
use perf_regs_perf_data::Destination;

use crate::guest::{MachineOptions, ProgramOptions, attend, conclude};
use crate::options::{self, KernelOptions};

/// The bytes of stack in a sample, on a kernel without live stacks. It is perf's own default.
const STACK_SIZE: u32 = 8192;
/// perf gives its reason for not recording within this many bytes of error output.
const PERFS_COMPLAINT: usize = 4096;

/// Record a program's stacks with the real perf in a guest, ready for `perf-regs unwind`
///
/// The guest kernel's vDSOs and symbols come back too, in the folder FILE.kernel. Programs that the
/// arguments name are copied to the guest along with the first. Ctrl-C ends the recording and
/// keeps it.
#[derive(clap::Args)]
pub struct Args {
    /// The target: see `perf-regs targets`
    #[arg(value_parser = options::target)]
    target: &'static Target,
    /// The recording to make. The last one is kept as FILE.old
    #[arg(long, short, value_name = "FILE", default_value = "perf.data")]
    output: PathBuf,
    /// The event, as perf names it; repeatable [default: cycles, or cpu-clock where that cannot sample]
    #[arg(long, short)]
    event: Vec<String>,
    /// Samples a second
    #[arg(long, short = 'F', value_name = "HZ", default_value_t = 499, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    frequency: u32,
    /// Stop recording after this long. Until then, processes that outlive the program are recorded too
    #[arg(long, value_name = "SECONDS", value_parser = options::seconds)]
    duration: Option<Duration>,
    /// The bytes of stack in each sample [default: the stack in use, up to 65528; 8192 on a kernel
    /// without perf_regs.stack=live]
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u32).range(8..=65528))]
    stack_size: Option<u32>,
    #[command(flatten)]
    program: ProgramOptions,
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
        let mut job = self.program.job(self.target, &self.machine)?;
        job.check_result(&self.output)?;
        let destination = Destination::new(&self.output)?;
        self.command[0] = job.program(Path::new(&self.command[0]))?.into();
        job.programs_among(&self.command[1..])?;
        job.check()?;

        let Self { target, event: mut events, frequency, mut command, .. } = self;
        if events.is_empty() {
            events.extend(target.machine.default_event.map(String::from));
        }
        let lab = self.kernel.lab()?;
        let mut guest = self.machine.guest(&lab, target, self.duration.unwrap_or_default())?;
        let stack_size = self.stack_size.unwrap_or(STACK_SIZE);
        let recorder = Recorder { destination, events, frequency, stack_size };
        recorder.save_kernel(&lab, target, &mut job)?;
        if let Some(duration) = self.duration {
            recorder.limit(&lab, target, &mut job, &mut command, duration)?;
        }
        if self.stack_size.is_none() {
            recorder.prefer_live_stacks(&mut guest, &mut job, &command);
        }
        if self.program.stdin {
            job.pass_stdin();
        }
        recorder.record(&lab, target, &mut job, &command)?;

        let mut first_errors = Vec::new();
        let mut report = attend(&guest, &job, |bytes| {
            first_errors.extend(bytes.iter().take(PERFS_COMPLAINT - first_errors.len()));
        })?;
        if !report.outcome.unfetched.is_empty() {
            report.notes.extend(advice_on_events(&String::from_utf8_lossy(&first_errors), target));
        }
        conclude(report)
    }
}

/// What to do if perf's `errors` are about an event. Its own advice is for the machine that it is on.
fn advice_on_events(errors: &str, target: &Target) -> Option<String> {
    const SIGNS: [&str; 4] =
        ["event syntax error", "event is not supported", "sys_perf_event_open()", "PMU Hardware"];
    SIGNS.iter().any(|sign| errors.contains(sign)).then(|| {
        format!(
            "the guest has no such event, or cannot sample it: try -e cpu-clock, or list its events \
             with `perf-regs run {} --with-perf -- perf list`",
            target.name
        )
    })
}
