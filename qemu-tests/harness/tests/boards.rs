//! The suite on CPUs that devices have and our targets lack. Each board is a target with another
//! machine, and with the fragment of its name in `qemu-tests/configs/boards`.
//!
//! `PERF_REGS_BOARD_SOURCE` can name another kernel source, such as a vendor's.

use std::path::Path;
use std::time::Duration;

use perf_regs_guest::Choice;
use perf_regs_harness::suite::{Suite, Verdict};
use perf_regs_harness::{Extras, Lab};
use perf_regs_kernel_build::config::Config;
use perf_regs_kernel_build::process::{command, output};
use perf_regs_kernel_build::target::{Kbuild, Machine, UserAbi};
use perf_regs_kernel_build::{Backend, Target};

fn named(name: &str) -> &'static Target {
    Target::named(name).unwrap()
}

fn board(name: &'static str, like: &Target, abi: UserAbi, machine: Machine) -> &'static Target {
    let (abis, kbuild) = (vec![abi].leak(), Kbuild { ..like.kbuild });
    Box::leak(Box::new(Target { name, abis, kbuild, machine, ..*like }))
}

fn lab(board: &str) -> Lab {
    let configs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../configs/boards");
    let mut fragment = Config::read(&configs.join(board).with_extension("config")).unwrap();
    // No case needs the network, which is a fifth of a build.
    ["NET", "UNIX", "INET"].iter().for_each(|option| fragment.set(option, "n"));
    let source = std::env::var_os("PERF_REGS_BOARD_SOURCE").map(Into::into);
    Lab::open(Choice { fragment, source, ..Choice::default() }).unwrap()
}

/// The names of the cases that pass. None may fail, or skip unless it needs what the board lacks.
fn passed(board: &'static Target, filter: &str) -> Vec<String> {
    let lab = lab(board.name);
    let mut suite = Suite::chosen(&lab, board).unwrap();
    suite.filter(filter);
    if board.name == "micromips" {
        // Linux's own test of that hash fails there, long before any of our code runs.
        suite.append("initcall_blacklist=blake2s_mod_init");
    }
    suite.stress = Some(Duration::from_secs(3));
    let (passed, mut others): (Vec<_>, Vec<_>) =
        suite.run(|_| Ok(())).unwrap().into_iter().partition(|it| it.verdict == Verdict::Passed);
    println!("{}: {} passed, and {} did not", board.name, passed.len(), others.len());
    let lacks = |name: &str| {
        ["hardware", "breakpoint", "migration", "vdso_unmapped"].iter().any(|it| name.contains(it))
    };
    others.retain(|case| !(case.verdict == Verdict::Skipped && lacks(&case.name)));
    assert!(others.is_empty(), "{others:#?}");
    passed.into_iter().map(|case| case.name).collect()
}

/// The whole suite passes, and `readelf` finds the `mark` of the board's CPU in the Rust object.
fn check(board: &'static Target, mark: &str) {
    let passed = passed(board, "*");
    for group in ["kunit_", "regs_user", "live_", "perf_", "stress"] {
        assert!(passed.iter().any(|name| name.starts_with(group)), "no {group} in {passed:?}");
    }
    let lab = lab(board.name);
    let image = lab.test_kernel(board, Backend::Rust, Extras::All).unwrap().build(&lab.cache);
    let mut readelf = command(board.native().tool("readelf"));
    let marks = output(readelf.arg("-hA").arg(image.unwrap().backend_object())).unwrap();
    assert!(marks.contains(mark), "{marks}");
}

/// Malta with a 34K core, whose two hardware threads Linux takes for CPUs.
///
/// The `mips` target itself has one CPU. Its `-icount` starves a second one, and without that QEMU
/// can lose a timer interrupt on a busy host, and the guest then stalls for 26 s.
#[test]
#[ignore = "builds a whole kernel: make test-all runs it"]
fn extended_a_task_moves_between_two_mips_cpus() {
    let mips = named("mips");
    let machine = Machine { cpu: "34Kf", max_cpus: 2, icount: None, ..mips.machine };
    let board = board("mips-smp", mips, UserAbi { ..*mips.native() }, machine);
    assert_eq!(passed(board, "migration"), ["migration/o32", "stress"]);
}

#[test]
#[ignore = "builds a whole kernel: make test-all runs it"]
fn extended_little_endian_mips32() {
    let (mips, o32) = (named("mips"), &named("mips64el").abis[2]);
    let machine = Machine { qemu: "qemu-system-mipsel", ..mips.machine };
    check(board("mipsel", mips, UserAbi { ..*o32 }, machine), "little endian");
}

/// This CPU runs MIPS32 programs too. It has no FPU, so the kernel emulates one for them.
///
/// QEMU 7.2 gets microMIPS's `swm` wrong, so the test fetches Debian's backport of a newer one.
#[test]
#[ignore = "builds a whole kernel: make test-all runs it"]
fn extended_micromips() {
    let mips = named("mips");
    let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/qemu-mips");
    let fetch = concat!(env!("CARGO_MANIFEST_DIR"), "/../../unwind/tests/programs/fetch.sh");
    output(command(fetch).args([folder, "backport", "qemu-system-mips"])).unwrap();
    let qemu = format!("{folder}/usr/bin/qemu-system-mips").leak();
    let machine = Machine { qemu, cpu: "M14Kc", ..mips.machine };
    check(board("micromips", mips, UserAbi { ..*mips.native() }, machine), "micromips");
}

#[test]
#[ignore = "builds a whole kernel: make test-all runs it"]
fn extended_mips_release_6() {
    let mips = named("mips64el");
    let n64 = UserAbi {
        toolchain: "mipsisa64r6el-linux-gnuabi64",
        rust: Some("mipsisa64r6el-unknown-linux-gnuabi64"),
        gcc_package: "gcc-mipsisa64r6el-linux-gnuabi64",
        libraries: &[("libc.a", "libc6-dev-mips64r6el-cross")],
        ..*mips.native()
    };
    check(board("mips64r6el", mips, n64, Machine { cpu: "I6400", ..mips.machine }), "mips64r6");
}

/// Arm's Versatile board with `cpu`. QEMU has no device tree for it, so it gets the kernel's.
fn check_versatile(name: &'static str, cpu: &'static str, mark: &str) {
    let (arm, lab) = (named("arm"), lab(name));
    let tree = tempfile::NamedTempFile::new().unwrap();
    let armel = UserAbi {
        toolchain: "arm-linux-gnueabi",
        rust: Some("armv5te-unknown-linux-gnueabi"),
        gcc_package: "gcc-arm-linux-gnueabi",
        libraries: &[("libc.a", "libc6-dev-armel-cross")],
        ..*arm.native()
    };
    let machine = Machine {
        board: "versatilepb",
        arguments: vec!["-dtb", tree.path().display().to_string().leak()].leak(),
        cpu,
        max_cpus: 1,
        memory_mib: 256,
        max_memory_mib: 256,
        virtio_serial: "virtio-serial-pci",
        ..arm.machine
    };
    let board = board(name, arm, armel, machine);

    let goal = "arm/versatile-pb.dtb";
    let keep = |out: &Path| Ok(fs_err::copy(out.join("arch/arm/boot/dts").join(goal), &tree)?);
    let kernel = lab.test_kernel(board, Backend::Rust, Extras::All).unwrap();
    kernel.make(&lab.cache, &[goal], keep).unwrap();
    check(board, mark);
}

#[test]
#[ignore = "builds a whole kernel: make test-all runs it"]
fn extended_armv5() {
    check_versatile("armv5", "arm926", "Tag_CPU_arch: v5TE");
}

#[test]
#[ignore = "builds a whole kernel: make test-all runs it"]
fn extended_armv6() {
    check_versatile("armv6", "arm1176", "Tag_CPU_arch: v6");
}
