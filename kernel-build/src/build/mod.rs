//! From a source tree to an image or a `perf`: a patched copy, a config, and the kernel's `make`.

pub mod config;
mod debian_config;
pub(crate) mod kernel;
mod make;
pub(crate) mod obstacles;
pub(crate) mod perf;
mod source_copy;
pub mod tools;
