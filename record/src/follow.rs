//! Attends a recording until its end.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use perf_regs_stream::Request;

use crate::link::{Event, Link};
use crate::receiver::{Cue, Receiver};

/// A recorder says something every few seconds, so after this long the link has dropped.
const SILENCE: Duration = Duration::from_secs(60);

/// Why we ended a recording.
#[derive(Debug)]
pub enum Stop {
    /// We got this signal.
    Signal(i32),
    /// Its timeout was over.
    Timeout,
    /// The program's output could not be written.
    Output(io::Error),
    /// The recording could not be written.
    Disk(io::Error),
}

/// How a recording went.
#[derive(Debug)]
pub struct Followed {
    /// Why we ended it, if we did.
    pub stop: Option<Stop>,
    /// The program's exit status, or why the recorder was not heard to its end.
    pub status: Result<u8>,
}

/// Feeds `receiver`, passes the program's output on as ours, and stops the recorder at a signal or
/// after `timeout`. A second signal gives up waiting for it.
pub fn follow(mut link: Link, receiver: &mut Receiver, timeout: Option<Duration>) -> Followed {
    let mut follower =
        Follower { link: &mut link, timeout, deadline: None, has_started: false, stop: None };
    let status = follower.until_done(receiver);
    let stop = follower.stop;
    if !(status.is_err() && matches!(stop, Some(Stop::Signal(_)))) {
        link.hang_up();
    }
    Followed { stop, status }
}

struct Follower<'a> {
    link: &'a mut Link,
    timeout: Option<Duration>,
    deadline: Option<Instant>,
    has_started: bool,
    stop: Option<Stop>,
}

impl Follower<'_> {
    fn until_done(&mut self, receiver: &mut Receiver) -> Result<u8> {
        loop {
            if self.deadline.take_if(|deadline| *deadline <= Instant::now()).is_some() {
                self.stop(Stop::Timeout);
            }
            // A guest takes its time to boot, and a debugger may hold one that has no timeout.
            let silence = if self.has_started && self.timeout != Some(Duration::MAX) {
                SILENCE
            } else {
                Duration::MAX
            };
            let left =
                self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            match self.link.next(left.unwrap_or(silence).min(silence)) {
                Some(Event::Bytes(bytes)) => {
                    if let Some(status) = receiver.feed(&bytes, &mut |cue| self.act(cue))? {
                        return Ok(status);
                    }
                }
                Some(Event::Input(bytes)) => self.ask(Request::Input { bytes: &bytes }),
                Some(Event::Signal(signal)) => {
                    let gives_up = !self.has_started || matches!(self.stop, Some(Stop::Signal(_)));
                    self.stop = Some(Stop::Signal(signal));
                    if gives_up {
                        return Err(anyhow!("interrupted"));
                    }
                    writeln!(
                        io::stderr(),
                        "perf-regs: stopping; Ctrl-C again keeps only what has arrived"
                    )
                    .ok();
                    self.ask(Request::Stop);
                }
                Some(Event::Closed) => return Err(anyhow!("the link to the recorder has dropped")),
                None if left.is_some_and(|left| left <= silence) => {}
                None => {
                    return Err(anyhow!(
                        "the recorder has been silent for {} s",
                        SILENCE.as_secs()
                    ));
                }
            }
        }
    }

    fn act(&mut self, cue: Cue) {
        match cue {
            Cue::Started => {
                self.has_started = true;
                self.deadline =
                    self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
            }
            Cue::Output { is_error, bytes } => {
                let written = match is_error {
                    true => io::stderr().write_all(bytes),
                    false => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
                };
                written.unwrap_or_else(|error| self.stop(Stop::Output(error)));
            }
            Cue::WantInput => self.link.ask_for_input(),
            Cue::Stopping => self.deadline = None,
            Cue::CannotWrite(error) => self.stop(Stop::Disk(error)),
            Cue::Ask(request) => self.ask(request),
        }
    }

    fn stop(&mut self, reason: Stop) {
        if self.stop.is_none() {
            (self.stop, self.deadline) = (Some(reason), None);
            self.ask(Request::Stop);
        }
    }

    fn ask(&self, request: Request) {
        let mut frame = Vec::new();
        request.write_to(&mut frame);
        self.link.send(frame);
    }
}
