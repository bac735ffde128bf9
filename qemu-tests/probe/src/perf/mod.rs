//! Opens events and reads their records.

mod attr;
pub mod pmu;
mod ring;
mod sampler;

pub use attr::{Attr, flag};
pub use sampler::{Sampler, Taken, Target};
