// SPDX-License-Identifier: GPL-2.0-only

//! `struct pt_regs` as an array of words.
//!
//! The struct has unions, which only unsafe code can read, and they come and go between kernel
//! versions. Its words stay where they are. So a backend names words by the offsets of bindgen's
//! struct, and a kernel build holds each against the offset that the C compiler computed.
//!
//! A kernel build runs bindgen afresh, since the struct depends on the config. The host uses a copy
//! of its output for each target. `make bindings` rewrites those, and `make test` fails if one has
//! drifted from the kernel.

/// Declares `Frame`, and a module `slot` with the index of each named field of `struct pt_regs`.
///
/// `$copy` is the host's copy of the bindings, and `$word` is C's `unsigned long` on that target.
/// A field that bindgen spells differently is given as `name = bindgen's path [+ words]`.
macro_rules! frame {
    (
        $copy:literal, $word:ty:
        $($name:ident $(= $($path:ident).+ $(+ $words:literal)?)?),+ $(,)?
    ) => {
        #[cfg(kernel)]
        use $crate::bindings::generated as bindings;

        #[cfg(not(kernel))]
        #[allow(dead_code, nonstandard_style, unsafe_code, unsafe_op_in_unsafe_fn)]
        #[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
        mod bindings {
            /// C's types at the target's widths, whatever the host's are.
            mod ffi {
                pub type c_uchar = u8;
                pub type c_ushort = u16;
                pub type c_int = i32;
                pub type c_uint = u32;
                pub type c_ulong = $word;
                pub type c_ulonglong = u64;
            }
            include!($copy);
        }

        /// The kernel's `struct pt_regs`, word by word.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct Frame(pub [$word; Frame::WORDS]);

        impl Frame {
            /// How many words it has.
            pub const WORDS: usize = size_of::<bindings::pt_regs>() / size_of::<$word>();

            /// A frame of zeros.
            pub const ZERO: Self = Self([0; Self::WORDS]);
        }

        /// Where each field of `struct pt_regs` is in a [`Frame`].
        #[expect(non_upper_case_globals, reason = "these are the C names")]
        pub mod slot {
            use super::bindings::pt_regs;
            $(
                #[doc = concat!("`pt_regs::", stringify!($name), "`")]
                pub const $name: usize = frame!(@slot $word, $name $(= $($path).+ $(+ $words)?)?);
                #[cfg(kernel)]
                static_assertions::const_assert_eq!(
                    $name * size_of::<$word>(),
                    $crate::bindings::layout::pt_regs::$name
                );
            )+
        }

        #[cfg(kernel)]
        static_assertions::const_assert_eq!(
            size_of::<Frame>(),
            $crate::bindings::layout::pt_regs::SIZE
        );
    };
    (@slot $word:ty, $name:ident) => { frame!(@slot $word, $name = $name) };
    (@slot $word:ty, $name:ident = $($path:ident).+ $(+ $words:literal)?) => {
        core::mem::offset_of!(pt_regs, $($path).+) / size_of::<$word>() $(+ $words)?
    };
}
