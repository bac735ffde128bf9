// SPDX-License-Identifier: GPL-2.0-only

//! A live dump has every frame that an unwinder could reach in a full one, wherever a program puts
//! its stacks. This is a model; `cli/tests/live_stacks.rs` plays such layouts in a real kernel.

use std::ops::Range;

use perf_regs_core::stack::Stacks;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const STACK: usize = 8192;
/// The thread's, a coroutine's and two signal stacks.
const STACKS: usize = 4;

/// A task, with the frames that it has on each stack. The innermost come last.
struct Task {
    kernel: Stacks,
    frames: Vec<Range<usize>>,
}

impl Task {
    fn run_on(&mut self, end: usize, depth: usize) {
        self.kernel.sp = end - depth;
        self.frames.push(end - depth..end);
    }

    fn take_signal(&mut self, end: usize, depth: usize, disarms: bool) {
        (self.kernel.signal_start, self.kernel.signal_size) = (end - STACK, STACK);
        self.kernel.enter_handler(disarms);
        self.kernel.signal_size = if disarms { 0 } else { STACK };
        self.run_on(end, depth);
    }

    /// How many bytes of frames an unwinder gets through in a dump of `size`.
    fn unwound(&self, size: usize) -> usize {
        let dump = self.kernel.sp..self.kernel.sp + size;
        let mut bytes = 0;
        for frames in self.frames.iter().rev().take_while(|it| dump.contains(&it.start)) {
            bytes += frames.end.min(dump.end) - frames.start;
            if frames.end > dump.end {
                break;
            }
        }
        bytes
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_layout_loses_a_frame(
        slots in Just(Vec::from_iter(1..=12usize)).prop_shuffle(),
        depths in prop::array::uniform::<_, STACKS>(1..STACK / 8),
        in_coroutine: bool,
        signals in 0..=2usize,
        last_disarms: bool,
        request in prop_oneof![Just(8192usize), Just(32768), Just(65528)],
    ) {
        let stack = |index: usize| (0x10_0000 + slots[index] * STACK, 8 * depths[index]);
        let (top, depth) = stack(0);
        let kernel = Stacks { sp: top, top, interrupted: 0, signal_start: 0, signal_size: 0 };
        let mut task = Task { kernel, frames: Vec::new() };
        task.run_on(top, depth);
        if in_coroutine {
            task.frames.clear();
            task.run_on(stack(1).0, stack(1).1);
        }
        // Only a handler on a disarmed stack can move to another.
        for signal in 1..=signals {
            let (end, depth) = stack(1 + signal);
            task.take_signal(end, depth, signal < signals || last_disarms);
        }
        prop_assert_eq!(task.unwound(task.kernel.in_use(request)), task.unwound(request));
    }
}
