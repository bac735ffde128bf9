//! The conformance suite and the benchmark, with the test kernels and the probe that they run.
//!
//! This is the inside of the `perf-regs` command, not a stable interface.

#![forbid(unsafe_code)]

pub mod bench;
mod lab;
pub mod suite;
mod test_kernel;

pub use lab::Lab;
pub use test_kernel::Extras;
