//! Runs a task until enough of its samples have been checked.

use std::collections::BTreeSet;
use std::time::Instant;

use crate::outcome::{PATIENCE, Result, ensure};
use crate::perf::{Sampler, Taken};
use crate::workload::{ROWS, Task, action};

/// Ends a wait for samples that are not coming.
pub struct Budget {
    start: Instant,
    samples: usize,
}

impl Budget {
    /// So many samples without the wanted ones mean that the kernel puts them elsewhere.
    const SAMPLES: usize = 5000;

    pub fn new() -> Self {
        Self { start: Instant::now(), samples: 0 }
    }

    /// Accounts for `samples` more that were looked at, and fails when that or the time is too
    /// much.
    pub fn spend(&mut self, samples: usize, found: usize, wanted: usize) -> Result {
        self.samples += samples;
        ensure!(
            found >= wanted || (self.samples < Self::SAMPLES && self.start.elapsed() < PATIENCE),
            "too few samples",
            "{found} of {} samples were of the kind to check, and {wanted} are needed",
            self.samples
        );
        Ok(())
    }
}

/// Spinning rounds are short and seldom sampled. The other kinds give a sample each.
fn batch(actions: u64) -> usize {
    match actions & (action::SPIN | action::SIGNAL) {
        0 => ROWS,
        action::SPIN => 2000,
        _ => 100,
    }
}

/// Repeats `actions` until `check` has passed samples of many different rows. It returns a
/// sample's row, or `None` for a sample from elsewhere in the workload.
pub fn collect(
    task: &mut Task,
    sampler: &mut Sampler,
    actions: u64,
    mut check: impl FnMut(&Taken) -> Result<Option<usize>>,
) -> Result {
    let mut rows = BTreeSet::new();
    // Over half of the rows, so every register is seen with each sign bit both set and clear.
    until(task, sampler, actions, ROWS / 2 + 1, |taken| {
        Ok(check(taken)?.is_some_and(|row| rows.insert(row)))
    })
}

/// Repeats `actions` until `check` has returned true for a few samples.
pub fn collect_few(
    task: &mut Task,
    sampler: &mut Sampler,
    actions: u64,
    check: impl FnMut(&Taken) -> Result<bool>,
) -> Result {
    until(task, sampler, actions, 8, check)
}

fn until(
    task: &mut Task,
    sampler: &mut Sampler,
    actions: u64,
    wanted: usize,
    mut check: impl FnMut(&Taken) -> Result<bool>,
) -> Result {
    let (mut budget, mut found) = (Budget::new(), 0);
    while found < wanted {
        task.run(actions, batch(actions))?;
        let samples = sampler.drain(|taken| check(taken).map(|hit| found += usize::from(hit)))?;
        budget.spend(samples, found, wanted)?;
    }
    Ok(())
}
