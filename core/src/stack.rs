// SPDX-License-Identifier: GPL-2.0-only

//! How much of the user stack a `STACK_USER` dump takes. Stacks grow down, and sizes are in bytes.

/// The largest multiple of 8 that a record's 16-bit size can hold.
const LONGEST_RECORD: usize = 65528;
/// A dump has its size before it, and the number of bytes that could be read after it.
const SIZE_WORDS: usize = 16;

/// What a live dump takes above the top. A thread's first function may keep its arguments there,
/// or pop them off and build its frame in their place.
pub const MARGIN: usize = 128;

/// The most of `size` that leaves a record whole words, with room for its `other_fields`.
#[inline]
pub fn fit(size: usize, other_fields: usize) -> usize {
    size.min((LONGEST_RECORD - SIZE_WORDS).saturating_sub(other_fields)) & !7
}

/// A task's stack pointer, and the stacks of its that the kernel knows.
#[derive(Clone, Copy, Debug)]
pub struct Stacks {
    /// The stack pointer.
    pub sp: usize,
    /// The stack pointer with which `exec` or `clone` started the task.
    pub top: usize,
    /// The lowest address of its signal stack.
    pub signal_start: usize,
    /// The size of its signal stack; 0 if it has none.
    pub signal_size: usize,
}

impl Stacks {
    /// How much of a dump of `size` is needed to reach the top of the stack in use. On a stack that
    /// the kernel does not know, such as a coroutine's, that is all of it.
    #[inline]
    pub fn in_use(&self, size: usize) -> usize {
        let to_top = self.top.checked_sub(self.sp).filter(|&distance| distance < size);
        // With both in reach take the farther, since the frames that the signal interrupted may
        // lie between the two.
        match to_top.max(self.distance_to_signal_end()) {
            Some(distance) if distance < size => size.min((distance + MARGIN + 7) & !7),
            _ => size,
        }
    }

    fn distance_to_signal_end(&self) -> Option<usize> {
        let free = self.sp.checked_sub(self.signal_start).filter(|&free| free > 0)?;
        self.signal_size.checked_sub(free)
    }
}
