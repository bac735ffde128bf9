//! Starts QEMU, and ends it.

use std::io::{self, BufWriter, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use anyhow::{Context, Result};
use perf_regs_init::{INIT, JOB};
use perf_regs_kernel_build::Target;
use perf_regs_kernel_build::process::tethered;

use crate::fetch::Fetcher;
use crate::session::events::{self, Event, Input};
use crate::session::{Session, Settings, Sink};
use crate::{Job, Outcome, Report, Stream, gdb, initramfs};

/// How many lines QEMU may be ahead of us.
const BACKLOG: usize = 64;

/// A crash ends the machine. A busy host fails x86's checks of its timer interrupt and of its TSC.
const PARAMETERS: &str = "panic=-1 oops=panic no_timer_check tsc=reliable";

/// A machine and a kernel. It has no network and no disk.
#[derive(Clone, Debug)]
pub struct Guest {
    target: &'static Target,
    image: PathBuf,
    init: PathBuf,
    /// Whether the kernel may rewrite code that another CPU is running, as static keys do.
    pub(crate) patches_itself: bool,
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
    /// Whether it waits for a debugger, and says on stderr how to attach one.
    pub wait_for_gdb: bool,
}

/// QEMU can ignore SIGTERM, so it always gets SIGKILL: from here, or from the kernel if we die.
struct Qemu(Child);

impl Drop for Qemu {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

fn no_temporary_file() -> String {
    format!(
        "cannot write the guest's files to {}: set TMPDIR to a folder with room for them",
        std::env::temp_dir().display()
    )
}

impl Guest {
    pub(crate) fn new(target: &'static Target, image: PathBuf, init: PathBuf) -> Self {
        Self {
            target,
            image,
            init,
            patches_itself: false,
            cpu: target.machine.cpu.to_owned(),
            cpus: target.machine.max_cpus.min(2),
            append: Vec::new(),
            count_instructions: false,
            timeout: Duration::from_secs(600),
            show_console: false,
            wait_for_gdb: false,
        }
    }

    /// Boots, does the job, and returns what its steps printed.
    pub fn run(&self, job: &Job) -> Result<Outcome> {
        self.boot(job, None, None, mpsc::sync_channel(BACKLOG))?.into_outcome()
    }

    /// The same, but `sink` gets the steps' output as it comes, and none is kept.
    pub fn stream(
        &self,
        job: &Job,
        mut sink: impl FnMut(Stream, &[u8]) -> io::Result<()>,
    ) -> Result<Outcome> {
        self.boot(job, Some(&mut sink), None, mpsc::sync_channel(BACKLOG))?.into_outcome()
    }

    /// The same, as the last thing that a command does for its user. From now on, any of `signals`
    /// stops the job, and only a second one ends this process.
    pub fn attend(
        &self,
        job: &Job,
        signals: &[i32],
        mut sink: impl FnMut(Stream, &[u8]) -> io::Result<()>,
    ) -> Result<Report> {
        let (sender, events) = mpsc::sync_channel(BACKLOG);
        events::forward_signals(signals, sender.clone())?;
        self.boot(job, Some(&mut sink), None, (sender, events))
    }

    /// Does the job, whose last step reads `input` and writes to `sink`. The output of the other
    /// steps is in the report.
    pub fn converse(
        &self,
        job: &Job,
        input: impl io::Read + Send + 'static,
        mut sink: impl FnMut(Stream, &[u8]) -> io::Result<()>,
    ) -> Result<Report> {
        self.boot(job, Some(&mut sink), Some(Input::new(input)), mpsc::sync_channel(BACKLOG))
    }

    fn boot(
        &self,
        job: &Job,
        sink: Option<Sink>,
        input: Option<Input>,
        (sender, events): (SyncSender<Event>, Receiver<Event>),
    ) -> Result<Report> {
        job.check()?;
        let mut files = job.files.clone();
        files.copy(&self.init, Path::new(INIT))?;
        files.data(Path::new(JOB), job.encode()?);
        let mut fetcher = Fetcher::new(&job.fetches, &job.files);
        // It has no name, so nothing is left of it however we end. QEMU opens it through /proc.
        let archive = tempfile::tempfile().with_context(no_temporary_file)?;
        initramfs::write(&files, &mut BufWriter::new(&archive), |path, node, bytes| {
            fetcher.given(path, node, bytes)
        })
        .map_err(|error| match error.downcast_ref().map(io::Error::kind) {
            Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge) => {
                error.context(no_temporary_file())
            }
            _ => error.context("cannot write the initramfs"),
        })?;
        let archive_path =
            fs_err::canonicalize("/proc/self/fd")?.join(archive.as_raw_fd().to_string());

        let mut command = self.command(files.memory.mib, &archive_path);
        let debugger = self.wait_for_gdb.then(gdb::Server::new).transpose()?;
        if let Some(server) = &debugger {
            server.add_to(&mut command);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // In a process group of its own, QEMU outlives a Ctrl-C for long enough to send its files.
        let mut qemu = Qemu(command.process_group(0).spawn().context("cannot start QEMU")?);
        events::forward_lines(qemu.0.stdout.take(), qemu.0.stderr.take(), sender.clone());
        if let Some(server) = &debugger {
            server.announce(self.target, &self.image, || matches!(qemu.0.try_wait(), Ok(None)))?;
        }

        let mut to_guest = qemu.0.stdin.take().context("QEMU has no pipe")?;
        let sink = sink.map(|sink| sink as Sink);
        let Self { timeout, show_console, wait_for_gdb, .. } = *self;
        let settings = Settings { timeout, show_console, wait_for_gdb };
        let session = Session::new(settings, job, fetcher, sink, &mut to_guest, sender);
        input.into_iter().fold(session, Session::with_last_step_on).follow(&events)
    }

    /// Messages go to stdin and come on stdout. The console shares stderr with QEMU's complaints.
    fn command(&self, memory_mib: u64, initramfs: &Path) -> Command {
        let machine = &self.target.machine;
        // A debugger's symbols fit only a kernel that stays where it was linked.
        let fixed = if self.wait_for_gdb { " nokaslr" } else { "" };
        let line = format!(
            "console={} rdinit={INIT} {PARAMETERS}{fixed} {}",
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
        qemu.args(machine.arguments);
        qemu.args(["-m", &memory_mib.to_string(), "-serial", "file:/dev/stderr"]);
        qemu.args(["-device", machine.virtio_serial, "-chardev", "stdio,id=job,signal=off"]);
        qemu.args(["-device", "virtserialport,chardev=job,nr=1"]);
        qemu.arg("-initrd").arg(initramfs).args(["-append", &line, "-kernel"]).arg(&self.image);
        if let Some(icount) = self.count_instructions.then_some("shift=0").or(machine.icount) {
            qemu.args(["-icount", icount]);
        }
        // With a thread for each CPU, QEMU 7.2 can keep running code that has been rewritten. x86
        // puts a breakpoint there for a moment, and panics if it meets that later.
        if self.patches_itself {
            qemu.args(["-accel", "tcg,thread=single"]);
        }
        qemu
    }
}
