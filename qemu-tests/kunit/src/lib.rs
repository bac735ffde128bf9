// SPDX-License-Identifier: GPL-2.0-only

//! Rust cases for the kernel's own KUnit.
//!
//! They call the exported C symbols on crafted frames, for what user space cannot reach. They run
//! at boot in the test kernel; outside a kernel build this crate is empty.

#![no_std]

#[cfg(kernel)]
#[macro_use]
#[expect(unsafe_code, reason = "this is the kernel boundary")]
mod kunit;
#[cfg(kernel)]
#[expect(unsafe_code, reason = "this is the kernel boundary")]
mod kernel;

#[cfg(kernel)]
mod cases;
