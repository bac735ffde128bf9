//! The targets, as data. Nothing else in the tools names an architecture.

use anyhow::{Result, anyhow};
use perf_regs_uapi::{Arch, Endian, arm64, mips, x86};

/// A kernel, the machine that QEMU boots it on, and the programs that it runs.
#[derive(Debug)]
pub struct Target {
    /// Its name on the command line.
    pub name: &'static str,
    /// Other names for it.
    pub aliases: &'static [&'static str],
    /// The kernel, in a few words.
    pub description: &'static str,
    /// Its register numbering.
    pub registers: &'static Arch,
    /// Its user ABIs. The first is the kernel's own, and that compiler builds the kernel.
    pub abis: &'static [UserAbi],
    /// How it is built.
    pub kbuild: Kbuild,
    /// How it is booted.
    pub machine: Machine,
}

/// What the kernel's `make` needs to know.
#[derive(Debug)]
pub struct Kbuild {
    /// `ARCH=`.
    pub arch: &'static str,
    /// More variables.
    pub variables: &'static [&'static str],
    /// The fragments in `configs/` that follow `common`.
    pub fragments: &'static [&'static str],
    /// Debian's name for the architecture, if `--flavor debian` can use its config.
    pub debian: Option<&'static str>,
    /// The bootable file in the build folder. Its last component is the goal that makes it.
    pub image: &'static str,
    /// About how many objects the default config compiles, for the estimate.
    pub objects: u64,
}

/// A QEMU machine.
#[derive(Debug)]
pub struct Machine {
    /// The emulator.
    pub qemu: &'static str,
    /// Its Debian package.
    pub package: &'static str,
    /// `-M`.
    pub board: &'static str,
    /// `-cpu`.
    pub cpu: &'static str,
    /// Other CPUs on which registers are served differently, each with a name for reports.
    pub other_cpus: &'static [(&'static str, &'static str)],
    /// The most CPUs that the kernel's config can use here.
    pub max_cpus: u32,
    /// Guest memory.
    pub memory_mib: u64,
    /// The kernel's name for the serial port.
    pub console: &'static str,
    /// The virtio-serial device that suits the board's bus.
    pub virtio_serial: &'static str,
    /// `-icount`, if the machine needs it even when nothing is being counted.
    pub icount: Option<&'static str>,
}

/// A way to compile programs for a target.
#[derive(Debug)]
pub struct UserAbi {
    /// Its name in reports.
    pub name: &'static str,
    /// The GNU toolchain's triple.
    pub toolchain: &'static str,
    /// What makes that toolchain's gcc choose this ABI.
    pub cflags: &'static [&'static str],
    /// Rust's triple, if it has one.
    pub rust: Option<&'static str>,
    /// The Debian package of the compiler.
    pub gcc_package: &'static str,
    /// The Debian packages of static libraries, each with a file that it brings.
    pub libraries: &'static [(&'static str, &'static str)],
    /// What marks an ELF file as its own.
    pub elf: ElfKind,
}

/// The fields of an ELF header that tell user ABIs apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ElfKind {
    /// `e_machine`.
    pub machine: u16,
    /// Whether the class is 64-bit.
    pub wide: bool,
    /// The byte order.
    pub endian: Endian,
    /// Which of [`ElfKind::flag_mask`] are set in `e_flags`.
    pub flags: u32,
    /// The bits of `e_flags` that name an ABI.
    pub flag_mask: u32,
}

const fn elf(machine: u16, bits: u32, endian: Endian) -> ElfKind {
    ElfKind { machine, wide: bits == 64, endian, flags: 0, flag_mask: 0 }
}

const fn mips_elf(bits: u32, endian: Endian, n32: bool) -> ElfKind {
    const EF_MIPS_ABI2: u32 = 0x20;
    let flags = if n32 { EF_MIPS_ABI2 } else { 0 };
    ElfKind { flags, flag_mask: EF_MIPS_ABI2, ..elf(8, bits, endian) }
}

const X86_64: UserAbi = UserAbi {
    name: "x86-64",
    toolchain: "x86_64-linux-gnu",
    cflags: &[],
    rust: Some("x86_64-unknown-linux-gnu"),
    gcc_package: if cfg!(target_arch = "x86_64") { "gcc" } else { "gcc-x86-64-linux-gnu" },
    libraries: &[(
        "libc.a",
        if cfg!(target_arch = "x86_64") { "libc6-dev" } else { "libc6-dev-amd64-cross" },
    )],
    elf: elf(62, 64, Endian::Little),
};

