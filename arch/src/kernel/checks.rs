// SPDX-License-Identifier: GPL-2.0-only

//! Fails the build unless Rust and C agree. `frame!` checks `pt_regs`, and `export!` the
//! signatures.

use perf_regs_core::Backend;
use perf_regs_core::stack::Stacks;
use perf_regs_uapi::Abi;
use perf_regs_uapi::sample::field;
use static_assertions::{const_assert, const_assert_eq};

use crate::bindings::layout;
use crate::boundary::sample;
use crate::native::kernel::Native;

same_layout! {
    perf_regs { abi, regs }
    perf_output_handle { size }
    perf_event_attr { sample_type, sample_regs_user, sample_regs_intr }
    perf_sample_data { sample_flags, ip, addr, callchain, br_stack, regs_user, regs_intr }
    perf_callchain_entry { nr }
    perf_branch_stack { nr, entries }
    perf_branch_entry { from, to }
}

macro_rules! same_stacks {
    ($($name:ident),+) => {
        const_assert_eq!(size_of::<Stacks>(), layout::perf_regs_stacks::SIZE);
        $(const_assert_eq!(core::mem::offset_of!(Stacks, $name), layout::perf_regs_stacks::$name);)+
    };
}

same_stacks!(sp, top, interrupted, signal_start, signal_size);

macro_rules! same_fields {
    ($($name:ident),+) => { $(const_assert_eq!(field::$name, layout::sample::$name);)+ };
}

same_fields!(IP, ADDR, CALLCHAIN, BRANCH_STACK, REGS_USER, REGS_INTR);
same_fields!(PHYS_ADDR, AUX, DATA_PAGE_SIZE, CODE_PAGE_SIZE);
// It is the lowest of our own flags.
const_assert!(sample::HAS_VECTORS >= layout::sample::MAX);

const_assert_eq!(Abi::NONE.word(), layout::sample::REGS_ABI_NONE);
const_assert_eq!(Abi::BITS_32.word(), layout::sample::REGS_ABI_32);
const_assert_eq!(Abi::BITS_64.word(), layout::sample::REGS_ABI_64);

const EXTENDED: u64 = layout::EXTENDED_MASK_HIGH << 32 | layout::EXTENDED_MASK_LOW as u32 as u64;
const_assert!(layout::EXTENDED_MASK_IS_FIXED == 0 || Native::ARCH.extended.bits() == EXTENDED);
const_assert!(same_numbers());

/// Whether our table and `asm/perf_regs.h` list the same names with the same numbers.
const fn same_numbers() -> bool {
    let (mut ours, mut theirs) = (Native::ARCH.registers, layout::REGISTERS);
    while let ([register, more_ours @ ..], [(name, number), more_theirs @ ..]) = (ours, theirs) {
        if register.number != *number || !register.name.eq_ignore_ascii_case(name) {
            return false;
        }
        (ours, theirs) = (more_ours, more_theirs);
    }
    ours.is_empty() && theirs.is_empty()
}
