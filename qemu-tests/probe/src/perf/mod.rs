//! Opens events and reads their records.

pub mod pmu;
mod ring;
mod sampler;

pub use crate::attr::{Attr, flag};
pub use sampler::{Sampler, Taken, Target};
