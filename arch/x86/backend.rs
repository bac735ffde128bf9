// SPDX-License-Identifier: GPL-2.0-only

//! The x86 backends, one for each width, and Intel's last-branch record.

#[cfg(any(not(kernel), target_arch = "x86"))]
pub mod i386;
#[cfg(kernel)]
#[expect(unsafe_code, reason = "this is the kernel boundary")]
pub mod kernel;
#[cfg(any(not(kernel), kernel_lbr))]
pub mod lbr;
pub mod nmi;
#[cfg(any(not(kernel), kernel_vectors))]
pub mod vectors;
#[cfg(any(not(kernel), target_arch = "x86_64"))]
pub mod x86_64;
pub mod xmm;
