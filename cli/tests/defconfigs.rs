//! With any defconfig of our architectures, either our code compiles for the kernel's CPU, or
//! Kconfig hides our option for a reason that we can name.

mod support;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;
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
    ("MIPS32", &["MIPS64"]),
    ("MIPS32r2", &["MIPS32r5", "MIPS64r2"]),
    ("MIPS64r2", &["MIPS64r5"]),
];

/// What starts each script. The arguments are a build folder, a config, and the compiler.
const MAKE: &str = r#"
    out=$1 config=$2 arch=$3 prefix=$4
    kmake() { make -s -C linux O="$out" ARCH="$arch" CROSS_COMPILE="$prefix" "$@" >&2; }
    mkdir -p "$out""#;

/// Turns a defconfig into a whole config beside it, and prints the options that Rust's `core` is
/// compiled with. Debugging information would only take time.
const CONFIGURE: &str = r#"
    {
        grep -v DEBUG_INFO "$config"
        printf 'CONFIG_%s=y\n' PERF_EVENTS PERF_REGS_RUST
    } >"$out/wanted"
    kmake KCONFIG_ALLCONFIG="$out/wanted" alldefconfig
    cp "$out/.config" "$config.whole"
    cd linux/kernel/events/perf_regs
    grep -oh '[A-Z0-9][A-Za-z0-9_]*' Makefile.flags "arch/$arch/flags.mk" |
        sed 's/^CONFIG_//; s/.*/CONFIG_&=/' | grep -Ff - "$out/.config" || true"#;

/// Compiles our code, and prints two lines that describe the Rust object and one of the glue's.
const COMPILE: &str = r#"
    cp "$config.whole" "$out/.config"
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

/// Does `work` on each item, with a thread for each core. It also gets its thread's number.
fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(usize, &T) -> R + Sync) -> Vec<R> {
    let (next, lanes) = (Mutex::new(items.iter()), thread::available_parallelism().unwrap().get());
    let lane = |lane| {
        let own = std::iter::from_fn(|| next.lock().unwrap().next());
        own.map(|item| work(lane, item)).collect::<Vec<_>>()
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..lanes).map(|it| scope.spawn(move || lane(it))).collect();
        threads.into_iter().flat_map(|it| it.join().unwrap()).collect()
    })
}

/// For each defconfig of an architecture: "compiles" or why our option is hidden, or else a fault.
fn outcomes(folder: &Path, target: &Target) -> Vec<(String, Result<String, String>)> {
    let arch = target.kbuild.folder;
    let make = |script: &str, lane: usize, config: &str| {
        let mut make = shell(folder, &format!("{MAKE}{script}"));
        make.arg("make").arg(folder.join(format!("{arch}-{lane}")));
        run(make.args([config, arch, &target.native().tool("")]))
    };
    let listed =
        run(&mut shell(folder, &format!("find linux/arch/{arch}/configs -name '*defconfig'")));
    let defconfigs: Vec<_> = listed.is(0, "defconfig").stdout.lines().collect();

    // Configs that share their `core` are compiled one after the other.
    let (mut outcomes, mut groups) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (name, ran) in in_parallel(&defconfigs, |lane, &name| (name, make(CONFIGURE, lane, name))) {
        let options = ran.is(0, "").stdout.clone();
        let config = Config::read(&folder.join(format!("{name}.whole"))).unwrap();
        if config.get("PERF_REGS_RUST") == "y" {
            groups.entry(options).or_default().push(name);
            continue;
        }
        let reason = obstacles(&folder.join("linux"), arch, &config).unwrap().into_iter().next();
        outcomes.push((name.into(), reason.ok_or("it is hidden for no reason".into())));
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse(group.len()));
    let compile = |lane, name: &str| {
        let ran = make(COMPILE, lane, name);
        let outcome = match ran.stdout.lines().collect::<Vec<_>>()[..] {
            [ours, kernel] if ran.status == 0 && fits(ours, kernel) => Ok("compiles".into()),
            _ => Err(format!("{}{}", ran.stdout, ran.stderr)),
        };
        println!("{name}: {outcome:?}");
        (name.to_owned(), outcome)
    };
    let each = |lane, group: &Vec<&str>| Vec::from_iter(group.iter().map(|it| compile(lane, it)));
    outcomes.extend(in_parallel(&groups, each).concat());
    outcomes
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

    let (mut counts, mut faults) = (BTreeMap::<_, usize>::new(), Vec::new());
    for target in COMPILERS.map(|name| Target::named(name).unwrap()) {
        let arch = target.kbuild.folder;
        for (defconfig, outcome) in outcomes(folder, target) {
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
