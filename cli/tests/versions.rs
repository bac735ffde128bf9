//! What we assume of the kernel holds in every version, also in those that no test boots.

mod support;

use std::collections::BTreeSet;
use std::path::Path;

use perf_regs_guest::Choice;
use perf_regs_harness::{Extras, Lab};
use perf_regs_kernel_build::config::{Config, Flavor};
use perf_regs_kernel_build::{Backend, Cache, Release, Source, Target};
use support::{INSTALLED, downloads, run, shell};

/// Names of one option. A version need have only one of them.
const SYNONYMS: &[[&str; 2]] = &[
    ["CFI", "CFI_CLANG"],
    ["KSTACK_ERASE", "GCC_PLUGIN_STACKLEAK"],
    ["MITIGATION_RETPOLINE", "RETPOLINE"],
    ["MITIGATION_RETHUNK", "RETHUNK"],
    ["MITIGATION_SLS", "SLS"],
];

/// What they stand for came after Linux 6.1.
const NOT_IN_6_1: &[&str] = &[
    "CALL_PADDING",
    "CFI_ICALL_NORMALIZE_INTEGERS",
    "DYNAMIC_SCS",
    "FINEIBT_BHI",
    "FUNCTION_ALIGNMENT",
    "FUNCTION_PADDING_BYTES",
    "PPC_KERNEL_PCREL",
    "UNWIND_TABLES",
];

/// And after Linux 6.12.
const NOT_IN_6_12: &[&str] = &["FINEIBT_BHI"];

/// Our folders, and the kernel's objects that we patch on every architecture and on each.
const OBJECTS: &[(&str, &[&str])] = &[
    ("", &["kernel/events/", "kernel/fork.o", "kernel/signal.o", "fs/exec.o"]),
    ("x86", &["arch/x86/events/intel/ds.o", "arch/x86/events/intel/lbr.o"]),
    ("x86", &["arch/x86/events/amd/ibs.o", "arch/x86/kernel/process.o"]),
    ("x86", &["arch/x86/events/amd/lbr.o"]),
    ("mips", &["arch/mips/kernel/proc.o"]),
];

fn words(folder: &Path, script: &str) -> BTreeSet<String> {
    let ran = run(&mut shell(folder, script));
    ran.is(0, "").stdout.split_whitespace().map(str::to_owned).collect()
}

/// The kernel's options that our Makefiles, Kconfig and glue look at.
fn options_that_we_read() -> BTreeSet<String> {
    let mut names = words(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join(".."),
        r"grep -hv '^#[ #]' kernel-build/kbuild/* arch/*/*.{c,h,mk} arch/*/Kconfig |
          grep -oP 'CONFIG_\K\w+|call (set|mitigation),\K[\w ]+|depends on \K[^$]*' |
          grep -oP '\b[A-Z0-9_]{3}\w*'",
    );
    // Our own, and Kbuild's variable.
    names.retain(|name| !name.contains("PERF_REGS_") && name != "SHELL" && !name.ends_with('_'));
    names
}

/// Those of `names` that no config of `source` can have. A transitional option is only ever read.
fn missing<'a>(source: &Source, names: &'a BTreeSet<String>) -> Vec<&'a str> {
    let defined = words(
        &source.root,
        r#"find . -name 'Kconfig*' -type f -exec cat {} + | awk '
           $1 ~ /^(menu)?config$/ { name = $2; defined[name] }
           $1 == "transitional" && NF == 1 { delete defined[name] }
           END { for (name in defined) print name }'"#,
    );
    let exists = |name: &str| {
        let mut synonyms = SYNONYMS.iter().filter(|pair| pair.contains(&name)).flatten();
        defined.contains(name) || synonyms.any(|other| defined.contains(*other))
    };
    names.iter().map(String::as_str).filter(|name| !exists(name)).collect()
}

fn check_options(source: &Source) {
    let names = options_that_we_read();
    for name in ["CFI", "CFI_CLANG", "KSTACK_ERASE", "GCC_PLUGIN_STACKLEAK", "SLS", "CPU_MIPSR5"] {
        assert!(names.contains(name), "the build does not look at {name}");
    }
    let expected = match source.version.name {
        "6.1" => NOT_IN_6_1,
        "6.12" => NOT_IN_6_12,
        _ => &[],
    };
    assert_eq!(missing(source, &names), expected, "in Linux {}", source.version.name);
}

#[test]
#[ignore = "needs the kernels' source: make test runs it"]
fn every_option_that_we_read_exists() {
    for version in INSTALLED {
        check_options(&Source::debian(&Cache::open().unwrap(), version).unwrap());
    }
}

#[test]
#[ignore = "downloads kernels: make test-all runs it"]
fn extended_every_option_that_we_read_exists_in_the_downloaded_kernels() {
    downloads().iter().for_each(|(_, source)| check_options(source));
}

/// A build leaves out those of our options that its source lacks, so it would miss a misspelt one.
#[test]
#[ignore = "needs the kernels' source: make test runs it"]
fn every_option_that_we_set_exists_in_some_version() {
    let flavors = [Flavor::Hardened, Flavor::Debug, Flavor::Debian, Flavor::Llvm].map(Some);
    let mut names = BTreeSet::new();
    for target in Target::ALL {
        for flavor in flavors.into_iter().chain([None]) {
            names.extend(Config::of(target, flavor).unwrap().names().map(str::to_owned));
        }
    }
    names.retain(|name| !name.starts_with("PERF_REGS_"));
    for version in INSTALLED {
        let source = Source::debian(&Cache::open().unwrap(), version).unwrap();
        names = missing(&source, &names).into_iter().map(str::to_owned).collect();
    }
    assert_eq!(names, BTreeSet::new());
}

/// Runs `make` with each target's `goals` in the test kernels of `releases`, and lists what fails.
fn failures(
    releases: &[Release],
    flavor: Option<Flavor>,
    goals: impl Fn(&Target) -> Vec<&'static str>,
) -> String {
    let mut failures = String::new();
    for &release in releases {
        let lab = Lab::open(Choice { flavor, ..Choice::default() }).unwrap().with_release(release);
        for target in Target::ALL {
            let kernel = lab.test_kernel(target, Backend::Rust, Extras::All).unwrap();
            if let Err(error) = kernel.make(&lab.cache, &goals(target), |_| Ok(())) {
                failures += &format!("Linux {release}: {error:#}\n");
            }
        }
    }
    failures
}

fn every_release() -> Vec<Release> {
    let downloads = downloads().into_iter().map(|(release, _)| release);
    INSTALLED.iter().map(Release::from).chain(downloads).collect()
}

#[test]
#[ignore = "configures some 160 kernels: make test-all runs it"]
fn extended_every_option_takes_for_each_version_flavor_and_target() {
    let releases = every_release();
    let failed = [None, Some(Flavor::Hardened), Some(Flavor::Debug)]
        .map(|flavor| failures(&releases, flavor, |_| vec!["outputmakefile"]));
    assert!(failed.concat().is_empty(), "{}", failed.concat());
}

#[test]
#[ignore = "builds in thirty kernel trees: make test-all runs it"]
fn extended_our_code_compiles_for_each_version_and_target() {
    let failed = failures(&every_release(), None, |target| {
        let is_built = |group: &str| group.is_empty() || target.kbuild.folder == group;
        let groups = OBJECTS.iter().filter(|(group, _)| is_built(group));
        groups.flat_map(|(_, objects)| *objects).copied().collect()
    });
    assert!(failed.is_empty(), "{failed}");
}
