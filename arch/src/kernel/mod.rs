// SPDX-License-Identifier: GPL-2.0-only

//! The symbols that C calls, for this kernel's architecture.

mod checks;
mod exports;
#[cfg(kernel_vectors)]
mod vectors;

use perf_regs_core::Backend;

pub use crate::bindings::generated as c;
pub use crate::boundary::{Port, skid};
pub use crate::native::kernel::Native;

/// This kernel's `struct pt_regs`.
pub type Frame = <Native as Backend>::Frame;
