//! What a session waits for. Each source has a thread that sends it into one channel.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use perf_regs_init::PIECE;
use signal_hook::consts::SIGHUP;
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// No message of ours is this long, so a longer line may be cut anywhere.
const MAX_LINE: u64 = 1 << 20;
/// Signals this close together count as one: `timeout` sends its signal twice.
const SAME_SIGNAL: Duration = Duration::from_millis(500);

pub(crate) enum Event {
    /// A message from the guest, or a line of its console.
    Line(String),
    /// QEMU has ended.
    Closed,
    /// A piece of input. It is empty at the end.
    Input(io::Result<Vec<u8>>),
    Signal(i32),
}

pub(crate) fn forward_lines(
    messages: Option<impl Read + Send + 'static>,
    console: Option<impl Read + Send + 'static>,
    events: SyncSender<Event>,
) {
    thread::spawn(move || {
        thread::scope(|scope| {
            scope.spawn(|| messages.map(|pipe| send_lines(pipe, &events)));
            console.map(|pipe| send_lines(pipe, &events))
        });
        events.send(Event::Closed).ok();
    });
}

fn send_lines(pipe: impl Read, events: &SyncSender<Event>) {
    let (mut pipe, mut line) = (BufReader::new(pipe), Vec::new());
    while pipe.by_ref().take(MAX_LINE).read_until(b'\n', &mut line).is_ok_and(|count| count > 0)
        && events.send(Event::Line(String::from_utf8_lossy(&line).into_owned())).is_ok()
    {
        line.clear();
    }
}

/// Where a step's input comes from.
pub(crate) struct Input(Arc<Mutex<dyn Read + Send>>);

impl Input {
    pub fn new(source: impl Read + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(source)))
    }

    /// Reads one piece, however long that takes.
    pub(super) fn forward_piece(&self, events: SyncSender<Event>) {
        let source = self.0.clone();
        thread::spawn(move || {
            let mut piece = vec![0; PIECE];
            let count = source.lock().ok()?.read(&mut piece);
            events.send(Event::Input(count.map(|count| piece[..count].to_vec()))).ok()
        });
    }
}

/// Passes on the first of `signals`. A later one has its usual effect, unless it only says that the
/// terminal is gone.
pub(crate) fn forward_signals(signals: &[i32], events: SyncSender<Event>) -> io::Result<()> {
    let mut signals = Signals::new(signals)?;
    thread::spawn(move || {
        let mut signals = signals.forever();
        let Some(first) = signals.next() else { return };
        let start = Instant::now();
        // The session may be stuck writing its output, and the second signal must work even then.
        thread::spawn(move || events.send(Event::Signal(first)).ok());
        if let Some(second) = signals.find(|&it| it != SIGHUP && start.elapsed() > SAME_SIGNAL) {
            emulate_default_handler(second).ok();
        }
    });
    Ok(())
}
