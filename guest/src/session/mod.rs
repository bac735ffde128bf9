//! Follows one boot from its first line to its last, and says how it ended.

mod advice;
pub(crate) mod events;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::mpsc::{Receiver, SyncSender};
use std::time::{Duration, Instant};

use anyhow::Result;
use perf_regs_init::{Control, DEAF, Decoder, Encoder, Garbled, Kind, Label};

use self::events::{Event, Input};
use crate::fetch::Fetcher;
use crate::{Finished, GuestError, Job, Report, Stop, Stream};

/// A kernel that has printed nothing by now never will.
const FIRST_LINE: Duration = Duration::from_secs(25);
/// A boot, a stop or a fetch has stalled after a pause this long.
const PAUSE: Duration = Duration::from_secs(60);
/// A boot or a stop has stalled after this long in all.
const LONGEST: Duration = Duration::from_secs(600);
/// How long a panic gets to finish its report.
const LAST_WORDS: Duration = Duration::from_secs(3);
const CONSOLE_LINES: usize = 30;

pub(crate) type Sink<'a> = &'a mut dyn FnMut(Stream, &[u8]) -> io::Result<()>;

#[derive(Clone, PartialEq)]
enum Phase {
    /// The console has had no line yet.
    Loading,
    Booting,
    Running,
    Stopping,
    Fetching,
    /// With the kernel's line about it.
    Panicked(String),
    Done,
}

/// The fields of the same names in a `Guest`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Settings {
    pub timeout: Duration,
    pub show_console: bool,
    pub wait_for_gdb: bool,
}

pub(crate) struct Session<'a> {
    settings: Settings,
    job: &'a Job,
    fetcher: Fetcher,
    sink: Option<Sink<'a>>,
    /// It is gone if the guest cannot hear us.
    to_guest: Option<(Encoder, &'a mut dyn Write)>,
    events: SyncSender<Event>,
    decoder: Decoder,
    console: VecDeque<String>,
    phase: Phase,
    phase_began: Instant,
    last_heard: Instant,
    step: Finished,
    input: Input,
    /// The output of the steps before this one is kept, and does not go to the sink.
    first_heard: usize,
    report: Report,
}

impl<'a> Session<'a> {
    pub fn new(
        settings: Settings,
        job: &'a Job,
        fetcher: Fetcher,
        sink: Option<Sink<'a>>,
        to_guest: &'a mut dyn Write,
        events: SyncSender<Event>,
    ) -> Self {
        Self {
            settings,
            job,
            fetcher,
            sink,
            to_guest: Some((Encoder::default(), to_guest)),
            events,
            decoder: Decoder::default(),
            console: VecDeque::new(),
            phase: Phase::Loading,
            phase_began: Instant::now(),
            last_heard: Instant::now(),
            step: Finished::default(),
            input: Input::new(io::stdin()),
            first_heard: 0,
            report: Report::default(),
        }
    }

    /// Gives the last step `input` in place of our own, and the sink only that step's output.
    pub fn with_last_step_on(self, input: Input) -> Self {
        Self { input, first_heard: self.job.step_count().saturating_sub(1), ..self }
    }

    pub fn follow(mut self, events: &Receiver<Event>) -> Result<Report> {
        while self.phase != Phase::Done {
            let left = self
                .deadline()
                .map_or(Some(Duration::MAX), |it| it.checked_duration_since(Instant::now()));
            match left.and_then(|left| events.recv_timeout(left).ok()) {
                Some(Event::Line(line)) => self.line(&line)?,
                Some(Event::Input(Ok(piece))) => self.send(Control::Input, &piece),
                Some(Event::Input(Err(error))) => self.stop(Stop::Stream(error)),
                Some(Event::Signal(signal)) => self.stop(Stop::Signal(signal)),
                Some(Event::Closed) => return Err(self.failure(false).into()),
                None if self.is_running() => self.stop(Stop::Timeout(self.timeout())),
                None => return Err(self.failure(true).into()),
            }
        }
        Ok(self.report)
    }

    fn enter(&mut self, phase: Phase) {
        (self.phase, self.phase_began, self.last_heard) = (phase, Instant::now(), Instant::now());
    }

    fn is_running(&self) -> bool {
        self.phase == Phase::Running
    }

    fn deadline(&self) -> Option<Instant> {
        let (began, stalled) = (self.phase_began, self.last_heard + PAUSE);
        match self.phase {
            Phase::Running => began.checked_add(self.settings.timeout),
            // A debugger may hold the guest for any time.
            _ if self.settings.wait_for_gdb => None,
            Phase::Loading => Some(began + FIRST_LINE),
            Phase::Booting | Phase::Stopping => Some(stalled.min(began + LONGEST)),
            Phase::Fetching | Phase::Done => Some(stalled),
            Phase::Panicked(_) => Some(began + LAST_WORDS),
        }
    }

    /// Asks the guest to end its program and send its files. If it cannot, the session ends now.
    fn stop(&mut self, reason: Stop) {
        if self.is_running() && self.to_guest.is_some() {
            if matches!(reason, Stop::Signal(_)) {
                writeln!(
                    io::stderr(),
                    "perf-regs: stopping the guest; Ctrl-C again gives up its results"
                )
                .ok();
            }
            self.send(Control::Stop, b"");
            self.enter(Phase::Stopping);
        } else if !matches!(self.phase, Phase::Stopping | Phase::Fetching) {
            self.enter(Phase::Done);
        }
        if self.report.stop.is_none() || matches!(reason, Stop::Signal(_)) {
            self.report.stop = Some(reason);
        }
    }

