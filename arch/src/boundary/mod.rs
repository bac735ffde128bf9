// SPDX-License-Identifier: GPL-2.0-only

//! Safe wrappers around the kernel's pointers and the helpers in C. They know an architecture only
//! as a [`Port`].

#[macro_use]
mod macros;

pub mod port;
pub mod ring;
pub mod sample;
pub mod skid;
#[cfg(kernel_vectors)]
pub mod vectors;

pub use port::Port;
