//! Samples of user-only events whose interrupt arrived in the kernel.
//!
//! Most cases run as an ordinary user, once on the machine's own counters and once on the test
//! PMU, whichever of them there is.

mod bpf;
pub mod cleaned;
mod kept;
mod source;
pub mod subject;

pub use cleaned::{in_nmi, without_vdso};
pub use source::Source;

use super::Case;

pub const DIFFERENCE: &str = "skid";

pub const CASES: &[Case] = &[
    Case::each_abi("skid_cleaned", cleaned::every_field)
        .difference(DIFFERENCE)
        .toured("Kernel skid"),
    Case::each_abi("skid_privileged_fields", cleaned::privileged_fields).difference(DIFFERENCE),
    Case::each_abi("skid_group", cleaned::group).difference(DIFFERENCE),
    Case::each_abi("skid_inherited", cleaned::inherited).difference(DIFFERENCE),
    Case::each_abi("skid_vdso_unmapped", cleaned::vdso_unmapped).difference(DIFFERENCE),
    Case::each_abi("skid_bpf", bpf::frame).difference(DIFFERENCE),
    Case::once("skid_bpf_stack", bpf::stack).difference(DIFFERENCE),
    Case::each_abi("skid_shared_data", cleaned::shared_data).difference(DIFFERENCE),
    Case::each_abi("skid_exiting", cleaned::exiting).difference(DIFFERENCE),
    Case::once("skid_kernel_thread", cleaned::kernel_thread).difference(DIFFERENCE),
    Case::once("skid_idle", cleaned::idle).difference(DIFFERENCE),
    Case::each_abi("skid_share", kept::share),
    Case::each_abi("skid_signal", kept::signal),
    Case::each_abi("skid_sigtrap", kept::sigtrap),
    Case::each_abi("skid_refresh", kept::refresh),
    Case::each_abi("skid_kernel_included", kept::kernel_included),
];
