//! The guest's first process: mounts the usual file systems, runs the job and reports on it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use perf_regs_init::{BIN, Decoder, Encoder, JOB, Kind};
use rustix::mount::{MountFlags, mount};
use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, wait};

/// The line to the host.
struct Host(Mutex<(Encoder, Box<dyn Write + Send>)>);

fn main() {
    if std::process::id() != 1 {
        eprintln!("this is a guest's first process: `perf-regs run` starts it");
        std::process::exit(2);
    }
    for (kind, path) in [
        ("devtmpfs", "/dev"),
        ("proc", "/proc"),
        ("sysfs", "/sys"),
        ("tracefs", "/sys/kernel/tracing"),
    ] {
        // Someone else's kernel may lack any of these, and the program may not need them.
        mount(kind, path, kind, MountFlags::empty(), None).ok();
    }
    let host = Host::connect();
    let log = KernelLog::open();
    log.send_news(&host);
    host.send(Kind::Ready, b"");
    match run_job(&host, &log) {
        Ok(()) => host.send(Kind::Done, b""),
        Err(error) => host.send(Kind::Failed, error.to_string().as_bytes()),
    }
    // The kernel panics if we exit. The host ends the machine.
    loop {
        thread::park();
    }
}

impl Host {
    /// Uses the virtio port, or on a kernel without that driver the console, which is far slower.
    fn connect() -> Self {
        let has_driver = Path::new("/sys/bus/virtio/drivers/virtio_console/virtio0").exists();
        // The driver learns of its ports a little after it has started.
        for _ in 0..if has_driver { 1000 } else { 0 } {
            match File::options().write(true).open("/dev/vport0p1") {
                Ok(port) => return Self(Mutex::new((Encoder::default(), Box::new(port)))),
                Err(_) => thread::sleep(Duration::from_millis(10)),
            }
        }
        // Keep the kernel from printing into the middle of a message. A panic overrides this.
        fs::write("/proc/sys/kernel/printk", "1").ok();
        Self(Mutex::new((Encoder::default(), Box::new(io::stdout()))))
    }

    fn send(&self, kind: Kind, bytes: &[u8]) {
        if let Ok(mut guard) = self.0.lock() {
            let (encoder, line) = &mut *guard;
            // There is nobody else to tell, and the host notices a missing number.
            line.write_all(encoder.line(kind, bytes).as_bytes()).ok();
        }
    }

    /// Sends all of `source`, piece by piece, and gives each piece to `also`.
    fn pump(
        &self,
        kind: Kind,
        mut source: impl Read,
        mut also: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        let mut buffer = vec![0; 24 << 10];
        while let count @ 1.. = source.read(&mut buffer)? {
            self.send(kind, &buffer[..count]);
            also(&buffer[..count]);
        }
        Ok(())
    }
}

fn run_job(host: &Host, log: &KernelLog) -> io::Result<()> {
    let mut decoder = Decoder::default();
    let job: Result<Vec<_>, _> =
        fs::read_to_string(JOB)?.lines().map(|line| decoder.message(line)).collect();
    let job = job.map_err(|_| io::Error::other("the job is damaged"))?;

    let mut variables = Vec::new();
    let mut output = Vec::new();
    for (index, (kind, bytes)) in job.iter().enumerate() {
        let text = OsStr::from_bytes(bytes);
        match kind {
            Kind::Folder => std::env::set_current_dir(text)?,
            Kind::Variable => variables.extend(text.to_str().and_then(|text| text.split_once('='))),
            Kind::Run | Kind::Pipe => {
                let mut words = bytes.split(|&byte| byte == 0).map(OsStr::from_bytes);
                let mut command =
                    Command::new(Path::new(BIN).join(words.next().unwrap_or_default()));
                command.args(words).env_clear().envs(variables.iter().copied());
                let keep = matches!(job.get(index + 1), Some((Kind::Pipe, _)));
                let status;
                (status, output) = run(host, command, &output, keep)?;
                log.send_news(host);
                host.send(Kind::Exit, &[status]);
            }
            Kind::Fetch => {
                if let Err(error) = fetch(host, Path::new(text)) {
                    host.send(Kind::Unfetched, format!("{}: {error}", text.display()).as_bytes());
                }
            }
            _ => return Err(io::Error::other("the job is damaged")),
        }
    }
    Ok(())
}

/// Runs one program to its end. Returns its status, and its output if that is to be kept.
fn run(host: &Host, mut command: Command, input: &[u8], keep: bool) -> io::Result<(u8, Vec<u8>)> {
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let program = command.get_program().display();
    let mut child =
        child.map_err(|error| io::Error::other(format!("cannot start {program}: {error}")))?;
    let (Some(mut stdin), Some(stdout), Some(stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(io::Error::other("the program has no pipes"));
    };

    let mut output = Vec::new();
    let status = thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        scope.spawn(|| host.pump(Kind::Stderr, stderr, |_| {}));
        scope.spawn(|| {
            host.pump(Kind::Stdout, stdout, |piece| output.extend(piece.iter().filter(|_| keep)))
        });
        // Orphans come to us too.
        let status = loop {
            match wait(WaitOptions::empty())? {
                Some((pid, status)) if pid == Pid::from_child(&child) => break status,
                _ => {}
            }
        };
        // This is kill(-1): whatever the program left running would hold the pipes open.
        kill_process_group(Pid::INIT, Signal::KILL).ok();
        io::Result::Ok(status)
    })?;
    let status = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
    Ok((status.unwrap_or(255) as u8, output))
}

fn fetch(host: &Host, path: &Path) -> io::Result<()> {
    let metadata = fs::metadata(path)?;
    if metadata.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| fetch(host, &entry?.path()));
    }
    if !metadata.is_file() {
        return Err(io::Error::other(format!("{} is not a regular file", path.display())));
    }
    let file = File::open(path)?;
    host.send(Kind::File, &[&metadata.mode().to_be_bytes(), path.as_os_str().as_bytes()].concat());
    host.pump(Kind::Data, file, |_| {})
}

struct KernelLog(Option<File>);

impl KernelLog {
    fn open() -> Self {
        let nonblocking = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
        Self(File::options().read(true).custom_flags(nonblocking).open("/dev/kmsg").ok())
    }

    /// Sends the lines that have come since the last time.
    fn send_news(&self, host: &Host) {
        let Some(mut log) = self.0.as_ref() else { return };
        let mut record = [0; 8192];
        loop {
            match log.read(&mut record) {
                // Each read gives one record: `level,number,time,flags;text`.
                Ok(count @ 1..) => {
                    let text =
                        record[..count].splitn(2, |&byte| byte == b';').last().unwrap_or_default();
                    host.send(
                        Kind::Log,
                        text.split(|&byte| byte == b'\n').next().unwrap_or_default(),
                    );
                }
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    host.send(
                        Kind::Log,
                        b"WARNING: the kernel's log overflowed, and lines are lost",
                    );
                }
                _ => return,
            }
        }
    }
}
