//! The contents of frames. Kernel structures in them are in the recorded machine's byte order.

use alloc::vec::Vec;

use crate::frame;
use crate::wire::{Cursor, Field, Garbled, Result, on_the_wire};

on_the_wire! {
    /// What the recorder says, in about this order.
    pub enum Message<'a> {
        /// Where it runs.
        1 => Machine { machine: Machine<'a> },
        /// The next event: its `perf_event_attr`, and its name as perf would give it.
        2 => Event { name: &'a [u8], attr: &'a [u8], tracepoint: Option<Tracepoint<'a>> },
        /// More of the last event's ids, in eight bytes each.
        3 => Ids { ids: &'a [u8] },
        /// The events are on, and the program has been started.
        4 => Started,
        /// The next binary that a task has mapped. They are numbered from 0.
        5 => Binary { path: &'a [u8], build_id: &'a [u8] },
        /// A record that is not a sample. A mapping comes with the number of its binary, if it has
        /// one.
        6 => Record { binary: Option<u32>, record: &'a [u8] },
        /// The rest of the frame is [samples](crate::sample).
        7 => Samples,
        /// Every ring has been read once more.
        8 => Round,
        /// The program wrote this to its output, or to its error output.
        9 => Output { is_error: bool, bytes: &'a [u8] },
        /// The program can take a [`Request::Input`].
        10 => WantInput,
        /// No sample follows. The program is being stopped, unless it has ended.
        11 => Stopping { cause: End },
        /// The next bytes of a file. It is whole after the piece that has none.
        12 => Piece { file: File, bytes: &'a [u8] },
        /// The SHA-256 of a binary that has no build id.
        13 => Hash { binary: u32, sha256: &'a [u8] },
        /// Something that the user should know.
        14 => Note { text: &'a [u8] },
        /// All has been said, but for the answers to [`Request::Fetch`]. The status is the
        /// program's.
        15 => Finished { status: u8 },
        /// Every request before [`Request::Quit`] has had its answer.
        16 => Done,
        /// Why it gives up, and its exit status.
        17 => Failed { status: u8, text: &'a [u8] },
    }
}

on_the_wire! {
    /// What the host asks of the recorder.
    pub enum Request<'a> {
        /// End the recording.
        1 => Stop,
        /// The next bytes of the program's input, or none at its end.
        2 => Input { bytes: &'a [u8] },
        /// Send this binary.
        3 => Fetch { binary: u32 },
        /// Exit.
        4 => Quit,
    }
}

on_the_wire! {
    /// The recorded machine, and how it is recorded.
    pub struct Machine<'a> {
        /// Its byte order.
        pub is_big_endian: bool,
        /// The name of its register numbering.
        pub registers: &'a [u8],
        /// `uname -m`.
        pub cpu: &'a [u8],
        /// `uname -n`.
        pub name: &'a [u8],
        /// `uname -r`.
        pub release: &'a [u8],
        /// The number after that of its last CPU.
        pub cpus: u32,
        /// The bytes of a page.
        pub page_size: u32,
        /// The bytes of the recorder's `long`.
        pub long_size: u8,
        /// Whether its samples pass the sieve.
        pub is_sieved: bool,
    }
}

on_the_wire! {
    /// What perf needs to know of a tracepoint.
    pub struct Tracepoint<'a> {
        /// Its folder in tracefs's `events`.
        pub system: &'a [u8],
        /// Its `format` file.
        pub format: &'a [u8],
        /// tracefs's `events/header_page`.
        pub header_page: &'a [u8],
    }
}

on_the_wire! {
    /// A file that the recorder can send.
    pub enum File {
        /// `/proc/kallsyms`, or the part of it that the samples need.
        1 => Kallsyms,
        /// `/sys/kernel/notes`.
        2 => Notes,
        /// `/proc/modules`.
        3 => Modules,
        /// A vDSO. Its header says for which ABI.
        4 => Vdso,
        /// The binary of this number.
        5 => Binary { number: u32 },
    }
}

on_the_wire! {
    /// Why a recording ends.
    pub enum End {
        /// What it followed has ended.
        1 => Exit,
        /// Its time is up.
        2 => Duration,
        /// The host or a signal asked for it.
        3 => Request,
    }
}

macro_rules! framed {
    ($($name:ident),+) => {$(
        impl<'a> $name<'a> {
            /// Adds it to `out`, as a frame. Gives the frame's place, for [`frame::close`] to make
            /// it longer.
            pub fn write_to(&self, out: &mut Vec<u8>) -> usize {
                let start = frame::open(out);
                self.write(out);
                frame::close(out, start);
                start
            }

            /// Reads it from the start of a frame's contents, and gives their rest too.
            pub fn parse(contents: &'a [u8]) -> Result<(Self, &'a [u8])> {
                let mut cursor = Cursor(contents);
                Ok((Self::read(&mut cursor)?, cursor.0))
            }
        }
    )+};
}

framed!(Message, Request);
