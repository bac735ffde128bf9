//! The way to a recorder and back. Threads do the waiting, so that a signal is always heard.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Context, Result};
use rustix::io::{FdFlags, fcntl_setfd};
use signal_hook::consts::SIGXFSZ;
use signal_hook::iterator::Signals;

use crate::settings::Settings;

const PIECE: usize = 64 << 10;
/// How many pieces the recorder may be ahead of us.
const BACKLOG: usize = 64;
/// Signals this close together count as one: `timeout` sends its signal twice.
const SAME_SIGNAL: Duration = Duration::from_millis(500);
/// How long a command gets to exit, once its input has ended.
const FAREWELL: Duration = Duration::from_secs(12);

pub(crate) enum Event {
    Bytes(Vec<u8>),
    Closed,
    Signal(i32),
    /// A piece of our own input. It is empty at the end.
    Input(Vec<u8>),
}

/// We got this signal before the recording had begun.
#[derive(Debug)]
pub struct Interrupted(pub i32);

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("interrupted before the recording began")
    }
}

impl std::error::Error for Interrupted {}

/// A recorder's output and its input.
pub struct Link {
    events: Receiver<Event>,
    sender: SyncSender<Event>,
    to: Option<Sender<Vec<u8>>>,
    /// What has been read too far.
    pub(crate) unread: Vec<u8>,
    pub(crate) child: Option<Child>,
    is_closed: bool,
}

impl Link {
    /// From now on, the `signals` stop the recording and do not end this process.
    pub fn new(
        mut from: impl Read + Send + 'static,
        mut to: impl Write + Send + 'static,
        signals: &[i32],
    ) -> Result<Self> {
        let (sender, events) = mpsc::sync_channel(BACKLOG);
        // With a handler, a write past `ulimit -f` fails as on a full disk.
        let (mut signals, heard) = (Signals::new([signals, &[SIGXFSZ]].concat())?, sender.clone());
        thread::spawn(move || {
            let mut last: Option<Instant> = None;
            for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
                if last.replace(Instant::now()).is_none_or(|last| last.elapsed() > SAME_SIGNAL) {
                    heard.send(Event::Signal(signal)).ok();
                }
            }
        });
        let read = sender.clone();
        thread::spawn(move || {
            let mut piece = vec![0; PIECE];
            while let Ok(count @ 1..) = from.read(&mut piece) {
                read.send(Event::Bytes(piece[..count].to_vec()))?;
            }
            read.send(Event::Closed)
        });
        let (requests, waiting) = mpsc::channel::<Vec<u8>>();
        thread::spawn(move || waiting.iter().try_for_each(|bytes| to.write_all(&bytes)));
        Ok(Self {
            events,
            sender,
            to: Some(requests),
            unread: Vec::new(),
            child: None,
            is_closed: false,
        })
    }

    /// Starts `recorder` on this machine. Its program gets our own input and output.
    pub fn to_host(mut recorder: Command, settings: &Settings, signals: &[i32]) -> Result<Self> {
        let ((from, its_output), (its_input, to)) = (io::pipe()?, io::pipe()?);
        fcntl_setfd(&its_output, FdFlags::empty())?;
        fcntl_setfd(&its_input, FdFlags::empty())?;
        recorder.args(settings.arguments(its_output.as_raw_fd(), Some(its_input.as_raw_fd())));
        let mut link = Self::new(from, to, signals)?;
        link.child = Some(recorder.spawn().context("cannot start the recorder")?);
        Ok(link)
    }

    pub(crate) fn send(&self, bytes: Vec<u8>) {
        // It fails only if the other end has gone, which is an event of its own.
        self.to.iter().for_each(|to| _ = to.send(bytes.clone()));
    }

    /// The next event, unless `patience` runs out first.
    pub(crate) fn next(&mut self, patience: Duration) -> Option<Event> {
        if !self.unread.is_empty() {
            return Some(Event::Bytes(std::mem::take(&mut self.unread)));
        }
        let event = self.events.recv_timeout(patience).ok();
        self.is_closed |= matches!(event, Some(Event::Closed));
        event
    }

    /// Reads one piece of our own input, however long that takes.
    pub(crate) fn ask_for_input(&self) {
        let sender = self.sender.clone();
        thread::spawn(move || {
            let mut piece = vec![0; PIECE / 4];
            let count = io::stdin().read(&mut piece).unwrap_or(0);
            sender.send(Event::Input(piece[..count].to_vec()))
        });
    }

    /// Ends the recorder's input, at which it stops its program and exits, and waits for that.
    pub(crate) fn hang_up(&mut self) {
        self.to = None;
        let deadline = Instant::now() + FAREWELL;
        while !self.is_closed
            && let Some(left) = deadline.checked_duration_since(Instant::now())
            && !matches!(self.next(left), Some(Event::Signal(_)))
        {}
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.child.as_mut().map(|child| child.kill().and_then(|()| child.wait()));
    }
}
