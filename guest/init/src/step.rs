//! Runs one program to its end, or stops it.

use std::io::{self, Write};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use perf_regs_init::{Control, Kind, Label};
use rustix::process::{Pid, WaitOptions, WaitStatus, wait};

use crate::host::Host;
use crate::watch::Watch;

pub struct Step {
    pub command: Command,
    pub input: Input,
    pub keep_output: bool,
}

pub enum Input {
    Bytes(Vec<u8>),
    Host,
}

enum Event {
    /// The host asks for it.
    Stop,
    /// The program has ended.
    Ended(WaitStatus),
    /// So have all the processes that it started.
    AllEnded,
}

pub struct Runner {
    host: &'static Host,
    sender: Sender<Event>,
    events: Receiver<Event>,
    host_input: Option<Receiver<Vec<u8>>>,
    stopped: bool,
}

impl Runner {
    pub fn new(host: &'static Host) -> Self {
        let ((sender, events), (pieces, host_input)) = (mpsc::channel(), mpsc::channel());
        let stops = sender.clone();
        thread::spawn(move || {
            for (label, bytes) in host.messages() {
                match label {
                    Label::Control(Control::Input) => pieces.send(bytes).ok(),
                    _ => stops.send(Event::Stop).ok(),
                };
            }
        });
        Self { host, sender, events, host_input: Some(host_input), stopped: false }
    }

    /// Whether the host has asked for the job to stop. Call it only between steps.
    pub fn was_stopped(&mut self) -> bool {
        self.stopped |= self.events.try_iter().any(|event| matches!(event, Event::Stop));
        self.stopped
    }

    /// Returns the program's status, and its output if that is to be kept.
    pub fn run(&mut self, step: Step) -> io::Result<(u8, Vec<u8>)> {
        let Step { mut command, input, keep_output } = step;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| {
            io::Error::other(format!("cannot start {}: {error}", command.get_program().display()))
        })?;
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("the program has no pipes"));
        };

        let (host, pid, sender) = (self.host, Pid::from_child(&child), self.sender.clone());
        // We never wait for this thread: the host may have no more input for a long time.
        match input {
            Input::Bytes(bytes) => thread::spawn(move || stdin.write_all(&bytes)),
            Input::Host => {
                let pieces = self.host_input.take().ok_or_else(crate::damaged)?;
                thread::spawn(move || feed(host, &pieces, stdin))
            }
        };
        let mut output = Vec::new();
        let status = thread::scope(|scope| {
            let keep = |piece: &[u8]| output.extend(piece.iter().filter(|_| keep_output));
            scope.spawn(|| host.pump(Kind::Stderr, stderr, |_| {}));
            scope.spawn(|| host.pump(Kind::Stdout, stdout, keep));
            scope.spawn(|| reap(pid, &sender));
            self.supervise(Watch::new(host))
        });
        Ok((status, output))
    }

    fn supervise(&mut self, mut watch: Watch) -> u8 {
        let mut status = u8::MAX;
        loop {
            match self.events.recv_timeout(watch.pause()) {
                Ok(Event::AllEnded) => return status,
                Ok(Event::Ended(its_status)) => {
                    let signal = its_status.terminating_signal();
                    let shells = its_status.exit_status().or(signal.map(|signal| 128 + signal));
                    status = shells.unwrap_or(255) as u8;
                    watch.ended(signal);
                }
                Ok(Event::Stop) => {
                    self.stopped = true;
                    watch.stop();
                }
                Err(_) => watch.tick(),
            }
        }
    }
}

/// Waits for every process, since orphans come to us too.
fn reap(program: Pid, events: &Sender<Event>) {
    while let Ok(Some((pid, status))) = wait(WaitOptions::empty()) {
        if pid == program {
            events.send(Event::Ended(status)).ok();
        }
    }
    events.send(Event::AllEnded).ok();
}

/// Asks for one piece at a time, so that a `Stop` never waits behind input that nobody reads.
fn feed(host: &Host, pieces: &Receiver<Vec<u8>>, mut stdin: ChildStdin) -> io::Result<()> {
    loop {
        host.send(Control::WantInput, b"");
        match pieces.recv() {
            Ok(piece) if !piece.is_empty() => stdin.write_all(&piece)?,
            _ => return Ok(()),
        }
    }
}
