//! Patching does no harm to a tree whose owner leaves our option off, or cannot turn it on.

mod support;

use std::fs;
use std::path::Path;

use perf_regs_guest::Choice;
use perf_regs_harness::{Extras, Lab};
use perf_regs_kernel_build::process::output;
use perf_regs_kernel_build::{Backend, Cache, Overlay, Source, Target, Version};
use support::{perf_regs, run, shell};

/// Makes `$out` a tiny config of `$tree` with these options, and then the goals after `--`.
const MAKE: &str = r#"
    kmake() { make -s -j"$(nproc)" -C "$tree" O="$out" ARCH="$arch" CROSS_COMPILE="$prefix" "$@"; }
    configure() { kmake tinyconfig; "$tree/scripts/config" --file "$out/.config" "$@"; kmake olddefconfig; }
    has() { grep -q "^CONFIG_$1=y" "$out/.config"; }
"#;

/// The objects that we patch on every architecture, and those of the perf core and its drivers.
const EVERYWHERE: &str = "kernel/fork.o kernel/signal.o fs/exec.o";
const WITH_PERF: &[(&str, &str)] = &[
    ("", "kernel/events/core.o"),
    ("x86", "arch/x86/events/intel/ds.o arch/x86/events/intel/lbr.o arch/x86/events/amd/ibs.o"),
    ("x86", "arch/x86/kernel/process.o"),
    ("mips", "arch/mips/kernel/proc.o arch/mips/kernel/scall32-o32.o"),
];

/// Runs `script` beside the trees `stock` and `patched`. A kernel without our option reads only
/// our patches, headers and Kconfig files, so what it prints is cached until one of those changes.
fn beside_both_trees(target: &Target, script: &str) -> String {
    let cache = Cache::open().unwrap();
    let source = Source::debian(&cache, &Version::ALL[0]).unwrap();
    let Overlay { mut files, patches } = Overlay::for_tree(&cache, &source.root).unwrap();
    files.0.retain(|path, _| {
        path.starts_with("include") || path.ends_with("Kconfig") || path.ends_with("find-rust.sh")
    });
    let (arch, prefix) = (target.kbuild.arch, target.native().tool(""));
    let script = format!("arch={arch} prefix={prefix}\n{MAKE}\n{script}");
    let key = files.key().with(patches.key().finish()).with(&script);
    let key = key.with(source.root.as_os_str().as_encoded_bytes());
    let key = key.with(output(target.native().gcc().arg("--version")).unwrap()).finish();

    let entry = cache.entry(&format!("unharmed-{key}"), |entry| {
        let work = tempfile::tempdir_in(entry)?;
        // `patch` replaces the files that it changes, so links to the others will do.
        let mut link = shell(work.path(), r#"ln -s "$1" stock; cp -al "$1" patched"#);
        run(link.arg("link").arg(&source.root)).is(0, "");
        perf_regs(work.path(), ["patch", "patched"]).is(0, "Patched");
        let ran = run(&mut shell(work.path(), &script));
        Ok(fs::write(entry.join("printed"), &ran.is(0, "").stdout)?)
    });
    fs::read_to_string(entry.unwrap().join("printed")).unwrap()
}

fn check_with_our_option_off(name: &str) {
    let target = Target::named(name).unwrap();
    let groups = WITH_PERF.iter().filter(|(group, _)| ["", target.kbuild.folder].contains(group));
    let with_perf = groups.map(|(_, objects)| *objects).collect::<Vec<_>>().join(" ");
    // PERF_REGS_STACK_TOP is what a config keeps from a time when our option was on. x86 cannot
    // turn perf off, and has no IBS without an APIC.
    let script = format!(
        r##"for tree in stock patched; do
                out=$PWD/out-$tree
                configure -e X86_UP_APIC -e PERF_EVENTS -e MODULES -e MODVERSIONS -e PERF_REGS_STACK_TOP >&2
                has PERF_EVENTS && has MODVERSIONS && ! has PERF_REGS_RUST || exit 1
                kmake {EVERYWHERE} {with_perf} >&2
                find "$out" -name '.*.o.cmd' -exec grep -h '^#SYMVER' {{}} + | sort
                echo ===
            done
            configure -d PERF_EVENTS >&2
            if has PERF_EVENTS; then test $arch = i386; else kmake {EVERYWHERE} >&2; fi"##
    );
    let printed = beside_both_trees(target, &script);
    let [stock, patched, _] = printed.split("===\n").collect::<Vec<_>>().try_into().unwrap();
    for export in ["__put_task_struct", "perf_event_create_kernel_counter"] {
        assert!(stock.contains(&format!("#SYMVER {export} ")), "{name}: no CRC of {export}");
    }
    assert_eq!(patched, stock, "{name}");
}

#[test]
#[ignore = "compiles in kernel trees: make test runs it"]
fn with_perf_off_a_tree_compiles_and_with_our_option_off_it_has_stocks_crcs() {
    ["i386", "arm64", "mips"].into_iter().for_each(check_with_our_option_off);
}

#[test]
#[ignore = "needs the other targets' compilers: make test-all runs it"]
fn extended_the_other_architectures_are_unharmed_too() {
    Target::OTHERS.iter().for_each(|target| check_with_our_option_off(target.name));
}

#[test]
#[ignore = "configures kernel trees: make test runs it"]
fn kconfig_hides_our_option_where_it_cannot_be_built() {
    let script = r#"
        tree=patched out=$PWD/out
        say() { if has PERF_REGS_RUST; then echo "$1: on"; else echo "$1: off"; fi; }
        configure -e PERF_REGS_RUST >&2; say tiny
        kmake BINDGEN=no-such-bindgen olddefconfig >&2; say "no bindgen"
        kmake allmodconfig >&2; say "allmodconfig of x86"
        arch=mips prefix=mips-linux-gnu-
        kmake allmodconfig >&2; say "allmodconfig of MIPS""#;
    assert_eq!(
        beside_both_trees(Target::named("x86_64").unwrap(), script),
        "tiny: on\nno bindgen: off\nallmodconfig of x86: on\nallmodconfig of MIPS: off\n"
    );
}

#[test]
#[ignore = "configures a kernel: make test runs it"]
fn our_own_build_names_the_option_that_is_in_the_way() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("fragment"), "CONFIG_ZERO_CALL_USED_REGS=y\n").unwrap();
    perf_regs(folder.path(), ["build", "mips", "--config", "fragment"])
        .is(2, "CONFIG_PERF_REGS_RUST cannot honour CONFIG_ZERO_CALL_USED_REGS");
}

/// Its headers differ most from those of the kernels that `make test` boots.
#[test]
#[ignore = "compiles in a kernel tree: make test runs it"]
fn our_code_compiles_for_mips_in_the_oldest_series() {
    let lab = Lab::open(Choice::default()).unwrap().with_release("6.1".parse().unwrap());
    let kernel = lab.test_kernel(Target::named("mips64el").unwrap(), Backend::Rust, Extras::All);
    let object = Path::new(Overlay::HOME).join("rust.o");
    let is_built = |output: &Path| Ok(output.join(&object).exists());
    assert!(kernel.unwrap().make(&lab.cache, &["kernel/events/"], is_built).unwrap());
}
