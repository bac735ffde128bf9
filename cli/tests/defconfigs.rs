//! With any defconfig of our architectures, either our code compiles for the kernel's CPU, or
//! Kconfig hides our option for a reason that we can name.

mod support;

use std::collections::BTreeMap;
use std::path::Path;
use std::thread;

use perf_regs_kernel_build::config::Config;
use perf_regs_kernel_build::{Target, obstacles};
use support::{copy_of_linux, perf_regs, run, shell};

/// One target for each architecture, whose compiler serves both widths and byte orders.
const COMPILERS: [&str; 7] = ["x86_64", "arm64", "mips", "riscv64", "arm", "ppc64le", "s390x"];

/// An instruction set of the Rust object, and those of the kernel's C that include it.
const INCLUDED: &[(&str, &[&str])] = &[
    ("v5TE", &["v5TEJ"]),
    ("v6", &["v6K", "v6KZ"]),
    ("v6K", &["v6KZ"]),
    ("MIPS32r2", &["MIPS32r5"]),
    ("MIPS64r2", &["MIPS64r5"]),
];

/// Makes the config, and if that has our option, compiles our code. It prints two lines that
/// describe the Rust object and one of the glue's.
const SCRIPT: &str = r#"
    out=$1 defconfig=$2 arch=$3 prefix=$4
    kmake() { make -s -C linux O="$out" ARCH="$arch" CROSS_COMPILE="$prefix" "$@" >&2; }
    mkdir -p "$out"
    { cat "$defconfig"; printf 'CONFIG_%s=y\n' PERF_EVENTS PERF_REGS_RUST; } >"$out/wanted"
    kmake KCONFIG_ALLCONFIG="$out/wanted" alldefconfig
    grep -q ^CONFIG_PERF_REGS_RUST=y "$out/.config" || exit 0
    kmake kernel/events/perf_regs/
    for object in rust.o helpers.o; do
        readelf -hA "$out/kernel/events/perf_regs/$object" |
            sed -n 's/^ *\(Class\|Data\|Machine\|ISA\|Tag_CPU_arch\): *//p' | paste -sd'|'
    done"#;

/// Whether code that is described as `ours` runs wherever the `kernel` does.
fn fits(ours: &str, kernel: &str) -> bool {
    let includes = |(a, b)| a == b || INCLUDED.iter().any(|it| it.0 == a && it.1.contains(&b));
    let [ours, kernel] = [ours, kernel].map(|it| it.split('|').collect::<Vec<_>>());
    ours.len() == kernel.len() && ours.into_iter().zip(kernel).all(includes)
}

/// "compiles", or why our option is hidden.
fn outcome(folder: &Path, out: &Path, target: &Target, defconfig: &str) -> Result<String, String> {
    let mut make = shell(folder, SCRIPT);
    make.arg("make").arg(out).args([defconfig, target.kbuild.folder, &target.native().tool("")]);
    let ran = run(&mut make);
    match ran.stdout.lines().collect::<Vec<_>>()[..] {
        _ if ran.status != 0 => Err(ran.stderr),
        [ours, kernel] if fits(ours, kernel) => Ok("compiles".into()),
        [] => {
            let config = Config::read(&out.join(".config")).unwrap();
            let found = obstacles(&folder.join("linux"), target.kbuild.folder, &config).unwrap();
            found.into_iter().next().ok_or("it is hidden for no reason".into())
        }
        _ => Err(ran.stdout),
    }
}

#[test]
fn code_for_a_newer_cpu_or_another_byte_order_does_not_fit() {
    assert!(fits("ELF32|little|v5TE", "ELF32|little|v5TEJ"));
    assert!(!fits("ELF32|little|v7", "ELF32|little|v6K"));
    assert!(!fits("ELF32|big|MIPS32", "ELF32|little|MIPS32"));
    assert!(!fits("ELF32|little", "ELF32|little|v6"));
}

/// With `--nocapture` it prints the counts of `docs/your-kernel.md`.
#[test]
#[ignore = "compiles with a hundred configs: make test-all runs it"]
fn extended_every_defconfig_compiles_or_has_a_reason() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    copy_of_linux(folder);
    perf_regs(folder, ["patch", "linux"]).is(0, "Patched");

    let lanes = thread::available_parallelism().unwrap().get();
    let (mut counts, mut faults) = (BTreeMap::<_, usize>::new(), Vec::new());
    for target in COMPILERS.map(|name| Target::named(name).unwrap()) {
        let arch = target.kbuild.folder;
        let list = format!("find linux/arch/{arch}/configs -name '*defconfig' | sort");
        let listed = run(&mut shell(folder, &list));
        let defconfigs: Vec<_> = listed.is(0, "defconfig").stdout.lines().collect();
        let lane = |lane: usize| {
            let out = folder.join(format!("{arch}-{lane}"));
            let own = defconfigs.iter().skip(lane).step_by(lanes);
            own.map(|&it| (it, outcome(folder, &out, target, it))).collect::<Vec<_>>()
        };
        let outcomes: Vec<_> = thread::scope(|scope| {
            let threads: Vec<_> = (0..lanes).map(|it| scope.spawn(move || lane(it))).collect();
            threads.into_iter().flat_map(|it| it.join().unwrap()).collect()
        });
        for (defconfig, outcome) in outcomes {
            println!("{defconfig}: {outcome:?}");
            match outcome {
                Ok(outcome) => *counts.entry((arch, outcome)).or_default() += 1,
                Err(fault) => faults.push(format!("{defconfig}: {fault}")),
            }
        }
    }
    counts.iter().for_each(|((arch, outcome), count)| println!("{arch:8} {count:3} {outcome}"));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(counts.iter().any(|((_, outcome), &count)| outcome == "compiles" && count > 20));
}
