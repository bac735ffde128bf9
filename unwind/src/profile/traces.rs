//! What an output reads.

use perf_regs_perf_data::Metadata;

use crate::locations::{Detail, Locations};
use crate::schedule::Span;
use crate::{Error, Operand, Summary, Trace, Weight};

/// A stream of traces.
pub trait Traces {
    /// The next one, or `None` after the last. `waited` hears of each wait that ends before it.
    fn next(&mut self, waited: &mut dyn FnMut(&Span)) -> Result<Option<Trace<'_>>, Error>;

    fn source(&self) -> Source<'_>;

    /// Says how the traces were weighed, with a note if that was chosen for the user.
    fn weighed(&mut self, weight: Weight, note: Option<String>);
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
#[derive(Clone)]
pub struct Needs {
    /// They are added up, so they must be of one event.
    pub one_event: bool,
    /// A recording without callers is of no use.
    pub stacks: bool,
    /// Unless it has user registers.
    pub registers: bool,
    pub detail: Detail,
    /// It reads a frame's name only after the last trace, and joins names that are alike.
    pub names_at_end: bool,
    /// What their `value` is to be.
    pub operand: Option<Operand>,
    /// The function whose callers are asked for.
    pub function: Option<String>,
}

impl Needs {
    /// Those of a caller that takes the traces themselves.
    pub const TRACES: Self = Self {
        one_event: false,
        stacks: true,
        registers: true,
        detail: Detail::NONE,
        names_at_end: false,
        operand: None,
        function: None,
    };
}
