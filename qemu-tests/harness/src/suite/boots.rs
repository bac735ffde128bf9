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
    boots.extend(LBR);
    boots
}

/// The first boot models Skylake's ring. Only x86 has the cases.
const LBR: [Boot; 3] = [
    Boot {
        variant: "haswell",
        cpu: None,
        parameters: &["lbr_model.cpu=haswell", "perf_regs.lbr=all"],
        filters: &[
            "lbr_deep_chain",
            "lbr_idle_wipe",
            "lbr_top_restored",
            "lbr_cpu_wide",
            "lbr_path_kept",
            "lbr_fork",
            "lbr_cost_*",
        ],
    },
    Boot {
        variant: "arch LBR",
        cpu: None,
        parameters: &["lbr_model.cpu=arch", "perf_regs.lbr=all"],
        filters: &[
            "lbr_deep_chain",
            "lbr_shrinking_stack",
            "lbr_idle_wipe",
            "lbr_cpu_wide",
            "lbr_path_kept",
            "lbr_fork",
            "lbr_gap_*",
            "lbr_cost_*",
        ],
    },
    Boot {
        variant: "read-only top",
        cpu: None,
        parameters: &["lbr_model.read_only_tos=1"],
        filters: &["lbr_top_read_only"],
    },
];
