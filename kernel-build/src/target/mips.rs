//! MIPS, on the Malta board.

use perf_regs_uapi::{Endian, mips};

use super::{Kbuild, Machine, Target, UserAbi};

const N64: UserAbi = UserAbi {
    toolchain: "mips64el-linux-gnuabi64",
    rust: Some("mips64el-unknown-linux-gnuabi64"),
    gcc_package: "gcc-mips64el-linux-gnuabi64",
    libraries: &[("libc.a", "libc6-dev-mips64el-cross")],
    ..UserAbi::of(&mips::N64_ABI, Endian::Little)
};

const N32: UserAbi = UserAbi {
    toolchain: N64.toolchain,
    cflags: &["-mabi=n32"],
    gcc_package: N64.gcc_package,
    libraries: &[
        ("libc.a", "libc6-dev-mipsn32-mips64el-cross"),
        ("n32/libgcc.a", "libn32gcc-12-dev-mips64el-cross"),
    ],
    ..UserAbi::of(&mips::N32_ABI, Endian::Little)
};

const O32_LITTLE: UserAbi = UserAbi {
    toolchain: "mipsel-linux-gnu",
    rust: Some("mipsel-unknown-linux-gnu"),
    gcc_package: "gcc-mipsel-linux-gnu",
    libraries: &[("libc.a", "libc6-dev-mipsel-cross")],
    ..UserAbi::of(&mips::O32_ABI, Endian::Little)
};

const O32_BIG: UserAbi = UserAbi {
    toolchain: "mips-linux-gnu",
    rust: Some("mips-unknown-linux-gnu"),
    gcc_package: "gcc-mips-linux-gnu",
    libraries: &[("libc.a", "libc6-dev-mips-cross")],
    ..UserAbi::of(&mips::O32_ABI, Endian::Big)
};

const MALTA: Machine = Machine {
    qemu: "qemu-system-mips",
    package: "qemu-system-mips",
    board: "malta",
    cpu: "24Kf",
    max_cpus: 1,
    memory_mib: 256,
    max_memory_mib: 256,
    // QEMU loads it into the first 256 MiB, along with the kernel.
    max_initramfs_mib: 224,
    has_breakpoints: false,
    // Without it the timer runs in a thread of its own, and on a busy host an interrupt can be lost
    // until the counter wraps, 26 s later.
    icount: Some("shift=auto"),
    ..Machine::USUAL
};

pub const MIPS64EL: Target = Target {
    name: "mips64el",
    aliases: &["mips64"],
    description: "MIPS64r2, little-endian",
    registers: &mips::MIPS,
    abis: &[N64, N32, O32_LITTLE],
    kbuild: Kbuild {
        arch: "mips",
        folder: "mips",
        variables: &[],
        fragments: &["malta", "mips64el"],
        debian: None,
        image: "vmlinux",
        signature: &[],
        objects: 920,
    },
    machine: Machine {
        qemu: "qemu-system-mips64el",
        cpu: "MIPS64R2-generic",
        max_memory_mib: 2 << 10,
        ..MALTA
    },
};

pub const MIPS: Target = Target {
    name: "mips",
    aliases: &["mips32", "mipseb"],
    description: "MIPS32r2, big-endian",
    registers: &mips::MIPS,
    abis: &[O32_BIG],
    kbuild: Kbuild {
        arch: "mips",
        folder: "mips",
        variables: &[],
        fragments: &["malta", "mips"],
        debian: None,
        image: "vmlinux",
        signature: &[],
        objects: 900,
    },
    machine: MALTA,
};
