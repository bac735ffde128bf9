// SPDX-License-Identifier: GPL-2.0-only

//! A task's entries in memory, and their way out of and into a ring.

/// The most entries that any CPU has.
pub const MAX_DEPTH: usize = 32;

/// One branch, in the hardware's own encoding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// Its source. 0 marks an empty slot.
    pub from: u64,
    /// Its target.
    pub to: u64,
    /// Its info word, where the CPU has them.
    pub info: u64,
}

/// Slots that turn: each branch advances the top-of-stack and goes into the slot that it names.
pub trait Ring {
    /// How many slots there are: a power of two, at most [`MAX_DEPTH`].
    fn depth(&self) -> usize;
    /// The slot of the newest entry.
    fn top(&mut self) -> usize;
    /// Moves the top-of-stack. Returns false, at no cost, where it is read-only.
    fn set_top(&mut self, slot: usize) -> bool;
    /// The entry in `slot`, unless it is empty.
    fn read(&mut self, slot: usize) -> Option<Entry>;
    /// Fills `slot`, or with the default entry empties it.
    fn write(&mut self, slot: usize, entry: &Entry);
}

/// Saved entries, newest first. All zeros is the empty stack.
#[derive(Clone, Debug, Default)]
pub struct Stack {
    /// The top-of-stack when they were saved.
    pub top: usize,
    /// The hardware's filter, where nobody else would put it back.
    pub select: u64,
    len: usize,
    entries: [Entry; MAX_DEPTH],
}

impl Stack {
    /// The entries, newest first.
    pub fn entries(&self) -> &[Entry] {
        self.entries.get(..self.len).unwrap_or_default()
    }

    /// Replaces the entries with those that `read` gives for each age, up to the first gap.
    pub fn fill(&mut self, depth: usize, mut read: impl FnMut(usize) -> Option<Entry>) {
        self.len = 0;
        for place in self.entries.iter_mut().take(depth) {
            let Some(entry) = read(self.len) else { break };
            *place = entry;
            self.len += 1;
        }
    }

    /// Copies `ring`'s entries here.
    pub fn save(&mut self, ring: &mut impl Ring) {
        let (top, depth) = (ring.top(), ring.depth());
        self.top = top;
        self.fill(depth, |age| ring.read(below(top, age, depth)));
    }

    /// Makes these the only entries of `ring`.
    ///
    /// The top-of-stack goes back too where it can, since `perf report --stitch-lbr` and KVM's
    /// guests compare it from one look to the next.
    pub fn restore(&self, ring: &mut impl Ring) {
        let top = if ring.set_top(self.top) { self.top } else { ring.top() };
        let depth = ring.depth();
        for age in 0..depth {
            let entry = self.entries().get(age).copied().unwrap_or_default();
            ring.write(below(top, age, depth), &entry);
        }
    }
}

fn below(top: usize, age: usize, depth: usize) -> usize {
    top.wrapping_sub(age) & depth.wrapping_sub(1)
}
