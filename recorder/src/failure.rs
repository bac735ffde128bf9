//! Why the recorder gives up.

use alloc::string::String;

/// A cause and its cure, in a sentence.
#[derive(Debug)]
pub struct Failure {
    /// The sentence.
    pub text: String,
    /// The exit status.
    pub status: u8,
}

pub type Result<T = ()> = core::result::Result<T, Failure>;

/// A [`Failure`] with the status of bad input.
macro_rules! failure {
    ($($text:tt)+) => {
        $crate::failure::Failure { text: alloc::format!($($text)+), status: 2 }
    };
}

macro_rules! fail {
    ($($text:tt)+) => {
        return Err(failure!($($text)+))
    };
}
