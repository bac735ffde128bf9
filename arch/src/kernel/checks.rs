// SPDX-License-Identifier: GPL-2.0-only

//! Fails the build unless Rust and C agree. `frame!` checks `pt_regs`, and `export!` the signatures.

use core::mem::offset_of;

use perf_regs_core::Backend;
use perf_regs_uapi::Abi;
use perf_regs_uapi::sample::field;
use static_assertions::{const_assert, const_assert_eq};

use super::{Native, c, sample};
use crate::bindings::layout;

/// Holds bindgen's layout of each struct against the one that the kernel's compiler computed.
macro_rules! same_layout {
    ($($type:ident { $($field:ident $(in $union:ident)?),+ })+) => {$(
        const_assert_eq!(size_of::<c::$type>(), layout::$type::SIZE);
        $(const_assert_eq!(offset_of!(c::$type, $($union.)? $field), layout::$type::$field);)+
    )+};
}

same_layout! {
    perf_regs { abi, regs }
    perf_output_handle { size, addr in __bindgen_anon_2 }
    perf_event_attr { sample_type, sample_regs_user, sample_regs_intr }
    perf_sample_data { sample_flags, ip, addr, callchain, br_stack, regs_user, regs_intr }
    perf_callchain_entry { nr }
    perf_branch_stack { nr, entries }
    perf_branch_entry { from, to }
    perf_regs_stacks { sp, top, signal_start, signal_size }
}

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
same_layout!(x86_perf_regs { regs, xmm_regs });

#[cfg(kernel_lbr)]
same_layout! {
    perf_regs_lbr_hw {
        depth, top, from, to, info, task_offset,
        architectural, packed, has_info, sign_quirk, xsaves, lost_in_sleep, top_writable
    }
    perf_regs_lbr_driver { filter, cpu, events, in_use, enabled, guest_select }
    perf_regs_lbr_event { branches, uses_ring, per_task, logs_counters, guest }
    perf_regs_lbr_cpu { words }
}

macro_rules! same_fields {
    ($($name:ident),+) => { $(const_assert_eq!(field::$name, layout::sample::$name);)+ };
}

same_fields!(IP, ADDR, CALLCHAIN, BRANCH_STACK, REGS_USER, REGS_INTR);
same_fields!(PHYS_ADDR, DATA_PAGE_SIZE, CODE_PAGE_SIZE);
const_assert!(sample::BLANK_INTR >= layout::sample::MAX && sample::PC_IS_IP >= layout::sample::MAX);

const_assert_eq!(Abi::NONE.word(), layout::sample::REGS_ABI_NONE);
const_assert_eq!(Abi::BITS_32.word(), layout::sample::REGS_ABI_32);
const_assert_eq!(Abi::BITS_64.word(), layout::sample::REGS_ABI_64);

const_assert_eq!(Native::ARCH.extended.bits() as u32, layout::EXTENDED_MASK_LOW as u32);
const_assert_eq!((Native::ARCH.extended.bits() >> 32) as u32, layout::EXTENDED_MASK_HIGH as u32);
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
