// SPDX-License-Identifier: GPL-2.0-only

//! The symbols that a kernel with vector sampling links too.

use core::ffi::c_int;

use perf_regs_core::vectors;
use perf_regs_uapi::RegMask;
use perf_regs_uapi::sample::field;
use perf_regs_uapi::vector::{Request, Selection};

use crate::bindings::generated as c;
use crate::boundary::ring::Handle;
use crate::boundary::sample::HAS_VECTORS;
use crate::boundary::vectors::{Stopped, prepare, request};
use crate::native::kernel::NativeUnit;

export! {
    fn perf_simd_reg_validate(
        vector_words: u16,
        vectors: u64,
        predicate_words: u16,
        predicates: u32,
    ) -> c_int {
        let request = Request {
            vectors: Selection::new(vectors, vector_words),
            predicates: Selection::new(predicates.into(), predicate_words),
        };
        // SAFETY: Validating asks only what the machine offers.
        let unit = NativeUnit::from(unsafe { Stopped::new() });
        super::exports::answer(vectors::is_valid(&unit, &request))
    }

    fn perf_regs_vectors_fit(attr: *const c::perf_event_attr) -> bool {
        // SAFETY: The caller passes an event's attributes.
        let attr = unsafe { &*attr };
        let has = |field: u64| attr.sample_type & field != 0;
        let dumps =
            [(field::REGS_USER, attr.sample_regs_user), (field::REGS_INTR, attr.sample_regs_intr)];
        let general = dumps.iter().filter(|it| has(it.0)).fold(0, |all, it| all | it.1);
        let blocks = dumps.map(|(dump, _)| has(dump).then(|| request(attr, dump)));
        let chain = if has(field::CALLCHAIN) { attr.sample_max_stack } else { 0 };
        vectors::fits::<NativeUnit>(blocks, RegMask::from_bits(general), chain.into())
    }

    fn perf_regs_prepare_vectors(data: *mut c::perf_sample_data, regs: *mut c::pt_regs) -> bool {
        // SAFETY: The caller passes the sample that it is preparing, and its frame.
        unsafe { prepare(data, regs) }
    }

    fn perf_regs_output_vectors(
        handle: *mut c::perf_output_handle,
        attr: *const c::perf_event_attr,
        data: *const c::perf_sample_data,
        dump: u64,
    ) {
        // SAFETY: The caller has reserved the block as `prepare` decided, and has interrupts off.
        unsafe {
            let ring = Handle::from_raw(handle);
            if (*data).sample_flags & HAS_VECTORS == 0 {
                return vectors::write_none(ring);
            }
            vectors::write(ring, &request(&*attr, dump), &NativeUnit::from(Stopped::new()));
        }
    }
}
