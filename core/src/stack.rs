// SPDX-License-Identifier: GPL-2.0-only

//! How much of the user stack a `STACK_USER` dump takes. Stacks grow down, and sizes are in bytes.

/// The largest multiple of 8 that a record's 16-bit size can hold.
const LONGEST_RECORD: usize = 65528;

/// What a live dump takes above the top. A thread's first function may keep its arguments there,
/// and on s390 it saves its registers in the 160 bytes above its stack pointer.
pub const MARGIN: usize = 160;

/// The most that any ABI lets a function keep below its stack pointer, which is PowerPC's.
pub const RED_ZONE: usize = 512;

/// A stack of its own ends at least this far below the stack pointer of the task that makes it.
const SMALLEST_GAP: usize = 4096;
/// The default limit of a stack, and so about the largest array that a task keeps on it.
const LARGEST_STACK: usize = 8 << 20;

/// A task's stack pointer, and what the kernel knows of its stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Stacks {
    /// The stack pointer.
    pub sp: usize,
    /// The stack pointer with which `exec` or `clone` started the task; 0 if it is no safe top.
    pub top: usize,
    /// Where it was when a signal last moved it to the signal stack; 0 if none has.
    pub interrupted: usize,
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
        let to_top = self.top.checked_sub(self.sp);
        let to_end = match self.distance_to_signal_end() {
            None => to_top,
            // The dump could not have the frames that the signal interrupted.
            Some(distance) if self.interrupted_is_beyond(size) => Some(distance),
            // They end under the top, whether that lies above the signal stack or below it.
            Some(distance) if self.interrupted <= self.top => to_top.max(Some(distance)),
            // They are on a stack whose end nobody knows.
            Some(_) => None,
        };
        match to_end {
            Some(distance) if distance < size => size.min((distance + MARGIN + 7) & !7),
            _ => size,
        }
    }

    /// Takes note that a handler with `SA_ONSTACK` is about to run. With `SS_AUTODISARM` the signal
    /// stack `disarms`: the kernel forgets it until the handler returns.
    #[inline]
    pub fn enter_handler(&mut self, disarms: bool) {
        if self.signal_size == 0 || (self.distance_to_signal_end().is_some() && !disarms) {
            return;
        }
        self.interrupted = self.sp;
        // The handler will seem to run on the task's own stack, while its callers lie above that.
        let above_top = self.sp.saturating_sub(self.top);
        if disarms
            && self.signal_start < self.top
            && (1..LONGEST_RECORD + RED_ZONE).contains(&above_top)
        {
            self.top = 0;
        }
    }

    /// Whether a child that `clone` starts at `child_sp` has a stack of its own. If it starts on
    /// its parent's it shares the parent's top, since it may go on in the parent's frames: glibc's
    /// `vfork` passes its own stack pointer, and sandboxes pass a local array and then `longjmp`.
    #[inline]
    pub fn is_new_stack(&self, child_sp: usize) -> bool {
        match child_sp.checked_sub(self.sp) {
            Some(above) => above > LARGEST_STACK || (self.sp..child_sp).contains(&self.top),
            None => self.sp - child_sp >= SMALLEST_GAP,
        }
    }

    fn distance_to_signal_end(&self) -> Option<usize> {
        let free = self.sp.checked_sub(self.signal_start).filter(|&free| free > 0)?;
        self.signal_size.checked_sub(free)
    }

    /// A task that moved to its signal stack by itself has no interrupted frames at all.
    fn interrupted_is_beyond(&self, size: usize) -> bool {
        self.interrupted == 0 || self.interrupted.saturating_sub(self.sp) >= size + RED_ZONE
    }
}
