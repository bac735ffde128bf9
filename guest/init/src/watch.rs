//! Decides when a program is to stop, and sees to it that it does.

use std::time::{Duration, Instant};

use perf_regs_init::Control;
use rustix::process::{Signal, kill_process};

use crate::host::Host;
use crate::processes::{self, signal_all, signal_all_but};
use crate::recorder::Recorder;

/// The time between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(5);
/// How often we look at a recorder, or at a program that is stopping.
const TICK: Duration = Duration::from_millis(100);

pub struct Watch {
    host: &'static Host,
    recorder: Option<Recorder>,
    duration: Option<Duration>,
    /// When the recorded program was first seen.
    started: Option<Instant>,
    stopped: Option<Instant>,
}

impl Watch {
    pub fn new(
        host: &'static Host,
        recorder: Option<Recorder>,
        duration: Option<Duration>,
    ) -> Self {
        Self { host, recorder, duration, started: None, stopped: None }
    }

    /// The time until the next tick. An ordinary program gets none: some count their instructions.
    pub fn pause(&self) -> Duration {
        if self.recorder.is_some() || self.stopped.is_some() { TICK } else { Duration::MAX }
    }

    pub fn tick(&mut self) {
        match (self.stopped, &mut self.recorder, self.started) {
            (Some(stopped), Some(recorder), _) => {
                self.host.send(Control::Stopping, b"");
                // perf waits for its program before it finishes the file.
                if stopped.elapsed() > GRACE {
                    signal_all_but(recorder.pid, Signal::KILL);
                }
            }
            (Some(stopped), None, _) if stopped.elapsed() > GRACE => signal_all(Signal::KILL),
            (_, None, _) => {}
            (None, Some(recorder), None) => {
                recorder.find_program();
                if recorder.program.is_some() {
                    self.started = Some(Instant::now());
                    self.host.send(Control::Recording, b"");
                }
            }
            (None, Some(recorder), Some(started)) => {
                let reason = if self.duration.is_some_and(|limit| started.elapsed() >= limit) {
                    Some(Control::Elapsed)
                } else {
                    recorder.is_short_of_memory().then_some(Control::LowMemory)
                };
                if let Some(reason) = reason.filter(|_| recorder.is_recording()) {
                    self.host.send(reason, b"");
                    self.stop();
                }
            }
        }
    }

    pub fn stop(&mut self) {
        if self.stopped.is_some() {
            return;
        }
        self.stopped = Some(Instant::now());
        let Some(recorder) = &mut self.recorder else { return signal_all(Signal::TERM) };
        if recorder.program.is_none() {
            recorder.find_program();
        }
        // On SIGINT perf stops recording and finishes its file. If it has yet to start the program,
        // that file would be empty, and must not replace the user's last one.
        let has_samples = recorder.program.is_some();
        kill_process(recorder.pid, if has_samples { Signal::INT } else { Signal::KILL }).ok();
        signal_all_but(recorder.pid, Signal::TERM);
    }

    /// The program has ended, perhaps by a signal. Whatever it left running would hold its pipes open.
    pub fn ended(&self, signal: Option<i32>) {
        if self.stopped.is_none() {
            if let Some(signal) = signal {
                self.host.send(Control::Killed, signal_name(signal).as_bytes());
            }
            if self.recorder.is_some() && processes::all().next().is_some() {
                self.host.send(Control::LeftRunning, b"");
            }
            signal_all(Signal::KILL);
        }
    }
}

/// The host cannot name it: MIPS has numbers of its own.
fn signal_name(number: i32) -> String {
    macro_rules! names {
        ($($signal:ident $name:literal)+) => { [$((Signal::$signal, $name),)+] };
    }
    let names = names! {
        ABORT "SIGABRT" ALARM "SIGALRM" BUS "SIGBUS" FPE "SIGFPE" HUP "SIGHUP" ILL "SIGILL"
        INT "SIGINT" KILL "SIGKILL" PIPE "SIGPIPE" PROF "SIGPROF" QUIT "SIGQUIT" SEGV "SIGSEGV"
        SYS "SIGSYS" TERM "SIGTERM" TRAP "SIGTRAP" USR1 "SIGUSR1" USR2 "SIGUSR2" XCPU "SIGXCPU"
        XFSZ "SIGXFSZ"
    };
    let known = names.iter().find(|(signal, _)| signal.as_raw() == number);
    known.map_or(format!("signal {number}"), |(_, name)| (*name).to_owned())
}
