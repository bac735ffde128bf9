//! 64-bit RISC-V, on QEMU's generic board.

use perf_regs_uapi::{Endian, riscv};

use super::{Kbuild, Machine, Signature, Target, UserAbi};

const RV64: UserAbi = UserAbi {
    toolchain: "riscv64-linux-gnu",
    rust: Some("riscv64gc-unknown-linux-gnu"),
    gcc_package: "gcc-riscv64-linux-gnu",
    libraries: &[("libc.a", "libc6-dev-riscv64-cross")],
    ..UserAbi::of(&riscv::RV64_ABI, Endian::Little)
};

pub const RISCV64: Target = Target {
    name: "riscv64",
    aliases: &["riscv", "rv64"],
    description: "RISC-V, 64-bit, with a PMU",
    registers: &riscv::RISCV64,
    abis: &[RV64],
    kbuild: Kbuild {
        arch: "riscv",
        folder: "riscv",
        variables: &[],
        fragments: &["riscv64"],
        debian: None,
        image: "arch/riscv/boot/Image",
        // The kernel's Documentation/arch/riscv/boot-image-header.rst describes the header.
        signature: &[Signature::Bytes(0x38, b"RSC\x05")],
        objects: 950,
    },
    machine: Machine {
        qemu: "qemu-system-riscv64",
        package: "qemu-system-misc",
        board: "virt",
        // With this extension, a counter interrupts when it overflows.
        cpu: "rv64,sscofpmf=true",
        other_cpus: &[("vectors", "rv64,sscofpmf=true,v=true,vext_spec=v1.0,vlen=256")],
        has_counters: true,
        has_breakpoints: false,
        virtio_serial: "virtio-serial-device",
        ..Machine::USUAL
    },
};
