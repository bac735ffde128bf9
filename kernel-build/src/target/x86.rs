//! x86, on a PC.

use perf_regs_uapi::{Endian, x86};

use super::{Kbuild, Machine, Signature, Target, UserAbi};

const WIDE: UserAbi = UserAbi {
    toolchain: "x86_64-linux-gnu",
    rust: Some("x86_64-unknown-linux-gnu"),
    gcc_package: if cfg!(target_arch = "x86_64") { "gcc" } else { "gcc-x86-64-linux-gnu" },
    libraries: &[(
        "libc.a",
        if cfg!(target_arch = "x86_64") { "libc6-dev" } else { "libc6-dev-amd64-cross" },
    )],
    ..UserAbi::of(&x86::X86_64_ABI, Endian::Little)
};

const NARROW: UserAbi = UserAbi {
    toolchain: "i686-linux-gnu",
    rust: Some("i686-unknown-linux-gnu"),
    gcc_package: "gcc-i686-linux-gnu",
    libraries: &[("libc.a", "libc6-dev-i386-cross")],
    ..UserAbi::of(&x86::I386_ABI, Endian::Little)
};

const PC: Machine = Machine {
    qemu: "qemu-system-x86_64",
    package: "qemu-system-x86",
    // On "pc", ACPI computes the PCI routes in a loop that a KASAN kernel gives up after 30 s.
    board: "q35",
    ..Machine::USUAL
};

/// The kernel's `Documentation/arch/x86/boot.rst` describes the header.
const BZIMAGE: Signature = Signature::Bytes(0x202, b"HdrS");

/// The flag `XLF_KERNEL_64`.
const fn is_64_bit(is_set: bool) -> Signature {
    Signature::Bits { offset: 0x236, mask: 1, value: is_set as u8 }
}

pub const X86_64: Target = Target {
    name: "x86_64",
    aliases: &["amd64", "x86-64", "x64"],
    description: "x86, 64-bit",
    registers: &x86::X86_64,
    abis: &[WIDE, NARROW],
    kbuild: Kbuild {
        arch: "x86_64",
        folder: "x86",
        variables: &[],
        fragments: &["x86", "x86_64"],
        debian: Some("amd64"),
        image: "arch/x86/boot/bzImage",
        signature: &[BZIMAGE, is_64_bit(true)],
        objects: 1200,
    },
    machine: PC,
};

pub const I386: Target = Target {
    name: "i386",
    aliases: &["x86", "i686", "ia32"],
    description: "x86, 32-bit",
    registers: &x86::I386,
    abis: &[NARROW],
    kbuild: Kbuild {
        arch: "i386",
        folder: "x86",
        variables: &[],
        fragments: &["x86", "i386"],
        debian: None,
        image: "arch/x86/boot/bzImage",
        signature: &[BZIMAGE, is_64_bit(false)],
        objects: 1150,
    },
    // As family 6 this CPU looks like an Athlon, of which the kernel warns if there are two.
    machine: Machine { qemu: "qemu-system-i386", cpu: "max,family=15", max_memory_mib: 880, ..PC },
};
