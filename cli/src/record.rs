//! `perf-regs record`

use std::ffi::OsString;
use std::io::{self, Write, stderr};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Error, Result, anyhow, bail, ensure};
use indicatif::HumanBytes;
use perf_regs_guest::{Report, Stream};
use perf_regs_kernel_build::{Cache, Target};
use perf_regs_perf_data::Destination;
use perf_regs_record::{
    Build, Device, Files, Followed, Interrupted, Link, Rate, Receiver, Refused, Saved, Settings,
    Stop, follow,
};
use perf_regs_uapi::vector::Request;

use crate::guest::{MachineOptions, ProgramOptions};
use crate::options::{self, KernelOptions};
use crate::recording::sysroot;
use crate::signals;
use crate::terminal::printable;

/// Each CPU's ring in a guest. An emulated recorder is slow to drain one, and one lost mapping
/// spoils a whole process.
const GUEST_RING_KIB: u32 = 16 << 10;
/// The time that a guest gets on top of its program's, to start and to finish the recording.
const GUEST_SLACK: Duration = Duration::from_secs(180);

/// Record stacks on a device, on this machine or in a guest, ready for `perf-regs report`
///
/// A device needs only a shell: the recorder is sent there, and leaves nothing behind. The kernel's
/// symbols, its vDSOs and the binaries that this machine lacks come back in the folder FILE.kernel.
/// Ctrl-C ends the recording and keeps it.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("place").required(true))]
#[command(group = clap::ArgGroup::new("subject").required(true).multiple(true))]
pub struct Args {
    /// `host` for this machine, or the target of a guest: see `perf-regs targets`
    #[arg(group = "place", value_parser = place)]
    target: Option<Place>,
    /// Record on the device that ssh reaches by this name, such as root@router
    #[arg(long, group = "place", value_name = "DESTINATION")]
    ssh: Option<String>,
    /// Record where this command runs the shell line that is added to it, such as 'adb shell -T'
    #[arg(long, group = "place", value_name = "COMMAND")]
    via: Option<String>,
    /// Record these running processes, such as 100,102, with all their threads
    #[arg(long, short, group = "subject", value_name = "PIDS", value_parser = pids, conflicts_with = "all_cpus")]
    pid: Vec<Pids>,
    /// Record every process
    #[arg(long, short, group = "subject")]
    all_cpus: bool,
    /// The recording to make. The last one is kept as FILE.old
    #[arg(long, short, value_name = "FILE", default_value = "perf.data")]
    output: PathBuf,
    /// The event, as perf spells it; repeatable [default: cycles, or cpu-clock where that cannot
    /// sample]
    #[arg(long, short)]
    event: Vec<String>,
    /// Also sample each context switch, for `report --off-cpu` and `--wall`. The default event is
    /// then cpu-clock
    #[arg(long)]
    off_cpu: bool,
    /// Sample each call of this function, or with FUNCTION%return each return, for `report
    /// --values`; repeatable
    #[arg(long, value_name = "[FILE:]FUNCTION")]
    at: Vec<String>,
    /// Also sample these vector registers, such as ymm, neon, z0-z7 or p, for `unwind --regs` and
    /// `report --lanes`. It takes Linux 7.3
    #[arg(long, value_name = "NAMES")]
    vector_regs: Vec<String>,
    /// Samples a second [default: 499, or every event of a breakpoint or a tracepoint]
    #[arg(long, short = 'F', value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    frequency: Option<u32>,
    /// Take a sample every COUNT events
    #[arg(long, short, conflicts_with = "frequency", value_parser = clap::value_parser!(u64).range(1..1 << 63))]
    count: Option<u64>,
    /// Stop recording after this long. Until then, processes that outlive the program are recorded
    /// too
    #[arg(long, value_name = "SECONDS", value_parser = options::seconds)]
    duration: Option<Duration>,
    /// The bytes of stack in each sample [default: the stack in use, up to 65528; 8192 on a kernel
    /// without live stacks]
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u32).range(8..=65528))]
    stack_size: Option<u32>,
    /// The size of each CPU's ring buffer [default: 16384 in a guest, and elsewhere from 512, by the
    /// machine's memory]
    #[arg(long, value_name = "KIB", value_parser = clap::value_parser!(u32).range(128..=1 << 20))]
    ring_size: Option<u32>,
    /// Bring every register and every word of the stacks from a device, not just what unwinding
    /// needs
    #[arg(long)]
    whole_stacks: bool,
    /// Run the recorder from this folder on the device [default: the first that will do, such as
    /// /tmp]
    #[arg(long, value_name = "DIR", conflicts_with = "target")]
    device_folder: Option<PathBuf>,
    #[command(flatten)]
    program: ProgramOptions,
    /// The program and its arguments
    #[arg(last = true, group = "subject", value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    machine: MachineOptions,
    #[command(flatten)]
    kernel: KernelOptions,
}

