// SPDX-License-Identifier: GPL-2.0-only

//! The size of a stack dump.

use perf_regs_core::stack::{MARGIN, Stacks, fit};

const TOP: usize = 0x7000_0000;
const REQUEST: usize = 8192;

fn at(sp: usize) -> Stacks {
    Stacks { sp, top: TOP, signal_start: 0, signal_size: 0 }
}

#[test]
fn a_record_is_whole_words_within_16_bits() {
    for other_fields in (8..70_000).step_by(8) {
        for size in [1, 8, 4093, 65_528] {
            let kept = fit(size, other_fields);
            assert!(kept <= size && kept.is_multiple_of(8));
            assert!(kept == 0 || other_fields + 16 + kept <= 0xffff);
            assert!(kept + 8 > size || other_fields + 16 + kept + 8 > 0xffff, "room is wasted");
        }
    }
}

#[test]
fn a_live_dump_ends_just_above_the_top() {
    assert_eq!(at(TOP).in_use(REQUEST), MARGIN);
    assert_eq!(at(TOP - 2048).in_use(REQUEST), 2048 + MARGIN);
    assert_eq!(at(TOP - 2049).in_use(REQUEST), 2056 + MARGIN);
    assert_eq!(at(TOP - REQUEST + 8).in_use(REQUEST), REQUEST);
}

#[test]
fn anywhere_else_the_whole_request_is_taken() {
    for sp in [1, TOP - REQUEST, TOP + 1, usize::MAX] {
        assert_eq!(at(sp).in_use(REQUEST), REQUEST, "{sp:#x}");
    }
    assert_eq!(Stacks { top: 0, ..at(64) }.in_use(REQUEST), REQUEST);
}

#[test]
fn a_signal_stack_counts_only_while_sp_is_on_it() {
    let size = |sp| Stacks { signal_start: 0x1000, signal_size: 0x4000, ..at(sp) }.in_use(REQUEST);
    assert_eq!([0x5000, 0x4c00].map(size), [MARGIN, 0x400 + MARGIN]);
    assert_eq!([0xfff, 0x1000, 0x1001, 0x5001].map(size), [REQUEST; 4]);
    let wrapping = Stacks { signal_start: 8, signal_size: usize::MAX, ..at(16) };
    assert_eq!(wrapping.in_use(REQUEST), REQUEST);
}

#[test]
fn a_signal_stack_just_under_the_threads_hides_no_frame() {
    let stacks = Stacks { signal_start: TOP - 6000, signal_size: 2000, ..at(TOP - 4096) };
    assert_eq!(stacks.in_use(REQUEST), 4096 + MARGIN);
}
