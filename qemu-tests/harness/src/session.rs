//! Follows one boot from its first line to its last, and says how it ended.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use perf_regs_init::{Decoder, Kind};
use perf_regs_kernel_build::files;

/// A kernel that has printed nothing by now never will.
const FIRST_LINE: Duration = Duration::from_secs(25);
/// A boot has stalled after a pause this long, or this long in all.
const BOOT_PAUSE: Duration = Duration::from_secs(60);
const BOOT: Duration = Duration::from_secs(600);
/// How long a panic gets to finish its report.
const LAST_WORDS: Duration = Duration::from_secs(3);
const CONSOLE_LINES: usize = 30;

/// Where a piece of output comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// A step's output.
    Stdout,
    /// A step's error output.
    Stderr,
}

/// A step that ran to its end.
#[derive(Clone, Debug, Default)]
pub struct Finished {
    /// Its exit status; 128 plus the number if a signal ended it.
    pub status: u8,
    /// Its output.
    pub stdout: Vec<u8>,
    /// Its error output.
    pub stderr: Vec<u8>,
    /// What the kernel logged meanwhile.
    pub log: Vec<String>,
}

/// A job that ran to its end.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// Its steps, in order.
    pub steps: Vec<Finished>,
    /// The kernel's log of the boot. It is empty only if the guest could not read it.
    pub log: Vec<String>,
    /// Each path that could not be fetched, with the reason.
    pub unfetched: Vec<String>,
}

/// A job that did not run to its end.
#[derive(Debug, thiserror::Error)]
#[error("{cause}\nThe console's last lines:\n{console}")]
pub struct GuestError {
    /// Whether the job ran out of time. Otherwise the machine or its kernel failed.
    pub timed_out: bool,
    /// What happened, in one line.
    pub cause: String,
    console: String,
}

type Sink<'a> = &'a mut dyn FnMut(Stream, &[u8]) -> io::Result<()>;

pub(crate) struct Session<'a> {
    fetches: &'a [PathBuf],
    sink: Option<Sink<'a>>,
    decoder: Decoder,
    console: VecDeque<String>,
    pub show_console: bool,
    booted: bool,
    panic: Option<String>,
    step: Finished,
    /// The file that is coming in, with its mode. It is written once it is whole.
    file: Option<(PathBuf, u32, Vec<u8>)>,
    outcome: Outcome,
}

impl<'a> Session<'a> {
    pub fn new(fetches: &'a [PathBuf], sink: Option<Sink<'a>>) -> Self {
        let (decoder, console, step, outcome) = Default::default();
        Self {
            fetches,
            sink,
            decoder,
            console,
            show_console: false,
            booted: false,
            panic: None,
            step,
            file: None,
            outcome,
        }
    }

    pub fn follow(mut self, lines: &Receiver<String>, timeout: Duration) -> Result<Outcome> {
        let start = Instant::now();
        let mut deadline = start + FIRST_LINE;
        loop {
            let left =
                deadline.checked_duration_since(Instant::now()).ok_or(RecvTimeoutError::Timeout);
            let line = match left.and_then(|left| lines.recv_timeout(left)) {
                Ok(line) => line,
                Err(silence) => return Err(self.stopped(silence, timeout)),
            };
            let (was_booted, had_panicked) = (self.booted, self.panic.is_some());
            if !Decoder::is_message(&line) {
                self.console_line(&line)?;
            } else if !had_panicked && self.message(&line)? == Kind::Done {
                return Ok(self.outcome);
            }
            if self.panic.is_some() && !had_panicked {
                deadline = Instant::now() + LAST_WORDS;
            } else if self.booted && !was_booted {
                deadline = Instant::now() + timeout;
            } else if !self.booted && !had_panicked {
                deadline = (Instant::now() + BOOT_PAUSE).min(start + BOOT);
            }
        }
    }

    fn stopped(&self, silence: RecvTimeoutError, timeout: Duration) -> anyhow::Error {
        let waited = silence == RecvTimeoutError::Timeout;
        let cause = match &self.panic {
            Some(panic) => format!("the guest crashed: {panic}"),
            None if self.booted && waited => {
                return self.error(true, format!("the guest timed out after {} s", timeout.as_secs_f64()));
            }
            None if self.booted => "the guest stopped before its job was done, so its output is cut off".to_owned(),
            None if waited => "the kernel did not boot: is it for this target, with a serial console and initramfs support?".to_owned(),
            None => "the kernel did not boot: QEMU ended first".to_owned(),
        };
        self.error(false, cause)
    }

    fn error(&self, timed_out: bool, cause: String) -> anyhow::Error {
        let lines: Vec<_> = self.console.iter().map(|line| format!("  {line}")).collect();
        let console = if lines.is_empty() { "  (none)".to_owned() } else { lines.join("\n") };
        GuestError { timed_out, cause, console }.into()
    }

    fn console_line(&mut self, line: &str) -> Result<()> {
        let line = line.trim_end();
        if self.show_console {
            writeln!(io::stderr(), "{line}")?;
        }
        if line.contains("Kernel panic - not syncing") {
            self.panic.get_or_insert_with(|| line.to_owned());
        }
        if self.console.len() == CONSOLE_LINES {
            self.console.pop_front();
        }
        self.console.push_back(line.chars().filter(|c| !c.is_control()).take(200).collect());
        Ok(())
    }

