//! What the probe knows of each architecture: its kernels, and the cases that only they have.

use crate::case::Case;
use crate::kernel::{Kernel, UserAbi};

/// One of an architecture's kernels.
pub struct Port {
    pub kernel: Kernel,
    /// Groups of cases, beside those that every kernel gets.
    pub cases: &'static [&'static [Case]],
}

/// Declares each architecture's module, and lists its kernels.
macro_rules! architectures {
    ($($module:ident: $($port:ident),+;)+) => {
        $(mod $module;)+
        const PORTS: &[Port] = &[$($($module::$port),+),+];
    };
}

architectures! {
    x86: X86_64, I386;
    arm64: ARM64;
    mips: MIPS64, MIPS32;
    riscv: RISCV64;
    arm: ARM, ARMV5;
    powerpc: PPC64LE;
    s390: S390X;
}

const _: () = {
    let mut abis = perf_regs_uapi::UserAbi::ALL;
    while let [abi, rest @ ..] = abis {
        assert!(is_run_by(PORTS, abi.name), "a user ABI of `uapi` has no kernel here");
        abis = rest;
    }
};

const fn is_run_by(ports: &[Port], name: &str) -> bool {
    const fn is_among(abis: &[UserAbi], name: &str) -> bool {
        matches!(abis, [abi, rest @ ..] if abi.name.eq_ignore_ascii_case(name) || is_among(rest, name))
    }
    matches!(ports, [port, rest @ ..] if is_among(port.kernel.abis, name) || is_run_by(rest, name))
}

impl Port {
    /// The one for which `uname -m` prints `machine`.
    pub fn find(machine: &str) -> Option<&'static Self> {
        PORTS.iter().find(|port| port.kernel.machines.contains(&machine))
    }
}
