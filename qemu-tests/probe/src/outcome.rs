//! How a check ends early.

use std::fmt::{self, Display};
use std::io;
use std::time::Duration;

/// How long to wait for anything. It is generous, since only a broken kernel uses it up.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub type Result<T = ()> = std::result::Result<T, Stop>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The check cannot run here, for this reason.
    Skip(String),
    /// The kernel did something wrong. `observed` says what in a few words that are the same on
    /// every run, and `detail` has the values.
    Fail { observed: String, detail: String },
}

impl Stop {
    pub fn skip(reason: impl Display) -> Self {
        Self::Skip(reason.to_string())
    }

    pub fn fail(observed: impl Display, detail: impl Display) -> Self {
        Self::Fail { observed: observed.to_string(), detail: detail.to_string() }
    }

    /// Gives a failure a more exact summary.
    pub fn observing(self, observed: &str) -> Self {
        match self {
            Self::Fail { detail, .. } => Self::fail(observed, detail),
            skip => skip,
        }
    }
}

impl Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Skip(text) | Self::Fail { detail: text, .. }) = self;
        f.write_str(text)
    }
}

impl std::error::Error for Stop {}

/// Fails with a summary and a formatted detail, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $observed:expr, $($detail:tt)+) => {
        if !$condition {
            return Err($crate::outcome::Stop::fail($observed, format_args!($($detail)+)));
        }
    };
}
pub(crate) use ensure;

/// `EINVAL` and the like, whose numbers differ between architectures.
pub fn errno_name(error: &io::Error) -> String {
    match error.raw_os_error() {
        Some(libc::EINVAL) => "EINVAL".into(),
        Some(libc::EOPNOTSUPP) => "EOPNOTSUPP".into(),
        Some(libc::E2BIG) => "E2BIG".into(),
        _ => error.kind().to_string(),
    }
}

pub trait Attempt<T> {
    /// Makes a refusal for want of permission a skip, and any other error a failure.
    fn attempt(self, what: impl Display) -> Result<T>;
}

impl<T> Attempt<T> for io::Result<T> {
    fn attempt(self, what: impl Display) -> Result<T> {
        self.map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => Stop::skip(format_args!(
                "no permission to {what}: run as root, or lower kernel.perf_event_paranoid"
            )),
            _ => Stop::fail(errno_name(&error), format_args!("cannot {what}: {error}")),
        })
    }
}
