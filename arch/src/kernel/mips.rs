// SPDX-License-Identifier: GPL-2.0-only

use perf_regs_core::Backend;
use perf_regs_uapi::Abi;

use super::c;
use crate::mips::Task;
#[cfg(target_arch = "mips")]
pub use crate::mips::bits32::Mips as Native;
#[cfg(target_arch = "mips64")]
pub use crate::mips::bits64::Mips as Native;

pub(super) unsafe fn backend(_regs: *const c::pt_regs) -> Native {
    Native
}

pub(super) unsafe fn abi(task: *mut c::task_struct) -> Abi {
    // SAFETY: The caller passes a live task. A 32-bit kernel need not ask.
    let narrow_registers =
        cfg!(target_arch = "mips") || unsafe { c::perf_regs_helper_has_32bit_regs(task) };
    Native::abi(Task { narrow_registers })
}

pub(super) fn user_regs(_interrupted: &super::Frame) -> c::perf_regs {
    super::task_user_regs()
}
