// SPDX-License-Identifier: GPL-2.0-only

//! The register backends, and the C symbols through which the kernel calls them.
//!
//! There are three layers. `bindings` is what bindgen makes of the kernel's headers. The backends
//! are safe code over that, and all of them build on every host. `kernel`, which exists only inside
//! a kernel build, turns C's pointers into references and is the only place with `unsafe`.

#![no_std]
#![deny(unsafe_code)]

#[macro_use]
mod frame;

mod bindings;

#[cfg(any(not(kernel), target_arch = "aarch64"))]
pub mod arm64;
#[cfg(any(not(kernel), target_arch = "x86"))]
pub mod i386;
#[cfg(any(not(kernel), kernel_lbr))]
pub mod lbr;
#[cfg(any(not(kernel), target_arch = "mips", target_arch = "mips64"))]
pub mod mips;
#[cfg(any(not(kernel), target_arch = "x86_64"))]
pub mod x86_64;
#[cfg(any(not(kernel), target_arch = "x86", target_arch = "x86_64"))]
pub mod xmm;

#[cfg(kernel)]
#[expect(unsafe_code, reason = "this is the kernel boundary")]
pub mod kernel;
