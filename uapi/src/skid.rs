// SPDX-License-Identifier: MIT OR Apache-2.0

//! How to recognise a sample that skidded into the kernel.
//!
//! A counter's interrupt arrives late, so an event with `exclude_kernel` is sometimes sampled
//! inside the kernel. A kernel with `CONFIG_PERF_REGS_RUST` keeps that sample and cleans it:
//!
//! | Field | By default | With `perf_regs.skid=zero` |
//! |---|---|---|
//! | `IP` | The first byte of the task's vDSO, or 0 if it has none | 0 |
//! | `misc` | User mode, never "exact IP" | The same |
//! | `REGS_INTR` | The task's ABI word, pc equal to `IP`, every other register 0 | ABI 0 |
//! | `REGS_USER`, `STACK_USER`, call chain | The task's state at kernel entry | The same |
//!
//! No instruction runs at either address: a vDSO starts with its ELF header. So the `IP` alone
//! marks the sample, and an unwinder starts from `REGS_USER` as it always does.

/// Whether a user-mode sample at `ip` skidded. `vdso` is where the task's `[vdso]` mapping starts.
///
/// ```
/// use perf_regs_uapi::skid::is_skid;
///
/// let vdso = Some(0x7fff_f7fc_8000);
/// assert!(is_skid(0x7fff_f7fc_8000, vdso));
/// assert!(!is_skid(0x7fff_f7fc_8a40, vdso));
/// assert!(is_skid(0, None));
/// ```
pub fn is_skid(ip: u64, vdso: Option<u64>) -> bool {
    ip == 0 || Some(ip) == vdso
}
