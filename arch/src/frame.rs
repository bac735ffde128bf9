// SPDX-License-Identifier: GPL-2.0-only

//! `struct pt_regs` as an array of words.
//!
//! The struct has unions, which only unsafe code can read, and they come and go between kernel
//! versions. Its words stay where they are. So a backend names words by the offsets of bindgen's
//! struct, and a kernel build holds each against the offset that the C compiler computed.

/// Declares `Frame`, and a module `slot` with the index of each named field of `$bindings::pt_regs`.
///
/// A field that bindgen spells differently is given as `name = bindgen's path [+ words]`.
macro_rules! frame {
    ($bindings:ident, $word:ty: $($name:ident $(= $($path:ident).+ $(+ $words:literal)?)?),+ $(,)?) => {
        /// The kernel's `struct pt_regs`, word by word.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct Frame(pub [$word; Frame::WORDS]);

        impl Frame {
            /// How many words it has.
            pub const WORDS: usize = size_of::<$crate::bindings::$bindings::pt_regs>() / size_of::<$word>();

            /// A frame of zeros.
            pub const ZERO: Self = Self([0; Self::WORDS]);
        }

        /// Where each field of `struct pt_regs` is in a [`Frame`].
        #[expect(non_upper_case_globals, reason = "these are the C names")]
        pub mod slot {
            use $crate::bindings::$bindings::pt_regs;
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
        static_assertions::const_assert_eq!(size_of::<Frame>(), $crate::bindings::layout::pt_regs::SIZE);
    };
    (@slot $word:ty, $name:ident) => { frame!(@slot $word, $name = $name) };
    (@slot $word:ty, $name:ident = $($path:ident).+ $(+ $words:literal)?) => {
        core::mem::offset_of!(pt_regs, $($path).+) / size_of::<$word>() $(+ $words)?
    };
}
