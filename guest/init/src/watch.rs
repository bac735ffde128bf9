//! Sees to it that a program stops, with all that it has started.

use std::time::{Duration, Instant};

use perf_regs_init::Control;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::host::Host;

/// The time between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(5);
/// How often we look at a program that is stopping.
const TICK: Duration = Duration::from_millis(100);

pub struct Watch {
    host: &'static Host,
    stopped: Option<Instant>,
}

impl Watch {
    pub fn new(host: &'static Host) -> Self {
        Self { host, stopped: None }
    }

    /// The time until the next tick. A running program gets none: some count their instructions.
    pub fn pause(&self) -> Duration {
        if self.stopped.is_some() { TICK } else { Duration::MAX }
    }

    pub fn tick(&self) {
        if self.stopped.is_some_and(|stopped| stopped.elapsed() > GRACE) {
            signal_all(Signal::KILL);
        }
    }

    pub fn stop(&mut self) {
        if self.stopped.is_none() {
            self.stopped = Some(Instant::now());
            signal_all(Signal::TERM);
        }
    }

    /// The program has ended, perhaps by a signal. Whatever it left running would hold its pipes
    /// open.
    pub fn ended(&self, signal: Option<i32>) {
        if self.stopped.is_none() {
            if let Some(signal) = signal {
                self.host.send(Control::Killed, signal_name(signal).as_bytes());
            }
            signal_all(Signal::KILL);
        }
    }
}

fn signal_all(signal: Signal) {
    // This is kill(-1).
    kill_process_group(Pid::INIT, signal).ok();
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
