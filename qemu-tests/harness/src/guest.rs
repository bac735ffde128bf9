//! Starts QEMU, and ends it.

use std::io::{self, BufRead, BufReader, BufWriter, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use perf_regs_init::{INIT, JOB};
use perf_regs_kernel_build::Target;
use perf_regs_kernel_build::process::tethered;

use crate::session::Session;
use crate::{Job, Outcome, Stream};

/// No message of ours is this long, so a longer line may be cut anywhere.
const MAX_LINE: u64 = 1 << 20;

/// A crash ends the machine. A busy host fails x86's checks of its timer interrupt and of its TSC.
const PARAMETERS: &str = "panic=-1 oops=panic no_timer_check tsc=reliable";

/// A machine and a kernel. It has no network and no disk.
#[derive(Clone, Debug)]
pub struct Guest {
    target: &'static Target,
    image: PathBuf,
    init: PathBuf,
    /// QEMU's `-cpu`.
    pub cpu: String,
    /// How many CPUs.
    pub cpus: u32,
    /// More of the kernel's command line.
    pub append: Vec<String>,
    /// Whether guest time counts instructions, one a nanosecond.
    pub count_instructions: bool,
    /// How long the job may take, once the guest has booted.
    pub timeout: Duration,
    /// Whether the kernel's console is copied to our stderr.
    pub show_console: bool,
}

/// QEMU can ignore SIGTERM, so it always gets SIGKILL: from here, or from the kernel if we die.
struct Qemu(Child);

impl Drop for Qemu {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

impl Guest {
    pub(crate) fn new(target: &'static Target, image: PathBuf, init: PathBuf) -> Self {
        Self {
            target,
            image,
            init,
            cpu: target.machine.cpu.to_owned(),
            cpus: target.machine.max_cpus.min(2),
            append: Vec::new(),
            count_instructions: false,
            timeout: Duration::from_secs(600),
            show_console: false,
        }
    }

    /// Boots, does the job, and returns what its steps printed.
    pub fn run(&self, job: &Job) -> Result<Outcome> {
        self.boot(job, Session::new(&job.fetches, None))
    }

    /// The same, but `sink` gets the steps' output as it comes, and none is kept.
    pub fn stream(
        &self,
        job: &Job,
        mut sink: impl FnMut(Stream, &[u8]) -> io::Result<()>,
    ) -> Result<Outcome> {
        self.boot(job, Session::new(&job.fetches, Some(&mut sink)))
    }

    fn boot(&self, job: &Job, mut session: Session) -> Result<Outcome> {
        session.show_console = self.show_console;
        let mut files = job.files.clone();
        files.copy(&self.init, Path::new(INIT))?;
        files.data(Path::new(JOB), job.encode()?);
        // It has no name, so nothing is left of it however we end. QEMU opens it as its stdin.
        let initramfs =
            tempfile::tempfile().context("cannot make a temporary file: check TMPDIR")?;
        files.write(&mut BufWriter::new(&initramfs)).context("cannot write the initramfs")?;

        let mut command = self.command();
        command.stdin(initramfs).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut qemu = Qemu(command.spawn().context("cannot start QEMU")?);
        let (sender, lines) = mpsc::sync_channel(64);
        forward(qemu.0.stdout.take(), sender.clone());
        forward(qemu.0.stderr.take(), sender);
        session.follow(&lines, self.timeout)
    }

    /// The job's messages come on stdout. The console shares stderr with QEMU's own complaints.
    fn command(&self) -> Command {
        let machine = &self.target.machine;
        let line = format!(
            "console={} rdinit={INIT} {PARAMETERS} {}",
            machine.console,
            self.append.join(" ")
        );
        let mut qemu = tethered(machine.qemu, "KILL");
        qemu.args([
            "-nodefaults",
            "-no-user-config",
            "-display",
            "none",
            "-nic",
            "none",
            "-no-reboot",
        ]);
        qemu.args(["-M", machine.board, "-cpu", &self.cpu, "-smp", &self.cpus.to_string()]);
        qemu.args(["-m", &machine.memory_mib.to_string(), "-serial", "file:/dev/stderr"]);
        qemu.args(["-device", machine.virtio_serial, "-chardev", "file,id=job,path=/dev/stdout"]);
        qemu.args(["-device", "virtserialport,chardev=job,nr=1"]);
        qemu.args(["-initrd", "/dev/stdin", "-append", &line, "-kernel"]).arg(&self.image);
        if let Some(icount) = self.count_instructions.then_some("shift=0").or(machine.icount) {
            qemu.args(["-icount", icount]);
        }
        qemu
    }
}

fn forward(pipe: Option<impl Read + Send + 'static>, lines: SyncSender<String>) {
    let Some(mut pipe) = pipe.map(BufReader::new) else { return };
    thread::spawn(move || {
        let mut line = Vec::new();
        while pipe.by_ref().take(MAX_LINE).read_until(b'\n', &mut line).is_ok_and(|count| count > 0)
            && lines.send(String::from_utf8_lossy(&line).into_owned()).is_ok()
        {
            line.clear();
        }
    });
}
