// SPDX-License-Identifier: GPL-2.0-only

//! Registers Rust functions with KUnit. A failed expectation is reported, and the case goes on.

use core::ffi::CStr;
use core::panic::Location;

/// bindgen's view of `kunit_helpers.h`.
#[allow(
    dead_code,
    nonstandard_style,
    unsafe_op_in_unsafe_fn,
    clippy::all,
    clippy::undocumented_unsafe_blocks
)]
pub mod c {
    use core::ffi;

    pub use perf_regs_arch::kernel::c::*;
    include!(concat!(env!("OUT_DIR"), "/kunit_generated.rs"));
}

/// The running case.
///
/// # Invariants
///
/// The pointer is the one that KUnit gave the case, which has not returned.
pub struct Test(*mut c::kunit);

impl Test {
    /// Fails the case unless the two are equal. `what` and `number` say which value it is.
    #[track_caller]
    pub fn equal(
        &self,
        what: &str,
        number: u32,
        actual: impl Into<u64>,
        expected: impl Into<u64>,
    ) -> bool {
        let (actual, expected, caller) = (actual.into(), expected.into(), Location::caller());
        if actual != expected {
            let mismatch = c::mismatch {
                file: caller.file().as_ptr().cast(),
                file_length: caller.file().len() as i32,
                what: what.as_ptr().cast(),
                what_length: what.len() as i32,
                line: caller.line() as i32,
                number: number as i32,
                expected,
                actual,
            };
            // SAFETY: By the invariant. The strings come with their lengths.
            unsafe { c::perf_regs_test_fail(self.0, &mismatch) };
        }
        actual == expected
    }

    /// Fails the case unless `holds`.
    #[track_caller]
    pub fn that(&self, what: &str, holds: bool) -> bool {
        self.equal(what, 0, holds, true)
    }

    /// Declares that the kernel must warn during this case. Any other case fails if it does.
    pub fn expect_warning(&self) {
        // SAFETY: By the invariant.
        unsafe { c::perf_regs_test_expect_warning(self.0) }
    }
}

/// A function that is a case.
pub trait Case {
    const NAME: &CStr;
    fn run(test: &Test);
}

pub const fn case<C: Case>() -> c::kunit_case {
    extern "C" fn run<C: Case>(test: *mut c::kunit) {
        C::run(&Test(test));
    }
    c::kunit_case { run_case: Some(run::<C>), name: C::NAME.as_ptr(), ..END }
}

/// What ends a list of cases.
// SAFETY: C leaves all of it zero.
pub const END: c::kunit_case = unsafe { core::mem::zeroed() };

pub const fn suite(name: &str, cases: *mut c::kunit_case) -> c::kunit_suite {
    // SAFETY: C leaves all but the name and the cases zero.
    let mut suite = c::kunit_suite { test_cases: cases, ..unsafe { core::mem::zeroed() } };
    let mut i = 0;
    while i < name.len() {
        suite.name[i] = name.as_bytes()[i] as _;
        i += 1;
    }
    suite
}

/// Declares the suite `$name`, whose cases are functions of a [`Test`], and runs them in order.
macro_rules! kunit_suite {
    ($name:literal: $($(#[$cfg:meta])? $module:ident::$case:ident,)+) => {
        #[expect(unsafe_code, reason = "KUnit finds suites through a linker section")]
        const _: () = {
            use $crate::kunit::{self, Case, Test, c};

            const LIST: &[c::kunit_case] = &[$($(#[$cfg])? {
                struct This;
                impl Case for This {
                    const NAME: &core::ffi::CStr = match core::ffi::CStr::from_bytes_with_nul(
                        concat!(stringify!($case), "\0").as_bytes(),
                    ) {
                        Ok(name) => name,
                        Err(_) => unreachable!(),
                    };
                    fn run(test: &Test) {
                        $module::$case(test);
                    }
                }
                kunit::case::<This>()
            },)+ kunit::END];

            // KUnit writes its results into both. Rust never touches them again.
            static mut CASES: [c::kunit_case; LIST.len()] = *LIST.first_chunk().unwrap();
            static mut SUITE: c::kunit_suite = kunit::suite($name, (&raw mut CASES).cast());

            #[used]
            #[unsafe(link_section = ".kunit_test_suites")]
            static mut ENTRY: *mut c::kunit_suite = &raw mut SUITE;
        };
    };
}
