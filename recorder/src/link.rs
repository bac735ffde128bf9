//! The way to the host, or to a file. What waits to be sent is bounded, however slow that way is.

use alloc::format;
use alloc::vec::Vec;

use linux_raw_sys::errno;
use perf_regs_stream::{ANY_VERSION, MAGIC, Message, frame};

use crate::failure::{Failure, Result};
use crate::sys::{self, Errno, Fd, File, Poll};

/// With this much waiting, samples and the program's output must wait too.
const FULL: usize = 32 << 10;
/// With this much, so must the records without which later samples would mean nothing.
const OVERFULL: usize = 256 << 10;

#[derive(Default)]
pub struct Link {
    to: Option<Fd>,
    from: Option<Fd>,
    /// Set if there is no host. The user then reads our error output.
    file: Option<File>,
    waiting: Vec<u8>,
    /// Where the last frame starts, if more samples can be added to it.
    samples: Option<usize>,
    requests: Vec<u8>,
    /// Why nothing more can be sent.
    pub error: Option<Errno>,
}

impl Link {
    pub fn connect(&mut self, to: Fd, from: Option<Fd>) {
        (self.to, self.from) = (Some(to), from);
        // The program must not hold the link open.
        for fd in from.into_iter().chain([to]).filter(|fd| fd.0 > sys::STDERR.0) {
            fd.close_on_exec().ok();
        }
        self.error = to.set_blocking(false).err();
        self.waiting.extend_from_slice(MAGIC);
    }

    /// Writes to `path`. An older recording there becomes `PATH.old`, and any other file is left
    /// alone.
    pub fn create(&mut self, path: &[u8]) -> Result {
        let name = str::from_utf8(path).unwrap_or("the file of -o");
        let old = [path, b".old"].concat();
        if is_recording(path, name)? {
            is_recording(&old, &format!("{name}.old"))?;
            sys::rename(path, &old)
                .map_err(|error| failure!("cannot keep {name} as {name}.old: {error}"))?;
        }
        let file = File::create(path).map_err(|error| failure!("cannot write {name}: {error}"))?;
        (self.to, self.file) = (Some(*file), Some(file));
        self.waiting.extend_from_slice(MAGIC);
        Ok(())
    }

    fn has_host(&self) -> bool {
        self.to.is_some() && self.file.is_none()
    }

    /// Adds a message, whatever waits already.
    pub fn send(&mut self, message: &Message) {
        self.close_samples();
        message.write_to(&mut self.waiting);
    }

    /// Adds a message, and waits for the link if much is waiting.
    pub fn send_and_wait(&mut self, message: &Message) {
        self.send(message);
        self.wait_for_room();
    }

    /// Where to add a sample.
    #[inline]
    pub fn samples(&mut self) -> &mut Vec<u8> {
        if self.samples.is_none() {
            self.samples = Some(Message::Samples.write_to(&mut self.waiting));
        }
        &mut self.waiting
    }

    fn close_samples(&mut self) {
        if let Some(start) = self.samples.take() {
            frame::close(&mut self.waiting, start);
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.waiting.len() >= FULL
    }

    pub fn is_overfull(&self) -> bool {
        self.waiting.len() >= OVERFULL
    }

    /// Writes as much as the link takes at once.
    pub fn push(&mut self) {
        self.close_samples();
        if let Some(to) = self.to.filter(|_| self.error.is_none() && !self.waiting.is_empty()) {
            match to.write(&self.waiting) {
                Ok(count) => drop(self.waiting.drain(..count)),
                Err(Errno(errno::EAGAIN)) => {}
                Err(error) => self.error = Some(error),
            }
        }
        if self.error.is_some() || self.to.is_none() {
            self.waiting.clear();
        }
    }

    pub fn wait_for_room(&mut self) {
        self.wait_until_under(FULL);
    }

    pub fn flush(&mut self) {
        self.wait_until_under(1);
    }

    fn wait_until_under(&mut self, bytes: usize) {
        while self.waiting.len() >= bytes {
            self.push();
            if self.waiting.len() >= bytes {
                sys::poll(&mut [self.writable()], 60_000);
            }
        }
    }

    /// It is ready when the link can take what waits.
    pub fn writable(&self) -> Poll {
        Poll::writable(self.to.filter(|_| !self.waiting.is_empty()))
    }

    /// It is ready when [`Self::receive`] would not wait.
    pub fn readable(&self) -> Poll {
        Poll::readable(self.from)
    }

    /// Whether more requests may come.
    pub fn is_listening(&self) -> bool {
        self.from.is_some() && self.error.is_none()
    }

    /// Reads from the host. If that has gone, so has the link.
    pub fn receive(&mut self) {
        let mut piece = [0; 4096];
        match self.from.map(|from| from.read(&mut piece)) {
            Some(Ok(count @ 1..)) => self.requests.extend_from_slice(&piece[..count]),
            Some(Err(Errno(errno::EAGAIN))) | None => {}
            Some(_) => (self.from, self.error) = (None, Some(Errno(errno::EPIPE))),
        }
    }

    /// The contents of the next frame, if all of it has been received.
    pub fn next_request(&mut self) -> Option<Vec<u8>> {
        let Ok(size) = frame::size(*self.requests.first_chunk()?) else {
            (self.from, self.error) = (None, Some(Errno(errno::EINVAL)));
            return None;
        };
        let contents = self.requests.get(frame::HEADER..frame::HEADER + size)?.to_vec();
        self.requests.drain(..frame::HEADER + size);
        Some(contents)
    }

    /// Tells the user.
    pub fn note(&mut self, text: &str) {
        if self.has_host() {
            self.send(&Message::Note { text: text.as_bytes() });
        } else {
            sys::STDERR.write_all(format!("perf-regs-recorder: {text}\n").as_bytes()).ok();
        }
    }

    /// Tells the user, and gives the exit status.
    pub fn fail(&mut self, Failure { text, status }: &Failure) -> u8 {
        if self.has_host() {
            self.send(&Message::Failed { status: *status, text: text.as_bytes() });
        } else {
            self.note(text);
        }
        self.flush();
        *status
    }
}

impl Drop for Link {
    /// Another process may share the descriptor.
    fn drop(&mut self) {
        self.to.map(|to| to.set_blocking(true));
    }
}

/// Whether a recording is at `path`. It fails if another file with contents is there.
fn is_recording(path: &[u8], name: &str) -> Result<bool> {
    let file = match File::open(path) {
        Err(Errno(errno::ENOENT)) => return Ok(false),
        file => file.map_err(|error| failure!("cannot read {name}: {error}"))?,
    };
    if file.status().is_none_or(|status| status.size == 0) {
        return Ok(false);
    }
    let mut start = [0; ANY_VERSION.len()];
    file.read(&mut start).ok();
    if ![ANY_VERSION, b"PERFILE2", b"2ELIFREP"].iter().any(|magic| start.starts_with(magic)) {
        fail!("{name} is not a recording, so it is not replaced: move it, or change -o");
    }
    Ok(true)
}
