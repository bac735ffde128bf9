//! The recorded tasks, and the code that each has mapped.

mod modules;
mod space;
mod tasks;

pub use self::modules::{Backing, ModuleId, Modules};
pub use self::space::{Mapping, Space};
pub use self::tasks::{Tasks, Thread};
