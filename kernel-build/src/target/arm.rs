//! 32-bit Arm, on QEMU's generic board.

use perf_regs_uapi::aarch32;

use super::arm64::AARCH32;
use super::{Kbuild, Machine, Signature, Target};

pub const ARM: Target = Target {
    name: "arm",
    aliases: &["armhf", "armv7", "arm32"],
    description: "Armv7, little-endian",
    registers: &aarch32::AARCH32,
    abis: &[AARCH32],
    kbuild: Kbuild {
        arch: "arm",
        folder: "arm",
        variables: &[],
        fragments: &["arm"],
        debian: None,
        image: "arch/arm/boot/zImage",
        signature: &[Signature::Bytes(0x24, &0x016f_2818u32.to_le_bytes())],
        objects: 880,
    },
    machine: Machine {
        qemu: "qemu-system-arm",
        package: "qemu-system-arm",
        // The kernel has no LPAE, and so cannot reach a device above 4 GiB.
        board: "virt,highmem=off",
        cpu: "cortex-a15",
        max_memory_mib: 760,
        has_breakpoints: false,
        console: "ttyAMA0",
        virtio_serial: "virtio-serial-device",
        ..Machine::USUAL
    },
};
