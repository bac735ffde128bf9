//! IBM Z, on QEMU's machine with channel I/O.

use perf_regs_uapi::{Endian, s390};

use super::{Kbuild, Machine, Signature, Target, UserAbi};

const ABI: UserAbi = UserAbi {
    toolchain: "s390x-linux-gnu",
    rust: Some("s390x-unknown-linux-gnu"),
    gcc_package: "gcc-s390x-linux-gnu",
    libraries: &[("libc.a", "libc6-dev-s390x-cross")],
    ..UserAbi::of(&s390::S390X_ABI, Endian::Big)
};

pub const S390X: Target = Target {
    name: "s390x",
    aliases: &["s390"],
    description: "IBM Z, big-endian",
    registers: &s390::S390X,
    abis: &[ABI],
    kbuild: Kbuild {
        arch: "s390",
        folder: "s390",
        variables: &[],
        fragments: &["s390x"],
        debian: None,
        image: "arch/s390/boot/bzImage",
        // After its first program status word come two channel commands that read the rest.
        signature: &[Signature::Bytes(8, b"\x02\0\0\x18\x60\0\0\x50\x02\0\0\x68")],
        objects: 810,
    },
    machine: Machine {
        qemu: "qemu-system-s390x",
        package: "qemu-system-misc",
        board: "s390-ccw-virtio",
        has_breakpoints: false,
        console: "ttysclp0",
        virtio_serial: "virtio-serial-ccw",
        ..Machine::USUAL
    },
};
