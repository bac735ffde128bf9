//! The time that a first build is said to have left rests on each target's count of objects.

use std::path::Path;

use perf_regs_guest::Choice;
use perf_regs_harness::{Extras, Lab};
use perf_regs_kernel_build::{Backend, Target};

fn objects(output: &Path) -> anyhow::Result<u64> {
    let mut count = 0;
    for entry in walkdir::WalkDir::new(output) {
        count += u64::from(entry?.path().extension().is_some_and(|it| it == "o"));
    }
    Ok(count)
}

#[test]
#[ignore = "builds every target's kernel: make test-all runs it"]
fn extended_each_target_compiles_about_as_many_objects_as_it_says() {
    let lab = Lab::open(Choice::default()).unwrap();
    let is_off = |target: &'static Target| {
        let kernel = lab.test_kernel(target, Backend::Rust, Extras::Models).unwrap();
        let built = kernel.make(&lab.cache, &["vmlinux"], objects).unwrap();
        (built.abs_diff(target.kbuild.objects) > built / 10).then_some((target.name, built))
    };
    assert_eq!(Target::ALL.iter().filter_map(is_off).collect::<Vec<_>>(), []);
}