const I386: UserAbi = UserAbi {
    name: "i386",
    toolchain: "i686-linux-gnu",
    cflags: &[],
    rust: Some("i686-unknown-linux-gnu"),
    gcc_package: "gcc-i686-linux-gnu",
    libraries: &[("libc.a", "libc6-dev-i386-cross")],
    elf: elf(3, 32, Endian::Little),
};

const AARCH64: UserAbi = UserAbi {
    name: "aarch64",
    toolchain: "aarch64-linux-gnu",
    cflags: &[],
    rust: Some("aarch64-unknown-linux-gnu"),
    gcc_package: "gcc-aarch64-linux-gnu",
    libraries: &[("libc.a", "libc6-dev-arm64-cross")],
    elf: elf(183, 64, Endian::Little),
};

const AARCH32: UserAbi = UserAbi {
    name: "aarch32",
    toolchain: "arm-linux-gnueabihf",
    cflags: &[],
    rust: Some("armv7-unknown-linux-gnueabihf"),
    gcc_package: "gcc-arm-linux-gnueabihf",
    libraries: &[("libc.a", "libc6-dev-armhf-cross")],
    elf: elf(40, 32, Endian::Little),
};

const N64: UserAbi = UserAbi {
    name: "n64",
    toolchain: "mips64el-linux-gnuabi64",
    cflags: &[],
    rust: Some("mips64el-unknown-linux-gnuabi64"),
    gcc_package: "gcc-mips64el-linux-gnuabi64",
    libraries: &[("libc.a", "libc6-dev-mips64el-cross")],
    elf: mips_elf(64, Endian::Little, false),
};

const N32: UserAbi = UserAbi {
    name: "n32",
    cflags: &["-mabi=n32"],
    rust: None,
    libraries: &[
        ("libc.a", "libc6-dev-mipsn32-mips64el-cross"),
        ("n32/libgcc.a", "libn32gcc-12-dev-mips64el-cross"),
    ],
    elf: mips_elf(32, Endian::Little, true),
    ..N64
};

const O32_LITTLE: UserAbi = UserAbi {
    name: "o32",
    toolchain: "mipsel-linux-gnu",
    cflags: &[],
    rust: Some("mipsel-unknown-linux-gnu"),
    gcc_package: "gcc-mipsel-linux-gnu",
    libraries: &[("libc.a", "libc6-dev-mipsel-cross")],
    elf: mips_elf(32, Endian::Little, false),
};

const O32_BIG: UserAbi = UserAbi {
    name: "o32",
    toolchain: "mips-linux-gnu",
    cflags: &[],
    rust: Some("mips-unknown-linux-gnu"),
    gcc_package: "gcc-mips-linux-gnu",
    libraries: &[("libc.a", "libc6-dev-mips-cross")],
    elf: mips_elf(32, Endian::Big, false),
};

const PC: Machine = Machine {
    qemu: "qemu-system-x86_64",
    package: "qemu-system-x86",
    // On "pc", ACPI computes the PCI routes in a loop that a KASAN kernel gives up after 30 s.
    board: "q35",
    cpu: "max",
    other_cpus: &[],
    max_cpus: 8,
    memory_mib: 512,
    console: "ttyS0",
    virtio_serial: "virtio-serial-pci",
    icount: None,
};

const MALTA: Machine = Machine {
    qemu: "qemu-system-mips",
    package: "qemu-system-mips",
    board: "malta",
    cpu: "24Kf",
    max_cpus: 1,
    memory_mib: 256,
    // Without it the timer runs in a thread of its own, and on a busy host an interrupt can be lost
    // until the counter wraps, 26 s later.
    icount: Some("shift=auto"),
    ..PC
};

