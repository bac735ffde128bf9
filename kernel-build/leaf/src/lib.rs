// SPDX-License-Identifier: GPL-2.0-only

//! The crate that becomes the kernel's one Rust object. Link-time optimisation pulls in what the
//! exported symbols need of the other crates, and nothing else.

#![no_std]

use perf_regs_arch as _;
#[cfg(kernel_tests)]
use perf_regs_kunit as _;

/// Nobody defines the function that this calls. If optimisation leaves any way to a panic, the
/// kernel fails to link.
#[cfg(kernel)]
#[expect(unsafe_code, reason = "declares a C symbol")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    unsafe extern "C" {
        safe fn perf_regs_rust_code_can_panic() -> !;
    }
    perf_regs_rust_code_can_panic()
}