    fn send(&mut self, control: Control, bytes: &[u8]) {
        if let Some((encoder, pipe)) = &mut self.to_guest {
            // It fails only if QEMU has ended, which is an event of its own.
            pipe.write_all(encoder.line(control, bytes).as_bytes()).ok();
        }
    }

    fn error(&self, cause: String) -> GuestError {
        GuestError { console: self.console.iter().cloned().collect(), ..GuestError::new(cause) }
    }

    fn timeout(&self) -> GuestError {
        let cause = format!("the guest timed out after {} s", self.settings.timeout.as_secs_f64());
        GuestError { timed_out: true, ..self.error(cause) }
    }

    /// Why the job will not finish, now that QEMU has ended or the guest has `stalled`.
    fn failure(&self, stalled: bool) -> GuestError {
        let cause = match &self.phase {
            Phase::Panicked(line) => {
                return self.error(advice::on_panic(line, self.job.files.memory));
            }
            Phase::Stopping if matches!(self.report.stop, Some(Stop::Timeout(_))) => {
                return self.timeout();
            }
            Phase::Loading | Phase::Booting if stalled => {
                "the kernel did not boot: is it for this target, with a serial console and initramfs support?"
            }
            Phase::Loading | Phase::Booting => "the kernel did not boot: QEMU ended first",
            _ => "the guest stopped before its job was done, so its output is cut off",
        };
        self.error(cause.to_owned())
    }

    fn line(&mut self, line: &str) -> Result<()> {
        if !Decoder::is_message(line) {
            self.console_line(line.trim_end());
            return Ok(());
        }
        if matches!(self.phase, Phase::Panicked(_)) {
            return Ok(());
        }
        let taken = match self.decoder.decode(line) {
            Ok((Label::Kind(Kind::Failed), reason)) => {
                let cause = format!("the guest gave up: {}", String::from_utf8_lossy(&reason));
                return Err(self.error(cause).into());
            }
            Ok((Label::Kind(kind), bytes)) => self.result(kind, &bytes),
            Ok((Label::Control(control), bytes)) => self.control(control, &bytes),
            Err(garbled) => Err(garbled),
        };
        self.last_heard = Instant::now();
        Ok(taken.map_err(|Garbled| self.error("the guest's output is garbled".to_owned()))?)
    }

    fn console_line(&mut self, line: &str) {
        if self.settings.show_console
            && let Err(error) = writeln!(io::stderr(), "{line}")
        {
            self.stop(Stop::Stream(error));
        }
        match self.phase {
            Phase::Panicked(_) => {}
            _ if line.contains("Kernel panic - not syncing") => {
                self.enter(Phase::Panicked(line.to_owned()))
            }
            Phase::Loading => self.enter(Phase::Booting),
            Phase::Booting => self.last_heard = Instant::now(),
            _ => {}
        }
        if self.console.len() == CONSOLE_LINES {
            self.console.pop_front();
        }
        self.console.push_back(line.chars().filter(|c| !c.is_control()).take(200).collect());
    }

    fn result(&mut self, kind: Kind, bytes: &[u8]) -> Result<(), Garbled> {
        match (kind, bytes) {
            (Kind::Ready, _) => {
                self.to_guest.take_if(|_| bytes == DEAF);
                self.enter(Phase::Running);
            }
            (Kind::Stdout, _) => self.output(Stream::Stdout, bytes),
            (Kind::Stderr, _) => self.output(Stream::Stderr, bytes),
            (Kind::Log, _) => {
                let is_boot = matches!(self.phase, Phase::Loading | Phase::Booting);
                let log = if is_boot { &mut self.report.outcome.log } else { &mut self.step.log };
                // A record of several lines has its newlines escaped.
                log.extend(String::from_utf8_lossy(bytes).split("\\x0a").map(str::to_owned));
            }
            (Kind::Exit, &[status]) => {
                let step = Finished { status, ..std::mem::take(&mut self.step) };
                self.report.notes.extend(advice::on_step(&step, self.job.files.memory));
                self.report.outcome.steps.push(step);
            }
            (Kind::Fetch | Kind::File | Kind::Data | Kind::Unfetched | Kind::Done, _) => {
                self.fetcher.message(kind, bytes, &mut self.report)?;
                self.enter(if kind == Kind::Done { Phase::Done } else { Phase::Fetching });
            }
            _ => return Err(Garbled),
        }
        Ok(())
    }

    fn output(&mut self, stream: Stream, bytes: &[u8]) {
        let is_heard = self.report.outcome.steps.len() >= self.first_heard;
        match (self.sink.as_mut().filter(|_| is_heard), stream) {
            (Some(sink), _) => {
                if let Err(error) = sink(stream, bytes) {
                    self.stop(Stop::Stream(error));
                }
            }
            (None, Stream::Stdout) => self.step.stdout.extend(bytes),
            (None, Stream::Stderr) => self.step.stderr.extend(bytes),
        }
    }

    fn control(&mut self, control: Control, bytes: &[u8]) -> Result<(), Garbled> {
        match control {
            Control::Killed => {
                let signal = String::from_utf8_lossy(bytes);
                self.report.notes.push(format!("the program died of {signal}"));
            }
            Control::WantInput => self.input.forward_piece(self.events.clone()),
            Control::NoSpace => {
                self.report.notes.push(advice::on_full_files(self.job.files.memory))
            }
            _ => return Err(Garbled),
        }
        Ok(())
    }
}