#[derive(Clone, Copy)]
enum Place {
    Host,
    Guest(&'static Target),
}

fn place(name: &str) -> Result<Place, String> {
    let is_host = name.trim().eq_ignore_ascii_case("host");
    if is_host { Ok(Place::Host) } else { options::target(name).map(Place::Guest) }
}

#[derive(Clone)]
struct Pids(Vec<u32>);

/// It also takes what `pidof` and `pgrep` print.
fn pids(text: &str) -> Result<Pids, &'static str> {
    let words = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
    let pids: Option<Vec<_>> = words.map(|word| word.parse().ok()).collect();
    pids.filter(|pids| !pids.is_empty()).map(Pids).ok_or("give process ids, such as 100,102")
}

/// A recorder that has been started.
struct Started {
    link: Link,
    /// The folder or tarball that is a guest's root.
    root: Option<PathBuf>,
    timeout: Option<Duration>,
    /// How a guest has ended. It is there before its link closes.
    report: Option<mpsc::Receiver<Result<Report>>>,
}

impl From<Link> for Started {
    fn from(link: Link) -> Self {
        Self { link, root: None, timeout: None, report: None }
    }
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let started = match self.target {
            Some(Place::Guest(target)) => self.in_guest(target),
            _ => self.elsewhere(),
        };
        match started.and_then(|(destination, started)| self.attend(&destination, started)) {
            Ok(Ending::Status(status)) => Ok(status.into()),
            Ok(Ending::Signal(signal)) => signals::end_by(signal),
            Err(error) => match error.downcast::<Interrupted>() {
                Ok(Interrupted(signal)) => signals::end_by(signal),
                Err(error) => Err(error),
            },
        }
    }

    fn settings(&self) -> Settings {
        Settings {
            program: self.command.clone(),
            pids: self.pid.iter().flat_map(|pids| pids.0.iter().copied()).collect(),
            all_tasks: self.all_cpus,
            events: self.event.clone(),
            off_cpu: self.off_cpu,
            probes: self.at.clone(),
            vectors: (!self.vector_regs.is_empty()).then(|| self.vector_regs.join(",")),
            rate: self.frequency.map(Rate::Frequency).or(self.count.map(Rate::Period)),
            duration: self.duration,
            stack_size: self.stack_size,
            ring_kib: self.ring_size,
            whole_stacks: self.whole_stacks || self.target.is_some(),
            relays_input: self.program.stdin,
        }
    }

    /// Starts the recorder on this machine or on a device.
    fn elsewhere(&self) -> Result<(Destination, Started)> {
        ensure!(
            self.machine == MachineOptions::default()
                && self.kernel.words().is_empty()
                && !self.program.fills_a_guest(),
            "--root, --copy and the options for a machine and a kernel are for a guest: leave them out"
        );
        self.program.sysroot.iter().try_for_each(|path| sysroot(path).map(drop))?;
        let (destination, cache) = (Destination::new(&self.output)?, Cache::open()?);
        let (settings, signals) = (self.settings(), signals::stopping());
        let device = self.via.as_deref().map(Device::via).transpose()?;
        let link = match device.or(self.ssh.as_deref().map(Device::ssh)) {
            Some(mut device) => {
                (device.folder, device.variables) =
                    (self.device_folder.clone(), self.program.env.clone());
                device.start(&cache, &settings, &signals)?
            }
            None => {
                let mut recorder = Command::new(Build::named("host")?.program(&cache)?);
                recorder.envs(self.program.env.clone());
                Link::to_host(recorder, &settings, &signals)?
            }
        };
        Ok((destination, link.into()))
    }

    fn in_guest(&self, target: &'static Target) -> Result<(Destination, Started)> {
        ensure!(
            self.pid.is_empty() && !self.command.is_empty(),
            "a guest starts with no process, so name a program after --"
        );
        // Everything that the user named is checked before anything is built.
        let (mut job, mut settings) = (self.program.job(target, &self.machine)?, self.settings());
        job.check_result(&self.output)?;
        let destination = Destination::new(&self.output)?;
        settings.program[0] = job.program(Path::new(&self.command[0]))?.into();
        job.programs_among(&self.command[1..])?;
        job.check()?;

        let lab = self.kernel.lab()?;
        if let Some(names) = &settings.vectors {
            Request::parse(target.registers, names).map_err(|error| anyhow!("{error}"))?;
            ensure!(
                lab.choice.image.is_some() || lab.source()?.has_vector_abi()?,
                "this kernel cannot sample vector registers: add --kernel-version 7.3"
            );
        }
        let mut guest = self.machine.guest(&lab, target, self.duration.unwrap_or_default())?;
        if settings.vectors.is_some() && guest.cpu == target.machine.cpu {
            target.machine.cpu_with_vectors().clone_into(&mut guest.cpu);
        }
        let timeout = Some(guest.timeout);
        guest.timeout = guest.timeout.saturating_add(GUEST_SLACK);
        settings.ring_kib.get_or_insert(GUEST_RING_KIB);
        let has_events = !self.event.is_empty() || !self.at.is_empty() || self.off_cpu;
        settings
            .events
            .extend(target.machine.default_event.filter(|_| !has_events).map(String::from));
        perf_regs_guest::print_other_vdsos(&mut job, &lab.cache, target)?;
        if self.program.stdin {
            job.pass_stdin();
        }
        let recorder = Build::named(target.name)?.program(&lab.cache)?;
        perf_regs_guest::run_recorder(&mut job, &recorder, |hears| {
            settings.arguments(1, hears.then_some(0))
        })?;

        let ((from, mut its_output), (its_input, to)) = (io::pipe()?, io::pipe()?);
        let (link, root) =
            (Link::new(from, to, &signals::stopping())?, job.root().map(PathBuf::from));
        let (ended, report) = mpsc::channel();
        thread::spawn(move || {
            let outcome = guest.converse(&job, its_input, |stream, bytes| match stream {
                Stream::Stdout => its_output.write_all(bytes),
                Stream::Stderr => stderr().write_all(bytes),
            });
            // Nobody waits for it after a second Ctrl-C.
            ended.send(outcome).ok();
        });
        Ok((destination, Started { link, root, timeout, report: Some(report) }))
    }

    /// Follows the recording, saves what has arrived, and tells the user.
    fn attend(&self, destination: &Destination, started: Started) -> Result<Ending> {
        let Started { link, root, timeout, report } = started;
        let sysroots =
            self.program.sysroot.iter().map(|path| sysroot(path)).collect::<Result<_>>()?;
        let files = Files { root: root.as_deref().map(sysroot).transpose()?, sysroots };
        let mut receiver = Receiver::new(destination, files)?;
        let Followed { stop, mut status } = follow(link, &mut receiver, timeout);
        match report.and_then(|report| report.try_recv().ok()) {
            Some(Ok(report)) => {
                report.notes.iter().for_each(|note| say(note));
                report.outcome.steps.into_iter().for_each(|step| receiver.add_vdso(step.stdout));
                if let (Some(perf_regs_guest::Stop::Timeout(error)), Err(_)) =
                    (report.stop, &status)
                {
                    status = Err(error.into());
                }
            }
            Some(Err(error)) => status = Err(error),
            None => {}
        }
        if receiver.has_started() {
            summarise(&receiver.save(root.as_deref())?);
        }
        match (stop, status) {
            (Some(Stop::Signal(signal)), _) => Ok(Ending::Signal(signal)),
            (Some(Stop::Output(error)), _) => {
                bail!(Error::new(error).context("cannot pass the program's output on"))
            }
            (Some(Stop::Disk(error)), _) => fail(
                1,
                &format!("the recording was stopped, since it could not be written: {error}"),
            ),
            (Some(Stop::Timeout), _) => fail(
                124,
                &format!(
                    "the guest timed out after {} s: raise --timeout, or end a recording with --duration",
                    timeout.unwrap_or_default().as_secs_f64()
                ),
            ),
            (None, Ok(status)) => Ok(Ending::Status(status)),
            (None, Err(error)) if error.is::<perf_regs_guest::GuestError>() => Err(error),
            (None, Err(error)) => fail(
                error.downcast_ref::<Refused>().map_or(1, |it| it.status),
                &format!("{error:#}"),
            ),
        }
    }
}

/// How the command ends, once all is tidy.
enum Ending {
    Status(u8),
    Signal(i32),
}

fn fail(status: u8, message: &str) -> Result<Ending> {
    say(message);
    Ok(Ending::Status(status))
}

/// A Ctrl-C may have ended the reader of our messages too.
fn say(message: &str) {
    writeln!(stderr(), "perf-regs: {}", printable(message)).ok();
}

/// Tells the user what a recording holds.
pub fn summarise(Saved { file, samples, lost, bytes, fetched, notes }: &Saved) {
    notes.iter().for_each(|note| say(note));
    let binaries = match fetched {
        (0, _) => String::new(),
        (count, bytes) => format!(", and {} for {count} of its binaries", HumanBytes(*bytes)),
    };
    say(&format!(
        "wrote {}: {samples} samples, which came in {}{binaries}",
        file.display(),
        HumanBytes(*bytes)
    ));
    if *lost > 0 {
        say(&format!(
            "{lost} samples were lost, since the link or the recorder could not keep up: sample less \
             often, or raise --ring-size"
        ));
    }
    if *samples == 0 {
        say(
            "the recording has no samples: the program ended too soon, or the event never came. Run it \
             for longer, raise --frequency, or try -e cpu-clock",
        );
    }
}
