//! What an output reads.

use perf_regs_perf_data::Metadata;

use crate::locations::{Detail, Locations};
use crate::{Error, Summary, Trace};

/// A stream of traces.
pub trait Traces {
    /// The next one, or `None` after the last.
    fn next(&mut self) -> Result<Option<Trace<'_>>, Error>;

    fn source(&self) -> Source<'_>;

    /// Tells the user of a choice that was made for them.
    fn note(&mut self, note: String);
}

/// What is known of the recording that the traces came from.
pub struct Source<'a> {
    pub metadata: &'a Metadata,
    /// The names and the modules to which the traces refer.
    pub locations: &'a Locations,
    pub summary: &'a Summary,
    /// The name of the event whose samples are added up.
    pub event: &'a str,
    /// The name of the first program that any task started.
    pub first_program: Option<&'a str>,
}

/// What an output needs of its traces.
#[derive(Clone, Copy)]
pub struct Needs {
    /// They are added up, so they must be of one event.
    pub one_event: bool,
    /// A recording without callers is of no use.
    pub stacks: bool,
    pub detail: Detail,
}
