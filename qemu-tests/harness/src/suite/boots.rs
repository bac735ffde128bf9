//! The boots after the first, in which part of the probe runs again on another machine or kernel mode.

use perf_regs_kernel_build::Target;

pub(super) struct Boot {
    /// Its name in reports.
    pub variant: &'static str,
    /// QEMU's CPU, if not the target's usual one.
    pub cpu: Option<&'static str>,
    /// For the kernel's command line.
    pub parameters: &'static [&'static str],
    /// The probe's cases to run, which must not overlap. With no such case, there is no boot.
    pub filters: &'static [&'static str],
}

pub(super) fn others(target: &Target) -> Vec<Boot> {
    let mut boots = vec![Boot {
        variant: "skid=zero",
        cpu: None,
        parameters: &["perf_regs.skid=zero"],
        filters: &["skid_*"],
    }];
    for &(variant, cpu) in target.machine.other_cpus {
        boots.push(Boot { variant, cpu: Some(cpu), parameters: &[], filters: &["vg_*", "mask_*"] });
    }
    boots
}
