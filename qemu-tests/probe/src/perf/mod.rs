//! Opens events and reads their records.

pub mod pmu;
mod sampler;

pub use perf_regs_events::{Attr, flag};
pub use sampler::{Sampler, Taken, Target};

/// The longest record, and the longest stack dump that an event may ask for.
pub const LONGEST: usize = 65528;
/// The bytes of a record's header.
pub const HEADER: usize = 8;
