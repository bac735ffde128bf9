//! What comes of a boot.

use std::{fmt, io};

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

/// Why a job was stopped early. Its files are fetched all the same.
#[derive(Debug)]
#[non_exhaustive]
pub enum Stop {
    /// The job ran out of time.
    Timeout(GuestError),
    /// We got this signal.
    Signal(i32),
    /// Its input could not be read, or its output could not be written.
    Stream(io::Error),
}

/// A job that a user has watched.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// Its results.
    pub outcome: Outcome,
    /// Why it was stopped, if it was.
    pub stop: Option<Stop>,
    /// What else the user should know, a sentence each.
    pub notes: Vec<String>,
}

impl Report {
    /// The outcome, unless the job was cut short against its caller's will.
    pub(crate) fn into_outcome(self) -> anyhow::Result<Outcome> {
        match self.stop {
            Some(Stop::Timeout(error)) => Err(error.into()),
            Some(Stop::Stream(error)) => Err(error.into()),
            _ => Ok(self.outcome),
        }
    }
}

/// A job that did not run to its end.
#[derive(Debug, thiserror::Error)]
pub struct GuestError {
    /// Whether the job ran out of time. Otherwise the machine or its kernel failed.
    pub timed_out: bool,
    /// What happened, in one line.
    pub cause: String,
    pub(crate) console: Vec<String>,
}

impl GuestError {
    pub(crate) fn new(cause: String) -> Self {
        Self { timed_out: false, cause, console: Vec::new() }
    }
}

impl fmt::Display for GuestError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.cause)?;
        if !self.console.is_empty() {
            write!(out, "\nThe console's last lines:\n  {}", self.console.join("\n  "))?;
        }
        Ok(())
    }
}
