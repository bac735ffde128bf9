// SPDX-License-Identifier: GPL-2.0-only

//! Macros that fail the build unless Rust and C agree. `frame!` does so for `pt_regs`.

/// Defines C functions, and holds each against its prototype in the headers.
macro_rules! export {
    ($(
        $(#[cfg($cfg:meta)])?
        fn $name:ident($($arg:ident: $type:ty),* $(,)?) $(-> $ret:ty)? $body:block
    )+) => {$(
        $(#[cfg($cfg)])?
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $type),*) $(-> $ret)? $body

        $(#[cfg($cfg)])?
        const _: unsafe extern "C" fn($($type),*) $(-> $ret)? = c::$name;
    )+};
}

/// Holds bindgen's layout of each struct against the one that the kernel's compiler computed.
macro_rules! same_layout {
    ($($type:ident { $($field:ident),+ })+) => {$(
        const _: () = {
            use $crate::bindings::{generated as c, layout};
            use static_assertions::const_assert_eq;

            const_assert_eq!(size_of::<c::$type>(), layout::$type::SIZE);
            $(const_assert_eq!(
                core::mem::offset_of!(c::$type, $field),
                layout::$type::$field
            );)+
        };
    )+};
}
