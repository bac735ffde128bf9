// SPDX-License-Identifier: GPL-2.0-only

//! The size of a stack dump.

use perf_regs_core::stack::{MARGIN, RED_ZONE, Stacks};

const TOP: usize = 0x7000_0000;
const REQUEST: usize = 8192;

fn at(sp: usize) -> Stacks {
    Stacks { sp, top: TOP, interrupted: 0, signal_start: 0, signal_size: 0 }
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
    let stacks = in_handler(TOP - 100, TOP - 4000, false, 96);
    assert_eq!(stacks.in_use(REQUEST), 4096 + MARGIN);
}

/// A task that a signal took from `sp` to a signal stack that has this `end`, and is `depth` into
/// it.
fn in_handler(sp: usize, end: usize, disarms: bool, depth: usize) -> Stacks {
    let mut stacks = Stacks { signal_start: end - 2000, signal_size: 2000, ..at(sp) };
    stacks.enter_handler(disarms);
    Stacks { sp: end - depth, signal_size: if disarms { 0 } else { 2000 }, ..stacks }
}

#[test]
fn a_signal_stack_is_a_top_only_if_the_interrupted_frames_are_out_of_reach() {
    let (end, depth) = (0x10_0000, 512);
    let size = |sp| in_handler(sp, end, false, depth).in_use(REQUEST);
    let reach = end - depth + REQUEST + RED_ZONE;
    assert_eq!([TOP - 64, reach].map(size), [depth + MARGIN; 2]);
    // The lowest of these is a coroutine that may have the signal stack among its variables.
    assert_eq!([reach - 8, end + 64, end - 4000].map(size), [REQUEST; 3]);

    let above_the_thread = |sp| in_handler(sp, TOP + 0x8000, false, depth).in_use(REQUEST);
    assert_eq!([TOP - 64, TOP + 0x8040].map(above_the_thread), [depth + MARGIN, REQUEST]);
}

#[test]
fn a_disarmed_signal_stack_under_the_top_hides_no_coroutine_above_it() {
    let size = |sp| in_handler(sp, TOP - 4000, true, 96).in_use(REQUEST);
    assert_eq!([TOP - 64, TOP + 64, 2 * TOP].map(size), [4096 + MARGIN, REQUEST, 4096 + MARGIN]);
}

#[test]
fn a_nested_signal_keeps_the_note_of_the_first() {
    let mut stacks = in_handler(0x10_0040, 0x10_0000, false, 512);
    stacks.enter_handler(false);
    assert_eq!(stacks.interrupted, 0x10_0040);
}

#[test]
fn a_child_that_starts_on_its_parents_stack_shares_its_top() {
    let sp = TOP - 0x2_0000;
    let shared = [sp, sp - 256, sp + 4096, TOP];
    assert_eq!(shared.map(|child| at(sp).is_new_stack(child)), [false; 4]);
    assert_eq!([sp - 4096, TOP + 8, 0x1000].map(|child| at(sp).is_new_stack(child)), [true; 3]);
    assert!(at(0x1000).is_new_stack(TOP / 2), "a coroutine may make threads too");
}

#[test]
fn the_margin_holds_the_save_area_of_s390() {
    assert!(at(TOP).in_use(REQUEST) >= 160);
}
