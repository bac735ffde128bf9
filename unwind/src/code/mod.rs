//! From an address in a binary to the rule for its frame: by a table, or by reading the code.
//!
//! All of it knows an architecture only as a [`UserAbi`], which a module of `abi` fills in.

mod go;
pub mod reader;
mod spot;
mod user_abi;

pub use self::spot::Spot;
pub use self::user_abi::{SignalFrame, UserAbi};
