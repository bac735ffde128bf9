//! Our fragments hold together, also in the combinations that no test boots.

use perf_regs_harness::{Choice, Extras, Lab};
use perf_regs_kernel_build::config::Flavor;
use perf_regs_kernel_build::{Backend, Target, Version};

#[test]
#[ignore = "configures thirty kernels: make test-all runs it"]
fn extended_every_option_takes_for_each_version_flavor_and_target() {
    let mut failures = Vec::new();
    for version in Version::ALL {
        for flavor in [None, Some(Flavor::Hardened), Some(Flavor::Debug)] {
            let source = Some(version.debian_tarball());
            let lab = Lab::open(Choice { source, flavor, ..Choice::default() }).unwrap();
            for target in Target::ALL {
                let kernel = lab.test_kernel(target, Backend::Rust, Extras::All).unwrap();
                let configured = kernel.make(&lab.cache, &["outputmakefile"], |_| Ok(()));
                failures.extend(configured.err().map(|error| format!("{error:#}")));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
