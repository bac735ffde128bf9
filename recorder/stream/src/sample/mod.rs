//! Samples in few bytes.
//!
//! The **delta**: the [`Encoder`] and the [`Decoder`] both remember the stack memory and the
//! registers that they have seen lately, so a sample holds only the words that have changed. A
//! value that was sent not long ago takes two bytes.
//!
//! The **sieve**: a word is sent only if unwinding can need it, which [`Code`] helps to decide. The
//! decoder gives [`DROPPED`] for any other.
//!
//! A sample is, in this order:
//!
//! | Part | Is there |
//! |---|---|
//! | A byte of `flag`s | Always |
//! | The thread and the event | With `TASK` |
//! | The id, the process, the epoch and the ABI word | With `CONTEXT` |
//! | A byte of `extra`s, then the fields that it names | With `EXTRA` |
//! | The time, as the change in the interval between samples | Always |
//! | The ip, as a token | Always |
//! | The pc, as a token | With `PC` |
//! | The stack pointer's change, and the sizes that cannot be guessed | With registers |
//! | A token for each changed register, then for each changed word of the stack, then `END` | With registers |

mod decode;
mod encode;
mod memory;
mod shape;
mod sieve;

pub use decode::{Decoded, Decoder};
pub use encode::Encoder;
pub use shape::Shape;
pub use sieve::{Code, DROPPED};

/// The bits of a sample's first byte. Its upper half has two [`guess`]es.
mod flag {
    pub const TASK: u8 = 1;
    pub const CONTEXT: u8 = 2;
    pub const EXTRA: u8 = 4;
    /// The pc is not the ip.
    pub const PC: u8 = 8;
    pub const GUESS_SHIFTS: [u32; 2] = [4, 6];
}

/// The bits of the byte of extras. The lowest three say which of the plain fields have changed.
mod extra {
    pub const MISC: u8 = 8;
    /// Counter values, a call chain or raw data: their length, and a token for each word.
    pub const LISTS: u8 = 16;
    /// The block of vector registers, in the same way.
    pub const VECTORS: u8 = 32;
}

/// How the dump's `size` or `dyn_size` follows from the thread's last sample.
mod guess {
    pub const SAME: u8 = 0;
    /// It ends at the same address.
    pub const SAME_END: u8 = 1;
    pub const NONE: u8 = 2;
}

/// A token's first byte has one of these in its low five bits. The rest is the number of words that
/// are passed over; at `LONG_GAP` a number follows that adds to it.
mod token {
    /// Up to 15: the high bits of a place in the dictionary. The low byte follows.
    pub const KNOWN: u8 = 0;
    /// Up to 23: which recent value a change is from. The result goes into the dictionary.
    pub const NEW: u8 = 16;
    pub const DROPPED: u8 = 24;
    pub const ZERO: u8 = 25;
    /// A number follows.
    pub const SMALL: u8 = 26;
    /// A distance from the word's own address follows, or for a register from the stack pointer.
    pub const NEAR: u8 = 27;
    pub const END: u8 = 28;
    pub const GAP_SHIFT: u32 = 5;
    pub const LONG_GAP: usize = 7;
}
