//! The guest's first process: mounts the usual file systems, runs the job and reports on it.

mod fetch;
mod host;
mod log;
mod loopback;
mod step;
mod watch;

use std::ffi::OsStr;
use std::mem::take;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;
use std::{fs, io, thread};

use perf_regs_init::{Control, DEAF, Decoder, JOB, Kind, Label};
use rustix::mount::{MountFlags, mount};
use rustix::time::{ClockId, Timespec, clock_settime};

use crate::host::Host;
use crate::log::KernelLog;
use crate::step::{Input, Runner, Step};

fn main() {
    if std::process::id() != 1 {
        eprintln!("this is a guest's first process: `perf-regs run` starts it");
        std::process::exit(2);
    }
    mount_file_systems();
    loopback::bring_up().ok();
    let host = Host::connect();
    let log = KernelLog::open();
    log.send_news(host);
    host.send(Kind::Ready, if host.is_audible() { b"" } else { DEAF });
    match run_job(host, &log) {
        Ok(()) => host.send(Kind::Done, b""),
        Err(error) => host.send(Kind::Failed, error.to_string().as_bytes()),
    }
    // The kernel panics if we exit. The host ends the machine.
    loop {
        thread::park();
    }
}

/// Someone else's kernel may lack any of these, and the program may not need them.
fn mount_file_systems() {
    for (kind, path) in [
        ("devtmpfs", "/dev"),
        ("devpts", "/dev/pts"),
        ("proc", "/proc"),
        ("sysfs", "/sys"),
        ("tracefs", "/sys/kernel/tracing"),
    ] {
        fs::create_dir(path).ok();
        mount(kind, path, kind, MountFlags::empty(), None).ok();
    }
    fs::create_dir("/dev/shm").ok();
    fs::set_permissions("/dev/shm", fs::Permissions::from_mode(0o1777)).ok();
    for (link, target) in [("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")] {
        symlink(format!("/proc/self/fd{target}"), format!("/dev/{link}")).ok();
    }
}

fn damaged() -> io::Error {
    io::Error::other("the job is damaged")
}

fn read_job() -> io::Result<Vec<(Label, Vec<u8>)>> {
    // The job is the initramfs's last file, and the kernel boots on even if it could not unpack
    // all.
    let text = fs::read_to_string(JOB).map_err(|_| {
        io::Error::other("its kernel could not unpack all the files: raise --memory, or copy less")
    })?;
    let mut decoder = Decoder::default();
    text.lines().map(|line| decoder.decode(line).map_err(|_| damaged())).collect()
}

fn number<T: std::str::FromStr>(text: &[u8]) -> io::Result<T> {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or_else(damaged)
}

/// What the job's lines before a program say about it.
#[derive(Default)]
struct Settings<'a> {
    input: Option<Input>,
    other_words: Option<&'a [u8]>,
}

impl<'a> Settings<'a> {
    fn set(&mut self, host: &Host, control: Control, bytes: &'a [u8]) -> io::Result<()> {
        match control {
            Control::Clock => {
                clock_settime(ClockId::Realtime, Timespec { tv_sec: number(bytes)?, tv_nsec: 0 })
                    .ok();
            }
            Control::Stdin if host.is_audible() => self.input = Some(Input::Host),
            Control::Stdin => {
                return Err(io::Error::other(
                    "--stdin needs a kernel with CONFIG_VIRTIO_CONSOLE=y",
                ));
            }
            Control::IfAudible if host.is_audible() => {
                (self.input, self.other_words) = (Some(Input::Host), Some(bytes));
            }
            Control::IfAudible => {}
            _ => return Err(damaged()),
        }
        Ok(())
    }
}

fn run_job(host: &'static Host, log: &KernelLog) -> io::Result<()> {
    let job = read_job()?;
    let mut runner = Runner::new(host);
    let (mut variables, mut output, mut settings) = (Vec::new(), Vec::new(), Settings::default());
    for (index, (label, bytes)) in job.iter().enumerate() {
        let path = Path::new(OsStr::from_bytes(bytes));
        match *label {
            Label::Control(control) => settings.set(host, control, bytes)?,
            Label::Kind(Kind::Folder) => std::env::set_current_dir(path).map_err(|error| {
                io::Error::other(format!("cannot enter {}: {error}", path.display()))
            })?,
            Label::Kind(Kind::Variable) => {
                let mut parts = bytes.splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
                variables.extend(parts.next().zip(parts.next()));
            }
            Label::Kind(Kind::Run | Kind::Pipe) if runner.was_stopped() => {}
            Label::Kind(Kind::Run | Kind::Pipe) => {
                let Settings { input, other_words } = take(&mut settings);
                let words = other_words.unwrap_or(bytes);
                let mut words = words.split(|&byte| byte == 0).map(OsStr::from_bytes);
                let mut command = Command::new(words.next().ok_or_else(damaged)?);
                command.args(words).env_clear().envs(variables.iter().copied());
                let input = input.unwrap_or(Input::Bytes(output));
                let keep_output = matches!(job.get(index + 1), Some((Label::Kind(Kind::Pipe), _)));
                let status;
                (status, output) = runner.run(Step { command, input, keep_output })?;
                log.send_news(host);
                if rustix::fs::statvfs("/").is_ok_and(|fs| fs.f_blocks > 0 && fs.f_bavail == 0) {
                    host.send(Control::NoSpace, b"");
                }
                host.send(Kind::Exit, &[status]);
            }
            Label::Kind(Kind::Fetch) => fetch::send(host, path),
            Label::Kind(_) => return Err(damaged()),
        }
    }
    Ok(())
}
