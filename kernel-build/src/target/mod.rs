//! The targets, as data, with a module for each architecture.

use anyhow::{Result, anyhow};
use perf_regs_uapi::{Arch, Endian};

/// Declares each architecture's module, and lists its targets.
macro_rules! architectures {
    ($($module:ident: $($target:ident),+;)+) => {
        $(mod $module;)+

        impl Target {
            /// Every target.
            pub const ALL: &[Self] = &[$($($module::$target),+),+];
        }
    };
}

architectures! {
    x86: X86_64, I386;
    arm64: ARM64;
    mips: MIPS64EL, MIPS;
    riscv: RISCV64;
    arm: ARM;
    powerpc: PPC64LE;
    s390: S390X;
}

const _: () = {
    let mut abis = perf_regs_uapi::UserAbi::ALL;
    while let [abi, rest @ ..] = abis {
        assert!(is_run_by(Target::ALL, abi.name), "a user ABI of `uapi` has no target");
        abis = rest;
    }
};

const fn is_run_by(targets: &[Target], name: &str) -> bool {
    const fn is_among(abis: &[UserAbi], name: &str) -> bool {
        matches!(abis, [abi, rest @ ..] if abi.name.eq_ignore_ascii_case(name) || is_among(rest, name))
    }
    matches!(targets, [target, rest @ ..] if is_among(target.abis, name) || is_run_by(rest, name))
}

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
    /// The architecture's folder in `arch/`, in the kernel and here.
    pub folder: &'static str,
    /// More variables.
    pub variables: &'static [&'static str],
    /// The fragments in `configs/` that follow `common`.
    pub fragments: &'static [&'static str],
    /// Debian's name for the architecture, if `--flavor debian` can use its config.
    pub debian: Option<&'static str>,
    /// The bootable file in the build folder. Its last component is the goal that makes it.
    pub image: &'static str,
    /// What tells that file from other targets' images.
    /// An ELF file needs none.
    pub signature: &'static [Signature],
    /// About how many objects the default config compiles, for the estimate.
    pub objects: u64,
}

/// A part of the header of a kernel image.
#[derive(Debug)]
pub enum Signature {
    /// These bytes are at this offset.
    Bytes(usize, &'static [u8]),
    /// The byte at `offset` has the bits of `mask` as in `value`.
    #[expect(missing_docs, reason = "the line above has them")]
    Bits { offset: usize, mask: u8, value: u8 },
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
    /// Other arguments that the board needs.
    pub arguments: &'static [&'static str],
    /// `-cpu`.
    pub cpu: &'static str,
    /// Other CPUs on which registers are served differently, each with a name for reports.
    pub other_cpus: &'static [(&'static str, &'static str)],
    /// The most CPUs that the kernel's config can use here.
    pub max_cpus: u32,
    /// Guest memory.
    pub memory_mib: u64,
    /// The most that it can have. Our 32-bit kernels have no `HIGHMEM`, and so use only the memory
    /// that they can keep mapped.
    pub max_memory_mib: u64,
    /// The largest initramfs that it can load.
    pub max_initramfs_mib: u64,
    /// Whether the usual CPU has hardware counters that take samples.
    pub has_counters: bool,
    /// The event to record if none is named, where perf's own choice would take no samples.
    pub default_event: Option<&'static str>,
    /// Whether the kernel can watch for writes to an address on it.
    pub has_breakpoints: bool,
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

impl Machine {
    /// QEMU's CPU for a guest whose vector registers are sampled.
    pub fn cpu_with_vectors(&self) -> &'static str {
        self.other_cpus.iter().find(|(name, _)| *name == "vectors").map_or(self.cpu, |it| it.1)
    }

    /// What most boards have in common.
    const USUAL: Self = Self {
        qemu: "",
        package: "",
        board: "",
        arguments: &[],
        cpu: "max",
        other_cpus: &[],
        max_cpus: 8,
        memory_mib: 512,
        max_memory_mib: 255 << 10,
        max_initramfs_mib: 1 << 10,
        has_counters: false,
        default_event: None,
        has_breakpoints: true,
        console: "ttyS0",
        virtio_serial: "virtio-serial-pci",
        icount: None,
    };
}

impl Target {
    /// The targets of a command that names none, and of `make test`.
    pub const DEFAULT: &[Self] = Self::ALL.split_at(5).0;

    /// The rest, whose tools a machine needs only if it asks for them.
    pub const OTHERS: &[Self] = Self::ALL.split_at(5).1;

    /// Looks a target up by its name or an alias, in any letter case.
    pub fn named(name: &str) -> Result<&'static Self> {
        let known =
            |target: &&Self| target.spellings().any(|s| s.eq_ignore_ascii_case(name.trim()));
        Self::ALL.iter().find(known).ok_or_else(|| {
            let nearest = crate::host::nearest(name, Self::ALL.iter().flat_map(Self::spellings));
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
    /// `abi` in one byte order, as yet without a toolchain.
    const fn of(abi: &perf_regs_uapi::UserAbi, endian: Endian) -> Self {
        let elf = ElfKind {
            machine: abi.elf_machine,
            wide: abi.address_size == 8,
            endian,
            flags: abi.elf_flags,
            flag_mask: abi.elf_flag_mask,
        };
        let (toolchain, gcc_package) = ("", "");
        Self {
            name: abi.name,
            toolchain,
            cflags: &[],
            rust: None,
            gcc_package,
            libraries: &[],
            elf,
        }
    }

    /// The name of one of its toolchain's programs, such as `gcc`.
    pub fn tool(&self, name: &str) -> String {
        format!("{}-{name}", self.toolchain)
    }

    /// Its C compiler, with the flags that choose this ABI.
    pub fn gcc(&self) -> std::process::Command {
        let mut gcc = crate::host::process::command(self.tool("gcc"));
        gcc.args(self.cflags);
        gcc
    }

    /// Where its toolchain keeps the library file `name`.
    pub fn library(&self, name: &str) -> Option<std::path::PathBuf> {
        let path = crate::host::process::output(self.gcc().arg(format!("-print-file-name={name}")))
            .ok()?;
        // gcc echoes a name that it cannot find.
        path.starts_with('/').then(|| std::fs::canonicalize(path.trim()).ok())?
    }
}
