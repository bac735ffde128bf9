// SPDX-License-Identifier: GPL-2.0-only

//! What the x86 backends read of the running kernel, and the symbols that only x86's drivers call.

#[cfg(kernel_lbr)]
mod lbr;
mod pebs;
mod port;
#[cfg(kernel_vectors)]
mod vectors;

pub use port::Native;
#[cfg(kernel_vectors)]
pub use vectors::NativeUnit;
