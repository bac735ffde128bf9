//! Samples follow a task from one MIPS CPU to another.
//!
//! The `mips` target itself has one CPU. Its `-icount` starves a second one, and without that QEMU
//! can lose a timer interrupt on a busy host, and the guest then stalls for 26 s.

use std::time::Duration;

use perf_regs_guest::Choice;
use perf_regs_harness::Lab;
use perf_regs_harness::suite::{Suite, Verdict};
use perf_regs_kernel_build::Target;
use perf_regs_kernel_build::config::Config;
use perf_regs_kernel_build::target::{Kbuild, Machine};

/// Malta with a 34K core, whose two hardware threads Linux takes for CPUs.
fn two_cpus() -> &'static Target {
    let mips = Target::named("mips").unwrap();
    Box::leak(Box::new(Target {
        name: "mips-smp",
        kbuild: Kbuild { ..mips.kbuild },
        machine: Machine { cpu: "34Kf", max_cpus: 2, icount: None, ..mips.machine },
        ..*mips
    }))
}

#[test]
#[ignore = "builds a whole kernel: make test-all runs it"]
fn extended_a_task_moves_between_two_cpus() {
    let mut fragment = Config::default();
    fragment.set("MIPS_MT_SMP", "y");
    let lab = Lab::open(Choice { fragment, ..Choice::default() }).unwrap();
    let mut suite = Suite::chosen(&lab, two_cpus()).unwrap();
    suite.filter("migration");
    suite.stress = Some(Duration::from_secs(3));

    let cases = suite.run(|_| Ok(())).unwrap();
    let results: Vec<_> = cases.iter().map(|case| (case.name.as_str(), case.verdict)).collect();
    let expected = [("migration/o32", Verdict::Passed), ("stress", Verdict::Passed)];
    assert_eq!(results, expected, "{cases:#?}");
}
