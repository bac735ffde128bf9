//! What `run` and `record` share: the guest's options, and watching it for the user.

use std::ffi::{OsStr, OsString};
use std::io::{Write, stderr, stdout};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::{OsStringValueParser, TypedValueParser};
use perf_regs_guest::{Guest, Job, Lab, Report, Stop, Stream};
use perf_regs_kernel_build::Target;

use crate::options::seconds;
use crate::signals;
use crate::terminal::printable;

/// The time that a program gets unless the user says otherwise.
const TIMEOUT: Duration = Duration::from_secs(600);

/// What a program needs beside itself.
#[derive(clap::Args)]
pub struct ProgramOptions {
    /// Boot with this root file system, which is only read
    #[arg(long, value_name = "DIR|TARBALL")]
    root: Option<PathBuf>,
    /// Put a file or folder in the guest; repeatable
    #[arg(long, value_name = "PATH")]
    copy: Vec<PathBuf>,
    /// Look for shared libraries here before the cross toolchain's, or before fetching a device's;
    /// repeatable
    #[arg(long, value_name = "DIR")]
    pub sysroot: Vec<PathBuf>,
    /// Set an environment variable; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = OsStringValueParser::new().try_map(variable))]
    pub env: Vec<(OsString, OsString)>,
    /// Pass this command's input to the program, which otherwise gets none
    #[arg(long)]
    pub stdin: bool,
}

impl ProgramOptions {
    /// Whether any file is named that only a guest can be given.
    pub fn fills_a_guest(&self) -> bool {
        self.root.is_some() || !self.copy.is_empty()
    }

    /// A job with these files. Programs among them bring their libraries.
    pub fn job(&self, target: &'static Target, machine: &MachineOptions) -> Result<Job> {
        let mut job = Job::on_system(target, &self.sysroot, self.root.as_deref(), machine.memory)?;
        self.env.iter().for_each(|(name, value)| job.set_variable(name, value));
        for path in &self.copy {
            job.copy(path)?;
        }
        job.programs_among(&self.copy)?;
        Ok(job)
    }
}

/// The choice of machine.
#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Machine")]
pub struct MachineOptions {
    /// QEMU's CPU model and features, such as cortex-a72 or max,pmu=off
    #[arg(long, value_name = "MODEL")]
    cpu: Option<String>,
    /// How many CPUs [default: 2, or 1 on MIPS]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    smp: Option<u32>,
    /// The guest's memory, such as 1G. A quarter of it can hold files [default: 512M, or 256M on
    /// MIPS]
    #[arg(long, value_name = "SIZE", value_parser = mebibytes)]
    memory: Option<u64>,
    /// Add to the kernel's command line, such as perf_regs.skid=zero; repeatable
    #[arg(long, value_name = "PARAMETER")]
    append: Vec<String>,
    /// Stop the program after this long, with status 124 [default: 600, or none with --gdb]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Wait for a debugger before the kernel starts, and print the command that attaches it
    #[arg(long)]
    gdb: bool,
    /// Show the kernel's console on stderr
    #[arg(long, short)]
    verbose: bool,
}

impl MachineOptions {
    /// The guest for these options, which are checked before its kernel is built. The usual timeout
    /// comes on top of the time that the program is `meant_to_run`.
    pub fn guest(
        &self,
        lab: &Lab,
        target: &'static Target,
        meant_to_run: Duration,
    ) -> Result<Guest> {
        let most = target.machine.max_cpus;
        ensure!(
            self.smp.is_none_or(|cpus| cpus <= most),
            "--smp is at most {most} on {}",
            target.name
        );
        let mut guest = lab.guest(target)?;
        if let Some(cpu) = &self.cpu {
            cpu.trim().clone_into(&mut guest.cpu);
        }
        guest.cpus = self.smp.unwrap_or(guest.cpus);
        guest.append.clone_from(&self.append);
        guest.timeout =
            self.timeout.unwrap_or(if self.gdb { Duration::MAX } else { meant_to_run + TIMEOUT });
        guest.wait_for_gdb = self.gdb;
        guest.show_console = self.verbose;
        Ok(guest)
    }
}

fn variable(text: OsString) -> Result<(OsString, OsString), &'static str> {
    let mut parts = text.as_bytes().splitn(2, |&byte| byte == b'=');
    match (parts.next().map(<[u8]>::trim_ascii), parts.next()) {
        (Some(name @ [_, ..]), Some(value)) => {
            Ok((OsStr::from_bytes(name).into(), OsStr::from_bytes(value).into()))
        }
        _ => Err("give NAME=VALUE, such as LANG=C.UTF-8"),
    }
}

/// Parses a size such as `512M` or `1.5 GiB`. A bare number is in MiB, as for QEMU.
fn mebibytes(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let scale = match unit {
        "" | "m" | "mb" | "mib" => Some(1.0),
        "g" | "gb" | "gib" => Some(1024.0),
        _ => None,
    };
    let size = number.trim().parse::<f64>().ok().zip(scale).map(|(number, scale)| number * scale);
    size.filter(|&mib| mib > 0.0)
        .map(|mib| mib.ceil() as u64)
        .ok_or("give a size such as 512M or 2G")
}

/// Runs `job` with its output as ours.
pub fn attend(guest: &Guest, job: &Job) -> Result<Report> {
    guest.attend(job, &signals::stopping(), |stream, bytes| match stream {
        Stream::Stdout => stdout().write_all(bytes).and_then(|()| stdout().flush()),
        Stream::Stderr => stderr().write_all(bytes),
    })
}

/// Tells the user how it went. The status is the last step's, or 1 if that is 0 but a file is
/// missing.
pub fn conclude(report: Report) -> Result<ExitCode> {
    // A Ctrl-C may have ended the reader of our messages too.
    let say = |message: &str| writeln!(stderr(), "perf-regs: {}", printable(message)).ok();
    for note in &report.notes {
        say(note);
    }
    for reason in &report.outcome.unfetched {
        say(&format!("cannot fetch {reason}"));
    }
    let status = match report.stop {
        None => report.outcome.steps.last().map_or(0, |step| step.status),
        Some(Stop::Timeout(error)) => {
            say(&format!("{}: raise --timeout, or end a recording with --duration", error.cause));
            124
        }
        Some(Stop::Signal(signal)) => return signals::end_by(signal),
        Some(Stop::Stream(error)) => return Err(error.into()),
        Some(_) => 1,
    };
    Ok(if status == 0 { u8::from(!report.outcome.unfetched.is_empty()) } else { status }.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for text in ["1536", "1536M", " 1536 mb ", "1.5G", "1.5 GiB"] {
            assert_eq!(mebibytes(text), Ok(1536), "{text}");
        }
        for text in ["", "G", "-1G", "0", "1e3", "nan", "2 apples"] {
            assert!(mebibytes(text).is_err(), "{text}");
        }
    }
}
