//! From traces to answers: which samples count and for how much, the report, and each output
//! format.
//!
//! An output is a function of [`Traces`]. It says beforehand what it [`Needs`] of them.

mod collect;
mod comparison;
mod events;
mod filter;
mod output;
mod report;
mod stacks;
mod traces;

pub use self::events::Selection;
pub use self::filter::{Filter, Numbers, Rejected, Times};
pub use self::output::{Format, Style, draw_difference};
pub use self::report::{By, Difference, Query, Report};
pub use self::traces::{Needs, Source, Traces};
