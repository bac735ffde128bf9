//! Each instruction set: how to compile for it, and how to run the result.

use std::path::Path;
use std::process::Command;

use perf_regs_uapi::{Endian, UserAbi};

pub struct Machine {
    pub name: &'static str,
    abi: &'static str,
    pub endian: Endian,
    /// The compiler, and the options that choose the instruction set.
    pub gcc: &'static str,
    /// What else is usual when size matters.
    pub small: &'static str,
    qemu: &'static str,
    /// The registers in the order of the gdb stub. A number skips that many bytes, and `r1-r31` is
    /// a run.
    gdb: &'static str,
    /// The stub's number for the first of 16 floating-point registers, if a sample has those.
    pub gdb_floating_point: Option<usize>,
    /// The registers in which a call may leave its return address.
    pub links: &'static [&'static str],
    /// The registers that have `clone`'s new stack, and its result.
    pub clone: [&'static str; 2],
    /// The bytes of the instruction that makes a system call.
    pub system_call_size: u64,
    /// A register that C code expects to hold a symbol's address, which start-up code would see to.
    pub preset: Option<[&'static str; 2]>,
}

impl Machine {
    pub fn abi(&self) -> &'static UserAbi {
        UserAbi::ALL.iter().find(|abi| abi.name == self.abi).unwrap()
    }

    pub fn qemu(&self) -> Command {
        let mut words = self.qemu.split(' ');
        let mut program = Path::new(words.next().unwrap()).to_owned();
        // QEMU 7.2 stores only half of each register of a `swm`, which most prologues have.
        if self.name == MICROMIPS.name {
            let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("newer-qemu");
            let fetch = format!("{}/fetch.sh", crate::PROGRAMS);
            crate::run(Command::new(fetch).arg(&folder).args(["backport", "qemu-user"]));
            program = folder.join("usr/bin").join(program);
        }
        let mut command = Command::new(program);
        command.args(words);
        command
    }

    pub fn number(&self, register: &str) -> usize {
        let found = self.abi().registers.register_named(register);
        found.unwrap_or_else(|| panic!("{} has no {register}", self.name)).number as usize
    }

    /// Each one's number in a sample, and in the stub.
    pub fn floating_point(&self) -> impl Iterator<Item = (usize, usize)> {
        let all = |first| (self.number("fp0")..).zip(first..first + 16);
        self.gdb_floating_point.map(all).into_iter().flatten()
    }

    /// Each register's number, and its place in the stub's answer.
    pub fn gdb_offsets(&self) -> Vec<(usize, usize)> {
        let (mut all, mut offset) = (Vec::new(), 0);
        for word in self.gdb.split(' ') {
            if let Ok(skipped) = word.parse::<usize>() {
                offset += skipped;
                continue;
            }
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            for number in self.number(first)..=self.number(last) {
                all.push((number, offset));
                offset += usize::from(self.abi().register_size());
            }
        }
        all
    }
}

pub const X86_64: Machine = Machine {
    name: "x86-64",
    abi: "x86-64",
    endian: Endian::Little,
    gcc: "x86_64-linux-gnu-gcc",
    small: "",
    qemu: "qemu-x86_64",
    gdb: "ax-sp r8-r15 ip",
    gdb_floating_point: None,
    links: &[],
    clone: ["si", "ax"],
    system_call_size: 2,
    preset: None,
};

pub const I386: Machine = Machine {
    name: "i386",
    abi: "i386",
    gcc: "i686-linux-gnu-gcc",
    small: "-fomit-frame-pointer",
    qemu: "qemu-i386",
    gdb: "ax cx dx bx sp bp si di ip",
    clone: ["cx", "ax"],
    ..X86_64
};

pub const AARCH64: Machine = Machine {
    name: "aarch64",
    abi: "aarch64",
    gcc: "aarch64-linux-gnu-gcc",
    small: "-fomit-frame-pointer",
    qemu: "qemu-aarch64 -cpu cortex-a72",
    gdb: "x0-pc",
    links: &["lr"],
    clone: ["x1", "x0"],
    system_call_size: 4,
    ..X86_64
};

