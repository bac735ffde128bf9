//! Reads the input on a thread of its own. Copying a recording out of the page cache takes about
//! half as long as unwinding it.

use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, Sender};
use std::{panic, thread};

use crate::buffer::{HEADROOM, empty_chunk};

/// How many chunks may be read before the first of them is wanted.
const DEPTH: usize = 6;

/// A chunk, and how many bytes were read into it after its [`HEADROOM`].
type Filled = (Box<[u8]>, usize);

/// The thread ends with the input, or with its first read after this is dropped.
pub struct ReadAhead {
    thread: Option<thread::JoinHandle<()>>,
    empty: Sender<Box<[u8]>>,
    filled: Receiver<io::Result<Filled>>,
}

impl ReadAhead {
    pub fn new(mut input: impl Read + Send + 'static) -> io::Result<Self> {
        let ((empty, to_fill), (results, filled)) = (mpsc::channel(), mpsc::channel());
        let thread = thread::Builder::new().name("read-ahead".into()).spawn(move || {
            for mut chunk in (0..DEPTH).map(|_| empty_chunk()).chain(to_fill) {
                let (count, error) = fill(&mut input, &mut chunk[HEADROOM..]);
                let is_full = HEADROOM + count == chunk.len();
                let bytes = (count > 0).then_some(Ok((chunk, count)));
                let sent =
                    bytes.into_iter().chain(error.map(Err)).try_for_each(|it| results.send(it));
                if !is_full || sent.is_err() {
                    break;
                }
            }
        })?;
        Ok(Self { thread: Some(thread), empty, filled })
    }

    /// The next bytes, or `None` after the last.
    pub fn next(&mut self) -> io::Result<Option<Filled>> {
        let next = self.filled.recv().ok();
        // A panic in the caller's reader must not pass for the end of the input.
        if let Some(thread) = self.thread.take_if(|_| next.is_none()) {
            thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        }
        next.transpose()
    }

    /// Gives the thread a chunk in the place of one that [`Self::next`] took.
    pub fn give(&self, chunk: Box<[u8]>) {
        // It needs none once the input has ended.
        _ = self.empty.send(chunk);
    }
}

/// Reads until `room` is full, the input ends or it fails. Returns how many bytes came.
fn fill(input: &mut impl Read, room: &mut [u8]) -> (usize, Option<io::Error>) {
    let mut count = 0;
    while count < room.len() {
        match input.read(&mut room[count..]) {
            Ok(0) => break,
            Ok(more) => count += more,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return (count, Some(error)),
        }
    }
    (count, None)
}