    fn message(&mut self, line: &str) -> Result<Kind> {
        let garbled = |this: &Self| this.error(false, "the guest's output is garbled".to_owned());
        let Ok((kind, bytes)) = self.decoder.message(line) else { return Err(garbled(self)) };
        if kind != Kind::Data {
            self.save_file()?;
        }
        let text = || String::from_utf8_lossy(&bytes).into_owned();
        match (kind, &bytes[..], &mut self.sink, &mut self.file) {
            (Kind::Ready, ..) => self.booted = true,
            (Kind::Stdout, _, Some(sink), _) => sink(Stream::Stdout, &bytes)?,
            (Kind::Stderr, _, Some(sink), _) => sink(Stream::Stderr, &bytes)?,
            (Kind::Stdout, ..) => self.step.stdout.extend(&bytes),
            (Kind::Stderr, ..) => self.step.stderr.extend(&bytes),
            (Kind::Exit, &[status], ..) => {
                self.outcome.steps.push(Finished { status, ..std::mem::take(&mut self.step) })
            }
            (Kind::File, &[a, b, c, d, ref path @ ..], ..) if is_asked_for(self.fetches, path) => {
                self.file = Some((
                    OsStr::from_bytes(path).into(),
                    u32::from_be_bytes([a, b, c, d]),
                    Vec::new(),
                ));
            }
            (Kind::Data, _, _, Some((_, _, content))) => content.extend(&bytes),
            (Kind::Unfetched, ..) => self.outcome.unfetched.push(text()),
            (Kind::Log, ..) => {
                let log = if self.booted { &mut self.step.log } else { &mut self.outcome.log };
                // A record of several lines has its newlines escaped.
                log.extend(text().split("\\x0a").map(str::to_owned));
            }
            (Kind::Failed, ..) => {
                return Err(self.error(false, format!("the guest gave up: {}", text())));
            }
            (Kind::Done, ..) => {}
            _ => return Err(garbled(self)),
        }
        Ok(kind)
    }

    fn save_file(&mut self) -> Result<()> {
        if let Some((path, mode, content)) = self.file.take() {
            files::replace(&path, &content).context("cannot save a fetched file")?;
            fs_err::set_permissions(path, std::fs::Permissions::from_mode(mode & 0o777))?;
        }
        Ok(())
    }
}

/// The guest runs other people's code, and may write only where the user asked.
fn is_asked_for(fetches: &[PathBuf], path: &[u8]) -> bool {
    let path = Path::new(OsStr::from_bytes(path));
    fetches.iter().any(|asked| path.starts_with(asked))
        && !path.components().any(|part| part == Component::ParentDir)
}

#[cfg(test)]
mod tests {
    use perf_regs_init::Encoder;

    use super::*;

    /// Plays `lines` as a whole boot, after which QEMU ends or, if `hangs`, goes silent.
    fn play(lines: &[String], fetches: &[PathBuf], hangs: bool) -> Result<Outcome, GuestError> {
        let (sender, receiver) = std::sync::mpsc::channel();
        lines.iter().for_each(|line| sender.send(line.clone()).unwrap());
        let _open = hangs.then_some(sender);
        let outcome = Session::new(fetches, None)
            .follow(&receiver, Duration::from_millis(if hangs { 50 } else { 60_000 }));
        outcome.map_err(|error| error.downcast().unwrap())
    }

    fn job(middle: &[(Kind, &[u8])]) -> Vec<String> {
        let mut encoder = Encoder::default();
        let messages =
            [&[(Kind::Ready, &b""[..])], middle, &[(Kind::Exit, &[3]), (Kind::Done, b"")]].concat();
        messages.into_iter().map(|(kind, bytes)| encoder.line(kind, bytes)).collect()
    }

    #[test]
    fn only_a_whole_job_is_an_outcome() {
        let lines = job(&[(Kind::Stdout, b"a"), (Kind::Stdout, b"b")]);
        let step = &play(&lines, &[], false).unwrap().steps[0];
        assert_eq!((step.status, &step.stdout[..]), (3, &b"ab"[..]));

        let cut = play(&lines[..3], &[], false).unwrap_err();
        assert!(!cut.timed_out && cut.cause.contains("cut off"), "{cut}");
        let lost = play(&[&lines[..1], &lines[2..]].concat(), &[], false).unwrap_err();
        assert!(lost.cause.contains("garbled"), "{lost}");
        assert!(play(&lines[..3], &[], true).unwrap_err().timed_out);
    }

    #[test]
    fn a_panic_is_not_a_timeout() {
        let lines = [job(&[]).remove(0), "Kernel panic - not syncing: test\r\n".to_owned()];
        let error = play(&lines, &[], false).unwrap_err();
        assert!(!error.timed_out && error.cause.ends_with("not syncing: test"), "{error}");
    }

    #[test]
    fn the_guest_writes_only_what_was_asked_for_and_only_whole() {
        let folder = tempfile::tempdir().unwrap();
        let asked = [folder.path().join("out")];
        let send = |name: &str| {
            let header =
                [&0o644u32.to_be_bytes(), folder.path().join(name).as_os_str().as_bytes()].concat();
            job(&[(Kind::File, &header), (Kind::Data, b"new")])
        };
        for name in ["other", "out/../other"] {
            assert!(play(&send(name), &asked, false).is_err(), "{name}");
        }
        assert!(play(&send("out")[..3], &asked, false).is_err());
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);

        play(&send("out"), &asked, false).unwrap();
        assert_eq!(std::fs::read(&asked[0]).unwrap(), b"new");
    }
}
