// SPDX-License-Identifier: GPL-2.0-only

//! What an NMI can trust of the task's user frame. No other interrupt can come while the entry code
//! is at work, so no other can find the frame half written, or left over from the last entry.

/// The code that the NMI interrupted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// Anything else.
    Other,
    /// The entry code, unless it is one of the following.
    Entry,
    /// The first instructions of a system call, where sp is still whatever the task made it.
    SyscallGap,
    /// The rest of the 64-bit system call's entry code, on the way in or out.
    Syscall,
    /// The last instructions on the way back to user mode.
    Return,
}

/// The stack that the interrupted sp points into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stack {
    /// An exception's, the task's user stack, or none.
    Other,
    /// The task's kernel stack, which has the user frame at its end.
    Task,
    /// This CPU's stack for interrupts.
    Interrupt,
    /// This CPU's small stack for entering and leaving the kernel.
    Trampoline,
}

/// Where an NMI found the kernel.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// What its ip is in.
    pub code: Code,
    /// What its sp is in.
    pub stack: Stack,
    /// How many bytes its sp lies below the user frame. Inside the frame, this is negative.
    pub below_frame: isize,
}

/// The 32-bit kernel.
#[cfg(any(not(kernel), target_arch = "x86"))]
pub mod bits32 {
    use super::{Code, Place, Stack};
    use crate::x86::i386::{Frame, slot};

    /// Whether `user` is this entry's frame, and whole.
    ///
    /// The entry code moves sp below the frame before it copies the frame there, and an NMI that
    /// comes earlier even runs its handler in that place. So nothing in that code can be trusted.
    pub fn is_whole(user: &Frame, place: Place) -> bool {
        let past_entry = match (place.code, place.stack) {
            (Code::Other, Stack::Task) => place.below_frame > 0,
            (Code::Other, Stack::Interrupt) => true,
            _ => false,
        };
        // SYSENTER saves neither ip nor sp. They are 0 until C code has filled them in, ip last.
        past_entry && user.0[slot::ip] != 0
    }
}

/// The 64-bit kernel.
#[cfg(any(not(kernel), target_arch = "x86_64"))]
pub mod bits64 {
    use super::{Code, Place, Stack};
    use crate::x86::x86_64::{Frame, slot};

    /// `__KERNEL_DS`. After an exception from user mode, the kernel's ss is 0 instead.
    pub const KERNEL_DS: u64 = 0x18;

    /// Where the kernel has its stacks, with four levels of page tables or five.
    const KERNEL_STACKS: core::ops::Range<u64> = 0xff00_0000_0000_0000..0xffff_ffff_0000_0000;

    /// Whether `user` is this entry's frame, and whole.
    ///
    /// A system call pushes the frame from its end down. An interrupt builds it on another stack,
    /// copies it, and only then moves sp. So the frame is whole once sp has reached its start.
    pub fn is_whole(user: &Frame, place: Place) -> bool {
        let past_entry = match (place.code, place.stack) {
            (Code::SyscallGap, _) => false,
            (Code::Return, _) | (Code::Syscall, Stack::Trampoline) => true,
            (_, Stack::Task) => place.below_frame >= 0,
            (_, Stack::Interrupt) => true,
            (_, Stack::Trampoline | Stack::Other) => false,
        };
        // SYSENTER saves neither ip nor sp. They are 0 until C code has filled them in, ip last.
        past_entry && user.0[slot::ip] != 0 && !is_overwritten(user)
    }

    /// When the IRET to user mode faults, the CPU pushes the kernel's ss and sp over the frame's di
    /// and si. Those two are also the last words that the kernel puts right.
    fn is_overwritten(user: &Frame) -> bool {
        matches!(user.0[slot::di], 0 | KERNEL_DS) && KERNEL_STACKS.contains(&user.0[slot::si])
    }

    /// A whole frame as an NMI reports it: some registers are all ones, as on stock.
    pub fn reported(user: &Frame) -> Frame {
        let mut copy = user.clone();
        for unsaved in [slot::bx, slot::r12, slot::r13, slot::r14, slot::r15] {
            copy.0[unsaved] = u64::MAX;
        }
        for selector in [slot::cs, slot::ss] {
            copy.0[selector] &= u64::from(u16::MAX);
        }
        copy
    }
}
