//! Debian's own configs keep their modules and their BTF beside the Rust object.

mod support;

use std::fs;
use std::path::Path;

use perf_regs_guest::Choice;
use perf_regs_harness::{Extras, Lab};
use perf_regs_kernel_build::config::Flavor;
use perf_regs_kernel_build::{Backend, Target};
use support::{compile, perf_regs, run, shell};

/// A module of Debian's on every architecture, which needs no other.
const MODULE: &str = "fs/nls/nls_utf8.ko";

#[test]
#[ignore = "builds distribution-sized kernels: make test-all runs it"]
fn extended_a_module_with_symbol_versions_and_btf_loads() {
    let lab = Lab::open(Choice { flavor: Some(Flavor::Debian), ..Choice::default() }).unwrap();
    for target in Target::ALL.iter().filter(|target| target.kbuild.debian.is_some()) {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path();
        let kernel = lab.test_kernel(target, Backend::Rust, Extras::All).unwrap();
        fs::copy(kernel.build(&lab.cache).unwrap().path, folder.join("image")).unwrap();
        let keep = |output: &Path| Ok(fs::copy(output.join(MODULE), folder.join("module"))?);
        kernel.make(&lab.cache, &[MODULE], keep).unwrap();

        run(&mut shell(folder, "readelf --sections module")).is(0, "__versions");
        compile(folder, target.native(), &["-static"]);
        let load = "--image image --copy module -- ./guest load module /sys/kernel/btf/nls_utf8";
        perf_regs(folder, ["run", target.name].into_iter().chain(load.split(' '))).is(0, "loaded");
    }
}
