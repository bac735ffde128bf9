//! The user ABIs. Each is a row of data, and a module that can read its machine code.

#[cfg(test)]
mod tests;

use crate::rule::UnwindAbi;

/// Declares each architecture's module, and lists its ABIs. There must be one for each of `uapi`'s.
macro_rules! architectures {
    ($($module:ident: $($abi:ident),+;)+) => {
        $(pub mod $module;)+
        pub static ALL: [&UnwindAbi; perf_regs_uapi::UserAbi::ALL.len()] = [$($(&$module::$abi),+),+];
    };
}

architectures! {
    x86: X86_64, I386;
    arm64: AARCH64;
    aarch32: AARCH32;
    mips: N64, N32, O32;
    riscv: RV64;
    powerpc: ELFV2;
    s390: Z;
}
