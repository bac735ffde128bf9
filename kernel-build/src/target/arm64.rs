//! arm64, on QEMU's generic board.

use perf_regs_uapi::{Endian, aarch32, arm64};

use super::{Kbuild, Machine, Signature, Target, UserAbi};

const AARCH64: UserAbi = UserAbi {
    toolchain: "aarch64-linux-gnu",
    rust: Some("aarch64-unknown-linux-gnu"),
    gcc_package: "gcc-aarch64-linux-gnu",
    libraries: &[("libc.a", "libc6-dev-arm64-cross")],
    ..UserAbi::of(&arm64::AARCH64_ABI, Endian::Little)
};

pub const AARCH32: UserAbi = UserAbi {
    toolchain: "arm-linux-gnueabihf",
    rust: Some("armv7-unknown-linux-gnueabihf"),
    gcc_package: "gcc-arm-linux-gnueabihf",
    libraries: &[("libc.a", "libc6-dev-armhf-cross")],
    ..UserAbi::of(&aarch32::AARCH32_ABI, Endian::Little)
};

pub const ARM64: Target = Target {
    name: "arm64",
    aliases: &["aarch64"],
    description: "arm64, with SVE and a PMU",
    registers: &arm64::ARM64,
    abis: &[AARCH64, AARCH32],
    kbuild: Kbuild {
        arch: "arm64",
        folder: "arm64",
        variables: &["CROSS_COMPILE_COMPAT=arm-linux-gnueabihf-"],
        fragments: &["arm64"],
        debian: Some("arm64"),
        image: "arch/arm64/boot/Image",
        // The kernel's Documentation/arch/arm64/booting.rst describes the header.
        signature: &[Signature::Bytes(0x38, b"ARM\x64")],
        objects: 870,
    },
    machine: Machine {
        qemu: "qemu-system-aarch64",
        package: "qemu-system-arm",
        // Only this version of the interrupt controller can give pseudo-NMIs.
        board: "virt,gic-version=3",
        // The architected pointer-authentication cipher is slow to emulate.
        cpu: "max,pauth-impdef=on",
        other_cpus: &[("no-sve", "cortex-a72"), ("no-pmu", "max,pauth-impdef=on,pmu=off")],
        has_counters: true,
        console: "ttyAMA0",
        virtio_serial: "virtio-serial-device",
        ..Machine::USUAL
    },
};
