// SPDX-License-Identifier: GPL-2.0-only

//! The symbols that the kernel links. `linux/perf_regs.h` and `linux/perf_regs_rust.h` declare
//! them, and say what their callers must pass.

use core::ffi::{c_int, c_ulong};

use perf_regs_core::stack::Stacks;
use perf_regs_core::{Backend, BadIndex, dump};
use perf_regs_uapi::{Abi, RegMask};

use crate::bindings::generated as c;
use crate::bindings::layout::EINVAL;
use crate::boundary::ring::Handle;
use crate::boundary::{Port, port, sample, skid};
use crate::native::kernel::Native;

export! {
    fn perf_reg_value(regs: *mut c::pt_regs, index: c_int) -> u64 {
        let wanted = RegMask::from_bits(1u64.wrapping_shl(index.cast_unsigned()));
        // SAFETY: The caller passes a stopped frame, and asks for xmm only in a driver's.
        let value = unsafe { Native::at(regs, wanted).value(Native::frame(regs), index) };
        value.unwrap_or_else(|BadIndex| {
            // SAFETY: The helper has no precondition.
            unsafe { c::perf_regs_helper_warn_bad_index() };
            0
        })
    }

    #[cfg(not(kernel_regparm))]
    fn perf_reg_validate(mask: u64) -> c_int {
        validate(mask)
    }

    fn perf_reg_abi(task: *mut c::task_struct) -> u64 {
        // SAFETY: The caller passes a live task.
        unsafe { Native::task_abi(task) }.word()
    }

    fn perf_get_regs_user(out: *mut c::perf_regs, regs: *mut c::pt_regs) {
        // SAFETY: The caller passes the interrupted frame, and a place for the result.
        unsafe { out.write(port::user_regs::<Native>(Native::frame(regs))) }
    }

    fn perf_regs_output(
        handle: *mut c::perf_output_handle,
        regs: *const c::perf_regs,
        mask: *const u64,
    ) {
        // SAFETY: The caller has reserved the dump, and passes an event's mask with its frame.
        unsafe {
            let (ring, c::perf_regs { abi, regs }) = (Handle::from_raw(handle), regs.read());
            match Abi::from_word(abi) {
                Abi::NONE => dump::write_none(ring),
                abi => {
                    let mask = RegMask::from_bits(*mask);
                    dump::write(ring, abi, mask, Native::at(regs, mask), Native::frame(regs));
                }
            }
        }
    }

    fn perf_regs_output_intr(
        handle: *mut c::perf_output_handle,
        data: *const c::perf_sample_data,
        mask: *const u64,
    ) {
        // SAFETY: As for `perf_regs_output`; `data` is the sample being written.
        unsafe {
            match sample::blank_pc(data) {
                None => perf_regs_output(handle, &raw const (*data).regs_intr, mask),
                Some(pc) => {
                    let abi = Abi::from_word((*data).regs_intr.abi);
                    let mask = RegMask::from_bits(*mask);
                    dump::write_blank::<Native>(Handle::from_raw(handle), abi, mask, pc);
                }
            }
        }
    }

    fn perf_regs_clean_skid(
        attr: *const c::perf_event_attr,
        data: *mut c::perf_sample_data,
        regs: *mut c::pt_regs,
    ) -> *mut c::pt_regs {
        // SAFETY: The caller passes an overflow's event, its unprepared sample and its frame.
        unsafe { skid::clean::<Native>(&*attr, data, regs) }
    }

    fn perf_regs_stack_in_use(size: u32, stacks: *const c::perf_regs_stacks) -> u32 {
        // SAFETY: The caller has filled it in, and `checks` holds the two layouts equal.
        unsafe { &*stacks.cast::<Stacks>() }.in_use(size as usize) as u32
    }

    fn perf_regs_stack_is_new(child_sp: c_ulong, stacks: *const c::perf_regs_stacks) -> bool {
        // SAFETY: As above.
        unsafe { &*stacks.cast::<Stacks>() }.is_new_stack(child_sp as usize)
    }

    fn perf_regs_stack_enter_handler(disarms: bool, stacks: *mut c::perf_regs_stacks) {
        // SAFETY: As above.
        unsafe { &mut *stacks.cast::<Stacks>() }.enter_handler(disarms);
    }
}

/// With `-mregparm=3` gcc passes a `u64` in two registers, where rustc would use the stack.
#[cfg(kernel_regparm)]
#[unsafe(no_mangle)]
extern "C" fn perf_reg_validate(low: u32, high: u32) -> c_int {
    const _: unsafe extern "C" fn(u64) -> c_int = c::perf_reg_validate;
    validate(u64::from(high) << 32 | u64::from(low))
}

fn validate(mask: u64) -> c_int {
    // SAFETY: Validating reads no register, so it needs no frame.
    let backend = unsafe { Native::at(core::ptr::null(), RegMask::EMPTY) };
    answer(backend.validate(RegMask::from_bits(mask)))
}

pub(super) fn answer(is_valid: bool) -> c_int {
    if is_valid { 0 } else { -(EINVAL as c_int) }
}
