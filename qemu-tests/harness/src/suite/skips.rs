//! Which cases cannot run on each boot of a test kernel.
//!
//! Any other skip is a failure, so that a PMU or a kernel option cannot go missing unnoticed. So is
//! a declared skip that runs, so that this list stays true.

use perf_regs_kernel_build::{Backend, Target};
use wildmatch::WildMatch;

use super::case::behaviour;
use super::{Case, Verdict};

/// A kernel that we built, with nothing of the user's in its config.
#[derive(Clone, Copy)]
pub(super) struct TestKernel {
    pub target: &'static Target,
    pub backend: Backend,
    pub has_lbr_model: bool,
    pub has_vector_abi: bool,
}

impl TestKernel {
    /// The behaviours that must skip in the boot named `variant`.
    fn skips(&self, variant: &str) -> Vec<&'static str> {
        let (machine, is_stock) = (&self.target.machine, self.backend == Backend::Stock);
        let has_counters = machine.has_counters && variant != "no-pmu";
        let has_sve = variant != "no-sve";
        let has_vectors =
            self.has_vector_abi && (self.target.name != "riscv64" || variant == "vectors");
        let rules: &[(bool, &[&str])] = &[
            (!has_counters, &["*_hardware"]),
            (!machine.has_breakpoints, &["*breakpoint"]),
            (machine.max_cpus == 1, &["migration"]),
            (has_sve, &["vg_needs_sve"]),
            (!has_sve, &["vg_hardware", "vg_software", "vg_tracepoint", "vg_breakpoint"]),
            (is_stock, &["kunit", "live_*"]),
            (!has_vectors, &["vector_*"]),
            (!self.has_lbr_model, &["lbr_*"]),
            // Each of these has a boot of its own.
            (variant.is_empty(), &["lbr_path_kept", "lbr_top_read_only", "lbr_hybrid_*"]),
        ];
        rules.iter().filter(|(holds, _)| *holds).flat_map(|(_, globs)| *globs).copied().collect()
    }

    /// Fails `case`, from the boot named `variant`, if it skipped or ran against the declaration.
    pub fn judge(&self, variant: &str, case: &mut Case) {
        let matches = |glob| WildMatch::new(glob).matches(behaviour(&case.name));
        let problem = match (case.verdict, self.skips(variant).into_iter().any(matches)) {
            (Verdict::Skipped, false) => "it must run on this boot, but it was skipped:",
            (Verdict::Passed, true) => "it ran, but suite/skips.rs says that it cannot",
            _ => return,
        };
        case.verdict = Verdict::Failed;
        case.messages.insert(0, problem.to_owned());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(target: &str, variant: &str, name: &str, verdict: Verdict) -> Verdict {
        let target = Target::named(target).unwrap();
        let mut case = Case::new(name, verdict, "");
        TestKernel { target, backend: Backend::Rust, has_lbr_model: true, has_vector_abi: false }
            .judge(variant, &mut case);
        case.verdict
    }

    #[test]
    fn only_a_declared_skip_is_no_failure() {
        use Verdict::{Failed, Passed, Skipped};
        assert_eq!(verdict("arm64", "", "regs_hardware/aarch64", Skipped), Failed);
        assert_eq!(verdict("arm64", "", "regs_hardware/aarch64", Passed), Passed);
        assert_eq!(verdict("arm64", "no-pmu", "mask_bits_hardware", Skipped), Skipped);
        assert_eq!(verdict("arm64", "no-pmu", "mask_bits_hardware", Passed), Failed);
        assert_eq!(verdict("x86_64", "", "lbr_fork", Skipped), Failed);
        assert_eq!(verdict("mips", "", "skid_bpf/o32", Skipped), Failed);
    }
}