pub const ARM: Machine = Machine {
    name: "arm",
    abi: "aarch32",
    gcc: "arm-linux-gnueabihf-gcc -marm",
    qemu: "qemu-arm",
    gdb: "r0-pc",
    links: &["lr"],
    clone: ["r1", "r0"],
    system_call_size: 4,
    ..X86_64
};

pub const THUMB: Machine =
    Machine { name: "thumb", gcc: "arm-linux-gnueabihf-gcc -mthumb", system_call_size: 2, ..ARM };

pub const O32: Machine = Machine {
    name: "o32",
    abi: "o32",
    endian: Endian::Big,
    gcc: "mips-linux-gnu-gcc",
    small: "",
    qemu: "qemu-mips",
    gdb: "4 r1-r31 20 pc",
    gdb_floating_point: None,
    links: &["ra"],
    clone: ["a1", "v0"],
    system_call_size: 4,
    preset: Some(["t9", "_start"]),
};

pub const MIPS16: Machine =
    Machine { name: "mips16", gcc: "mips-linux-gnu-gcc -mips16 -minterlink-compressed", ..O32 };

pub const MICROMIPS: Machine = Machine {
    name: "micromips",
    gcc: "mips-linux-gnu-gcc -mmicromips -minterlink-compressed",
    // QEMU has no CPU with both microMIPS and floating point.
    qemu: "qemu-mips -cpu M14Kc",
    ..O32
};

pub const MIPS32R6: Machine = Machine {
    name: "mips32r6",
    gcc: "mips-linux-gnu-gcc -march=mips32r6 -mfp64 -mnan=2008",
    qemu: "qemu-mips -cpu mips32r6-generic",
    ..O32
};

pub const N64: Machine = Machine {
    name: "n64",
    abi: "n64",
    endian: Endian::Little,
    gcc: "mips64el-linux-gnuabi64-gcc",
    qemu: "qemu-mips64el",
    gdb: "8 r1-r31 40 pc",
    ..O32
};

pub const N32: Machine = Machine {
    name: "n32",
    abi: "n32",
    gcc: "mips64el-linux-gnuabi64-gcc -mabi=n32",
    qemu: "qemu-mipsn32el",
    ..N64
};

pub const MIPS64R6: Machine = Machine {
    name: "mips64r6",
    gcc: "mips64el-linux-gnuabi64-gcc -march=mips64r6 -mnan=2008",
    qemu: "qemu-mips64el -cpu I6400",
    ..N64
};

pub const RISCV64: Machine = Machine {
    name: "riscv64",
    abi: "rv64",
    gcc: "riscv64-linux-gnu-gcc",
    small: "-msave-restore",
    qemu: "qemu-riscv64",
    gdb: "8 ra-t6 pc",
    links: &["ra", "t0"],
    clone: ["a1", "a0"],
    system_call_size: 4,
    preset: Some(["gp", "__global_pointer$"]),
    ..X86_64
};

pub const PPC64LE: Machine = Machine {
    name: "ppc64le",
    abi: "elfv2",
    gcc: "powerpc64le-linux-gnu-gcc",
    qemu: "qemu-ppc64le",
    gdb: "r0-r31 nip 12 link ctr",
    links: &["link"],
    clone: ["r4", "r3"],
    system_call_size: 4,
    ..X86_64
};

pub const S390X: Machine = Machine {
    name: "s390x",
    abi: "s390x",
    endian: Endian::Big,
    gcc: "s390x-linux-gnu-gcc",
    small: "",
    qemu: "qemu-s390x",
    gdb: "8 pc r0-r15",
    gdb_floating_point: Some(35),
    links: &["r14"],
    clone: ["r2", "r2"],
    system_call_size: 2,
    preset: None,
};
