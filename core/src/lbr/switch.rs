// SPDX-License-Identifier: GPL-2.0-only

//! When to save, restore, skip and flush.
//!
//! The perf core pauses the PMU around every change: a switch, a rotation, an event going on or
//! off. All of this runs in such a pause, and [`Cpu::resume`] ends each. A gap shows in one of two
//! ways, so no event needs watching: the ring resumes after a time of recording something else, or
//! a task comes back from a [`Turn`] of which nothing was saved.

use core::cell::Cell;

use super::{Care, Stack};

/// One CPU's ring, while it is paused.
pub trait Hardware {
    /// Copies the entries out, and leaves them in place.
    fn save(&mut self, stack: &mut Stack);
    /// Makes `stack` the only entries.
    fn restore(&mut self, stack: &Stack);
    /// Empties it.
    fn flush(&mut self);
    /// Whether a sleep state may have emptied it since `stack` was saved from it.
    fn wiped(&mut self, stack: &Stack) -> bool;
}

/// What the events that are on a CPU ask of its ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Demand {
    /// The CPU's number.
    pub cpu: u32,
    /// What the hardware is told to record. Entries from one filter are no use under another.
    pub filter: u64,
    /// The greatest that any of the events is due.
    pub care: Care,
}

/// How often a task has left a CPU, counting the switch under way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Turn(pub usize);

/// What is kept for a task. All zeros is one with nothing saved.
#[derive(Clone, Debug, Default)]
pub struct Task {
    saved: bool,
    turn: Turn,
    filter: u64,
    /// The CPU that the stack came from, and its epoch then.
    origin: (u32, u64),
    stack: Stack,
}

/// What is kept for a CPU. All zeros is one that has recorded nothing.
///
/// These are cells because a BPF program that takes a snapshot of the ring resumes it, and may do
/// so from inside any other call.
#[derive(Debug, Default)]
pub struct Cpu {
    /// Advances whenever the ring may have changed.
    epoch: Cell<u64>,
    recording: Cell<bool>,
    filter: Cell<u64>,
    /// In this pause the ring was made right for the current task.
    prepared: Cell<bool>,
}

impl Cpu {
    /// Whether any event was using the ring when it last resumed.
    pub fn is_recording(&self) -> bool {
        self.recording.get()
    }

    /// `task` leaves the CPU.
    pub fn switch_out(&self, ring: &mut impl Hardware, on: Demand, task: &mut Task, turn: Turn) {
        task.saved = on.care >= Care::Carry;
        if task.saved {
            ring.save(&mut task.stack);
            (task.turn, task.filter, task.origin) = (turn, on.filter, (on.cpu, self.epoch.get()));
        }
    }

    /// A task comes on. `task` is `None` if nothing is kept for it.
    pub fn switch_in(
        &self,
        ring: &mut impl Hardware,
        on: Demand,
        task: Option<&mut Task>,
        turn: Turn,
    ) {
        let Some(task) = task.filter(|task| task.is_current(on, turn)) else {
            return self.flush(ring);
        };
        let untouched = task.origin == (on.cpu, self.epoch.get());
        if !untouched || ring.wiped(&task.stack) {
            ring.restore(&task.stack);
        }
        task.saved = false;
        self.prepare();
    }

    /// The current task forks `child`, which has memory of its own and has not run yet.
    pub fn fork(&self, ring: &mut impl Hardware, on: Demand, child: &mut Task) {
        if on.care == Care::Inherit {
            self.switch_out(ring, on, child, Turn(0));
        }
    }

    /// Starts the current task afresh, as after an `exec`.
    pub fn flush(&self, ring: &mut impl Hardware) {
        ring.flush();
        self.prepare();
    }

    /// The pause ends. `on` is `None` if no event uses the ring now.
    pub fn resume(&self, ring: &mut impl Hardware, on: Option<Demand>) {
        if let Some(on) = on {
            let unbroken = self.recording.get() && self.filter.get() == on.filter;
            if !(unbroken || self.prepared.get() || on.care == Care::Guest) {
                ring.flush();
            }
            self.filter.set(on.filter);
            self.touch();
        }
        self.recording.set(on.is_some());
        self.prepared.set(false);
    }

    fn prepare(&self) {
        self.prepared.set(true);
        self.touch();
    }

    fn touch(&self) {
        self.epoch.set(self.epoch.get().wrapping_add(1));
    }
}

impl Task {
    /// Whether the saved stack is still what the ring would hold.
    fn is_current(&self, on: Demand, turn: Turn) -> bool {
        self.saved
            && match on.care {
                Care::Flush => false,
                Care::Carry | Care::Inherit => self.turn == turn && self.filter == on.filter,
                Care::Guest => true,
            }
    }
}
