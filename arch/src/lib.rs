// SPDX-License-Identifier: GPL-2.0-only

//! The register backends, and the C symbols through which the kernel calls them.
//!
//! Each folder beside `src` is one architecture, under the kernel's name for it. Its `backend.rs`
//! is safe code over bindgen's view of `struct pt_regs`, and builds on every host. The rest exists
//! only inside a kernel build, and is the only place with `unsafe`. Each layer uses only those
//! above it:
//!
//! | Module | Job |
//! |---|---|
//! | `bindings` | What bindgen and the kernel's compiler make of the kernel's headers |
//! | `boundary` | Turns C's pointers into references, for any architecture that implements `Port` |
//! | `NAME::kernel` | One architecture's `Port` |
//! | `kernel` | The exported symbols, for this kernel's architecture |

#![no_std]
#![deny(unsafe_code)]

#[macro_use]
mod frame;

#[cfg(kernel)]
mod bindings;
#[cfg(kernel)]
#[macro_use]
#[expect(unsafe_code, reason = "this is the kernel boundary")]
mod boundary;

// `build.rs` declares every architecture's module. Kbuild declares the kernel's own, also as
// `native`.
include!(concat!(env!("OUT_DIR"), "/architectures_generated.rs"));

#[cfg(kernel)]
#[expect(unsafe_code, reason = "this is the kernel boundary")]
pub mod kernel;
