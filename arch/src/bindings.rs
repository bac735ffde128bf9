// SPDX-License-Identifier: GPL-2.0-only

//! Generated code: the kernel's types and prototypes, and its C compiler's view of their layout.

#![allow(dead_code, missing_docs, non_camel_case_types, non_snake_case, non_upper_case_globals)]
#![allow(unsafe_code, unsafe_op_in_unsafe_fn, clippy::all, clippy::undocumented_unsafe_blocks)]

pub mod generated {
    use core::ffi;
    include!(concat!(env!("OUT_DIR"), "/bindings_generated.rs"));
}

pub mod layout {
    include!(concat!(env!("OUT_DIR"), "/layout_generated.rs"));
}
