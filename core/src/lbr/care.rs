// SPDX-License-Identifier: GPL-2.0-only

//! Which events have their entries carried.

/// The bits of `perf_event_attr::branch_sample_type` that bear on it.
pub mod branch {
    /// Branches in user mode.
    pub const USER: u64 = 1 << 0;
    /// Branches in the kernel.
    pub const KERNEL: u64 = 1 << 1;
    /// Open calls, in place of recent branches.
    pub const CALL_STACK: u64 = 1 << 11;
}

/// `perf_regs.lbr=` on the kernel command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Carry only call stacks.
    CallStack,
    /// Carry user-only events in the other branch modes too.
    All,
}

/// An event that uses the ring.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    /// Its `branch_sample_type`.
    pub branches: u64,
    /// It follows a task, not a CPU or a cgroup.
    pub per_task: bool,
    /// Its group logs counts in the entries, which mean nothing once the counters are reassigned.
    pub logs_counters: bool,
    /// It is the event with which KVM lends the ring to a guest.
    pub guest: bool,
}

/// What becomes of an event's entries. Of the events that share a ring, the greatest decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Care {
    /// A switch flushes them.
    Flush,
    /// They follow the task.
    Carry,
    /// They follow the task, and a forked child starts with them.
    Inherit,
    /// They follow the task and are never judged stale: the guest programs the ring, not we.
    Guest,
}

impl Event {
    /// This event, where the kernel has given every task storage for its sake, as Linux 6.18 does.
    /// A CPU-wide call stack then follows each task, as if the event were the task's own.
    #[must_use]
    pub fn with_data_for_every_task(self) -> Self {
        Self { per_task: self.per_task || self.branches & branch::CALL_STACK != 0, ..self }
    }

    /// What this event is due.
    pub fn care(&self, scope: Scope) -> Care {
        let has = |bit| self.branches & bit != 0;
        if !self.per_task || !has(branch::USER) || self.logs_counters {
            return Care::Flush;
        }
        match (has(branch::CALL_STACK), has(branch::KERNEL)) {
            (true, _) if self.guest => Care::Guest,
            (true, false) => Care::Inherit,
            // A child never returns through the kernel's calls that led to its fork.
            (true, true) => Care::Carry,
            (false, false) if scope == Scope::All => Care::Carry,
            (false, _) => Care::Flush,
        }
    }
}
