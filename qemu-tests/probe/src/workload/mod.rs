//! Tasks whose registers the probe knows.
//!
//! The probe gives a workload rows of register values, then has it run some rounds at a time. Each
//! round loads the next row, so a stale register shows. Between two batches the task is quiet, so
//! no check depends on timing.

mod expect;
mod protocol;
mod rows;
mod task;

pub use expect::Expect;
pub use protocol::{COUNT_INSTRUCTIONS, Command, Hello, ROW_BYTES, ROWS, Reply, Stack, action};
pub use rows::{Plant, Rows};
pub use task::{Task, Workload};
