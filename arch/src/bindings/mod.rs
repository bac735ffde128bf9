// SPDX-License-Identifier: GPL-2.0-only

//! Generated code: the kernel's types and prototypes, and its C compiler's view of their layout.
//!
//! A kernel build generates all of it afresh, since `struct pt_regs` depends on the config. On the
//! host, each target's `pt_regs` comes from the file of that name here. `make bindings` rewrites
//! those files, and `make test` fails if one has drifted from the kernel.

#![allow(dead_code, missing_docs, non_camel_case_types, non_snake_case, non_upper_case_globals)]
#![allow(unsafe_code, unsafe_op_in_unsafe_fn, clippy::all, clippy::undocumented_unsafe_blocks)]

macro_rules! pt_regs {
    ($($target:ident: $target_arch:literal, $long:ty;)+) => {$(
        #[cfg(all(kernel, target_arch = $target_arch))]
        pub use generated as $target;

        #[cfg(not(kernel))]
        pub mod $target {
            /// C's types at the target's widths, whatever the host's are.
            mod ffi {
                pub type c_ushort = u16;
                pub type c_int = i32;
                pub type c_uint = u32;
                pub type c_ulong = $long;
                pub type c_ulonglong = u64;
            }
            include!(concat!(stringify!($target), ".rs"));
        }
    )+};
}

pt_regs! {
    x86_64: "x86_64", u64;
    i386: "x86", u32;
    arm64: "aarch64", u64;
    mips64el: "mips64", u64;
    mips: "mips", u32;
}

#[cfg(kernel)]
pub mod generated {
    use core::ffi;
    include!(concat!(env!("PERF_REGS_OBJ"), "/bindings_generated.rs"));
}

#[cfg(kernel)]
pub mod layout {
    include!(concat!(env!("PERF_REGS_OBJ"), "/layout_generated.rs"));
}
