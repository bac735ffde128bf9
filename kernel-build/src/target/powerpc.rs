//! 64-bit little-endian PowerPC, as a partition of a POWER9 server.

use perf_regs_uapi::{Endian, powerpc};

use super::{Kbuild, Machine, Target, UserAbi};

const ELFV2: UserAbi = UserAbi {
    toolchain: "powerpc64le-linux-gnu",
    rust: Some("powerpc64le-unknown-linux-gnu"),
    gcc_package: "gcc-powerpc64le-linux-gnu",
    libraries: &[("libc.a", "libc6-dev-ppc64el-cross")],
    ..UserAbi::of(&powerpc::ELFV2_ABI, Endian::Little)
};

pub const PPC64LE: Target = Target {
    name: "ppc64le",
    aliases: &["powerpc", "ppc64el", "powerpc64le"],
    description: "POWER9, little-endian",
    registers: &powerpc::PPC64,
    abis: &[ELFV2],
    kbuild: Kbuild {
        arch: "powerpc",
        folder: "powerpc",
        variables: &[],
        fragments: &["ppc64le"],
        debian: None,
        image: "vmlinux",
        signature: &[],
        objects: 950,
    },
    machine: Machine {
        qemu: "qemu-system-ppc64",
        package: "qemu-system-ppc",
        // QEMU's own small firmware boots at once. The rest turns off defences against speculative
        // execution, which it cannot emulate and would warn of.
        board: "pseries,x-vof=on,cap-cfpc=broken,cap-sbbc=broken,cap-ibs=broken,cap-ccf-assist=off",
        // QEMU formats the NVRAM only if it has a variable to store. The kernel warns of a blank
        // one.
        arguments: &["-prom-env", "auto-boot?=true"],
        cpu: "power9",
        // QEMU 7.2's counters count, but never interrupt.
        default_event: Some("cpu-clock"),
        has_breakpoints: false,
        console: "hvc0",
        ..Machine::USUAL
    },
};
