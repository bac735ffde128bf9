//! Applies rules to one sample's registers and stack. It does no I/O: what it needs to know of the
//! code at an address, it asks a [`Locator`].

mod cursor;
mod dump;
mod locator;
mod method;
mod sample;
mod shortcut;
mod stale_link;

pub use self::cursor::{Cursor, LARGEST_DUMP};
pub use self::dump::DumpWalk;
pub use self::locator::{Arrival, Link, LocationId, Locator};
pub use self::method::Method;
pub use self::sample::{Chain, Recorded, Walk};
pub use self::shortcut::Shortcuts;