impl Target {
    /// Every target.
    pub const ALL: &[Self] = &[
        Self {
            name: "x86_64",
            aliases: &["amd64", "x86-64", "x64"],
            description: "x86, 64-bit",
            registers: &x86::X86_64,
            abis: &[X86_64, I386],
            kbuild: Kbuild {
                arch: "x86_64",
                variables: &[],
                fragments: &["x86", "x86_64"],
                debian: Some("amd64"),
                image: "arch/x86/boot/bzImage",
                objects: 1030,
            },
            machine: PC,
        },
        Self {
            name: "i386",
            aliases: &["x86", "i686", "ia32"],
            description: "x86, 32-bit",
            registers: &x86::I386,
            abis: &[I386],
            kbuild: Kbuild {
                arch: "i386",
                variables: &[],
                fragments: &["x86", "i386"],
                debian: None,
                image: "arch/x86/boot/bzImage",
                objects: 960,
            },
            // As family 6 this CPU looks like an Athlon, of which the kernel warns if there are two.
            machine: Machine { qemu: "qemu-system-i386", cpu: "max,family=15", ..PC },
        },
        Self {
            name: "arm64",
            aliases: &["aarch64"],
            description: "arm64, with SVE and a PMU",
            registers: &arm64::ARM64,
            abis: &[AARCH64, AARCH32],
            kbuild: Kbuild {
                arch: "arm64",
                variables: &["CROSS_COMPILE_COMPAT=arm-linux-gnueabihf-"],
                fragments: &["arm64"],
                debian: Some("arm64"),
                image: "arch/arm64/boot/Image",
                objects: 720,
            },
            machine: Machine {
                qemu: "qemu-system-aarch64",
                package: "qemu-system-arm",
                // Only this version of the interrupt controller can give pseudo-NMIs.
                board: "virt,gic-version=3",
                // The architected pointer-authentication cipher is slow to emulate.
                cpu: "max,pauth-impdef=on",
                other_cpus: &[("no-sve", "cortex-a72"), ("no-pmu", "max,pauth-impdef=on,pmu=off")],
                console: "ttyAMA0",
                virtio_serial: "virtio-serial-device",
                ..PC
            },
        },
        Self {
            name: "mips64el",
            aliases: &["mips64"],
            description: "MIPS64r2, little-endian",
            registers: &mips::MIPS,
            abis: &[N64, N32, O32_LITTLE],
            kbuild: Kbuild {
                arch: "mips",
                variables: &[],
                fragments: &["malta", "mips64el"],
                debian: None,
                image: "vmlinux",
                objects: 660,
            },
            machine: Machine { qemu: "qemu-system-mips64el", cpu: "MIPS64R2-generic", ..MALTA },
        },
        Self {
            name: "mips",
            aliases: &["mips32", "mipseb"],
            description: "MIPS32r2, big-endian",
            registers: &mips::MIPS,
            abis: &[O32_BIG],
            kbuild: Kbuild {
                arch: "mips",
                variables: &[],
                fragments: &["malta", "mips"],
                debian: None,
                image: "vmlinux",
                objects: 650,
            },
            machine: MALTA,
        },
    ];

    /// Looks a target up by its name or an alias, in any letter case.
    pub fn named(name: &str) -> Result<&'static Self> {
        let known =
            |target: &&Self| target.spellings().any(|s| s.eq_ignore_ascii_case(name.trim()));
        Self::ALL.iter().find(known).ok_or_else(|| {
            let nearest = crate::nearest(name, Self::ALL.iter().flat_map(Self::spellings));
            let nearest = nearest.and_then(|name| Self::named(name).ok()).map_or("", |t| t.name);
            anyhow!(
                "unknown target `{name}`: did you mean `{nearest}`? `perf-regs targets` lists them"
            )
        })
    }

    fn spellings(&self) -> impl Iterator<Item = &'static str> {
        [self.name].into_iter().chain(self.aliases.iter().copied())
    }

    /// The kernel's own ABI.
    pub fn native(&self) -> &'static UserAbi {
        &self.abis[0]
    }
}

impl UserAbi {
    /// The name of one of its toolchain's programs, such as `gcc`.
    pub fn tool(&self, name: &str) -> String {
        format!("{}-{name}", self.toolchain)
    }

    /// Its C compiler, with the flags that choose this ABI.
    pub fn gcc(&self) -> std::process::Command {
        let mut gcc = crate::process::command(self.tool("gcc"));
        gcc.args(self.cflags);
        gcc
    }

    /// Where its toolchain keeps the library file `name`.
    pub fn library(&self, name: &str) -> Option<std::path::PathBuf> {
        let path =
            crate::process::output(self.gcc().arg(format!("-print-file-name={name}"))).ok()?;
        // gcc echoes a name that it cannot find.
        path.starts_with('/').then(|| std::fs::canonicalize(path.trim()).ok())?
    }
}
