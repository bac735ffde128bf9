//! What a recording lacks.

/// What was lost while recording or since, as far as the records have been read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Losses {
    /// The file lacks its closing sections, or they are damaged.
    pub is_unfinished: bool,
    /// Why the records end early, if they do.
    pub damage: Option<Damage>,
    /// How many records could not be decoded.
    pub skipped: u64,
    /// How often the kernel paused an event that took samples too fast. What it missed is not
    /// known.
    pub throttles: u64,
    pub(crate) records: u64,
    pub(crate) samples: u64,
}

impl Losses {
    /// The records for which the kernel had no room, of all events.
    pub fn lost(&self) -> u64 {
        // The kernel reports a loss as soon as it has room again, and perf 6.1 once more at the
        // end.
        self.records.max(self.samples)
    }
}

/// Why the records end early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    /// The input ends before the last record does.
    CutShort,
    /// A record claims to be shorter than its header, so the next one cannot be found.
    BadSize,
    /// A compressed record cannot be unpacked.
    BadCompression,
}
