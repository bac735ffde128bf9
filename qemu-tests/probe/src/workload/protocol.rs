//! The probe's side of `workload/protocol.h`, which describes these.

use std::array;

pub const ROWS: usize = 32;
pub const ROW_BYTES: usize = 512;
pub const COUNT_INSTRUCTIONS: u32 = 4000;

/// What a round does. `workload/windows.inc` has the routines.
pub mod action {
    /// Make the next store to the scratch page fault.
    pub const DISCARD: u64 = 1 << 0;
    pub const SPIN: u64 = 1 << 1;
    pub const SYSCALL: u64 = 1 << 2;
    pub const STORE: u64 = 1 << 3;
    /// Store, with the second argument in sp.
    pub const STRAY: u64 = 1 << 4;
    /// Spin in 32-bit code. Only the x86-64 workload can.
    pub const NARROW: u64 = 1 << 5;
    /// Spin in a signal handler.
    pub const SIGNAL: u64 = 1 << 6;
    /// Fork, and leave the rounds to the child.
    pub const IN_CHILD: u64 = 1 << 7;
    /// Run [`COUNT_INSTRUCTIONS`](super::COUNT_INSTRUCTIONS) instructions.
    pub const COUNT: u64 = 1 << 8;
    /// Start a process that exits at once, and wait for it.
    pub const FORK: u64 = 1 << 9;
    /// The same with a thread.
    pub const CLONE: u64 = 1 << 10;
    /// The same with a new program.
    pub const EXEC: u64 = 1 << 11;
    /// The work of [`SYSCALL`], with a store in place of the call. [`STORE`] also sees to vectors.
    pub const BARE_STORE: u64 = 1 << 12;
}

/// Which stack a child runs on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stack {
    Parents,
    /// [`Hello::thread_stack`], which has room for one task.
    Own,
}

#[derive(Clone, Copy)]
pub enum Command<'a> {
    Load(&'a [u8]),
    Run { actions: u64, rounds: usize },
    Burn { nanoseconds: u64 },
    Time { actions: u64, rounds: usize },
    Exec { path: &'a str },
    Unmap { start: u64, bytes: u64 },
    VectorLength { bytes: u64, is_streaming: bool },
    Vectors { rows: &'a [u8], set: u64 },
    HandOver { flags: i32, stack: Stack },
    Shortest { actions: u64, rounds: usize },
}

impl Command<'_> {
    pub fn encode(self) -> Vec<u8> {
        let (words, payload): ([u64; 3], &[u8]) = match self {
            Self::Load(rows) => ([0, rows.len() as u64, 0], rows),
            Self::Run { actions, rounds } => ([1, actions, rounds as u64], &[]),
            Self::Burn { nanoseconds } => ([2, nanoseconds, 0], &[]),
            Self::Time { actions, rounds } => ([3, actions, rounds as u64], &[]),
            Self::Exec { path } => ([4, path.len() as u64, 0], path.as_bytes()),
            Self::Unmap { start, bytes } => ([5, start, bytes], &[]),
            Self::VectorLength { bytes, is_streaming } => ([6, bytes, is_streaming.into()], &[]),
            Self::Vectors { rows, set } => ([9, (rows.len() / ROWS) as u64, set], rows),
            Self::HandOver { flags, stack } => {
                ([7, flags as u64, (stack == Stack::Own).into()], &[])
            }
            Self::Shortest { actions, rounds } => ([8, actions, rounds as u64], &[]),
        };
        [words.map(u64::to_ne_bytes).as_flattened(), payload].concat()
    }
}

/// The addresses at which the registers hold a row.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    pub start: u64,
    pub end: u64,
}

impl Window {
    pub fn contains(self, pc: u64) -> bool {
        (self.start..=self.end).contains(&pc)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Hello {
    pub spin: Window,
    pub syscall: Window,
    pub store: Window,
    pub stray: Window,
    pub narrow: Window,
    pub rows: u64,
    pub scratch: u64,
    /// Page faults this far apart have different addresses.
    pub stride: u64,
    /// The address of a `timespec` for a short sleep.
    pub nap: u64,
    /// The first sp of a child with a stack of its own.
    pub thread_stack: u64,
    /// The end of the signal stack.
    pub signal_stack: u64,
    pub nr_getppid: u64,
    pub nr_nanosleep: u64,
    pub nr_read: u64,
    pub nr_ioctl: u64,
    pub nr_exit: u64,
}

impl Hello {
    pub fn decode(words: [u64; 21]) -> Self {
        let [spin, syscall, store, stray, narrow] =
            array::from_fn(|i| Window { start: words[2 * i], end: words[2 * i + 1] });
        let [.., rows, scratch, stride, nap, thread_stack, signal_stack, _, _, _, _, _] = words;
        let [.., nr_getppid, nr_nanosleep, nr_read, nr_ioctl, nr_exit] = words;
        Self {
            spin,
            syscall,
            store,
            stray,
            narrow,
            rows,
            scratch,
            stride,
            nap,
            thread_stack,
            signal_stack,
            nr_getppid,
            nr_nanosleep,
            nr_read,
            nr_ioctl,
            nr_exit,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Reply {
    pub result: i64,
    pub nanoseconds: u64,
    pub traps: u64,
    pub trap_addresses: u64,
}

impl Reply {
    pub fn decode([result, nanoseconds, traps, trap_addresses]: [u64; 4]) -> Self {
        Self { result: result as i64, nanoseconds, traps, trap_addresses }
    }
}
