//! The two things that a recording consists of: a `perf.data` file, and its [`KernelFolder`].
//!
//! A [`Reader`] gives the file's records in time order, in bounded memory:
//!
//! ```
//! use perf_regs_perf_data::{Reader, Record};
//!
//! let mut reader = Reader::new(std::fs::File::open("../unwind/tests/fixtures/mips-o32.data")?)?;
//! let mut addresses = Vec::new();
//! while reader.advance()? {
//!     if let Record::Sample { sample, .. } = reader.current() {
//!         addresses.extend(sample.ip);
//!     }
//! }
//! assert!(!addresses.is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The `linux-perf-data` crate reads the format too, but its sample reader drops the ABI word and
//! misnumbers MIPS's `$28` to `$31`, and it copies every record. Here a stack dump stays where
//! `read` put it.

#![forbid(unsafe_code)]

mod buffer;
mod bytes;
mod deferred;
mod description;
mod destination;
mod error;
mod event;
pub mod event_name;
mod group;
mod hashes;
mod header;
mod kernel_folder;
mod listed;
mod losses;
mod metadata;
mod order;
mod read_ahead;
mod reader;
mod record;
mod simpleperf;
mod spill;
mod stream;
mod writer;

pub use bytes::Bytes;
pub use description::{Description, NewEvent};
pub use destination::{Destination, Refusal, Staged};
pub use error::Error;
pub use event::{Event, Events};
pub use group::Share;
pub use hashes::{FileHash, FileHashes};
pub use header::is_finished;
pub use kernel_folder::{KernelFolder, data_file};
pub use listed::ListedSymbols;
pub use losses::{Damage, Losses};
pub use metadata::{Clock, KERNEL, KernelModule, Metadata};
pub use reader::{Reader, Recording};
pub use record::{Change, Inode, Mmap, Record, Switch, Task};
pub use writer::Writer;
