//! The boots after the first, in which part of the probe runs again on another machine or kernel
//! mode.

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
    /// What a test kernel's log must say, to show that the parameters took.
    pub log: Option<&'static str>,
}

const PLAIN: Boot = Boot { variant: "", cpu: None, parameters: &[], filters: &[], log: None };

pub(super) fn others(target: &Target) -> Vec<Boot> {
    let mut boots = vec![Boot {
        variant: "skid=zero",
        parameters: &["perf_regs.skid=zero"],
        filters: &["skid_*"],
        ..PLAIN
    }];
    for &(variant, cpu) in target.machine.other_cpus {
        boots.push(Boot {
            variant,
            cpu: Some(cpu),
            filters: &["vg_*", "mask_*", "vector_*", "record_mix/*"],
            ..PLAIN
        });
    }
    if target.name == "arm64" {
        boots.push(PSEUDO_NMI);
    }
    boots.extend(LBR);
    boots
}

/// arm64's real PMU driver, interrupting in NMI context.
const PSEUDO_NMI: Boot = Boot {
    variant: "pseudo-NMI",
    parameters: &["irqchip.gicv3_pseudo_nmi=1"],
    filters: &[
        "regs_hardware/*",
        "skid_cleaned/*",
        "skid_share/*",
        "skid_sigtrap/*",
        "vector_hardware/*",
    ],
    log: Some("using NMIs"),
    ..PLAIN
};

/// The first boot models Skylake's ring. Only x86 has the cases.
const LBR: [Boot; 4] = [
    Boot {
        variant: "haswell",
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
        ..PLAIN
    },
    Boot {
        variant: "arch LBR",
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
        ..PLAIN
    },
    Boot {
        variant: "read-only top",
        parameters: &["lbr_model.read_only_tos=1"],
        filters: &["lbr_top_read_only"],
        ..PLAIN
    },
    Boot {
        variant: "hybrid",
        parameters: &["lbr_model.cpu=arch", "lbr_model.hybrid=1"],
        filters: &["lbr_hybrid_*"],
        ..PLAIN
    },
];
