//! Opens events and reads their records.

pub mod pmu;
mod sampler;

pub use perf_regs_events::{Attr, flag};
pub use sampler::{Sampler, Taken, Target};
