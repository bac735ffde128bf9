//! What the host and the guest's first process say to each other.
//!
//! A message is one numbered line of text, so that it survives a serial console and a lost or
//! garbled one is noticed. The job is a file of such lines in the initramfs.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

/// Where the job is in the initramfs.
pub const JOB: &str = "/.perf-regs/job";
/// Where the first process is. It stays clear of every name that a user's files may have.
pub const INIT: &str = "/.perf-regs/init";

/// The one folder on the guest's `PATH`.
pub const BIN: &str = "/bin";

const MARK: &str = "@perf-regs ";

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident,)+) => {
        /// What a message's bytes are.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind { $($(#[$doc])* $kind,)+ }

        impl Kind {
            fn named(name: &str) -> Option<Self> {
                match name { $(stringify!($kind) => Some(Self::$kind),)+ _ => None }
            }
        }
    };
}

kinds! {
    /// Job: the folder to run in.
    Folder,
    /// Job: `NAME=value` for the environment.
    Variable,
    /// Job: a program and its arguments, separated by NUL.
    Run,
    /// Job: the same, with the previous program's output as its input.
    Pipe,
    /// Job: a file or folder to send back.
    Fetch,
    /// The guest has booted.
    Ready,
    /// A piece of the program's output.
    Stdout,
    /// A piece of its error output.
    Stderr,
    /// Its exit status, as a shell gives it, in one byte.
    Exit,
    /// A fetched file: its mode in four big-endian bytes, then its path.
    File,
    /// A piece of that file.
    Data,
    /// Why something could not be fetched.
    Unfetched,
    /// A line of the kernel's log: of the boot before `Ready`, and of a program before its `Exit`.
    Log,
    /// Why the job cannot go on.
    Failed,
    /// The job is over.
    Done,
}

/// Numbers and encodes messages.
#[derive(Default)]
pub struct Encoder(u64);

impl Encoder {
    /// The line for the next message.
    pub fn line(&mut self, kind: Kind, bytes: &[u8]) -> String {
        self.0 += 1;
        format!("{MARK}{} {kind:?} {} {}\n", self.0, bytes.len(), BASE64.encode(bytes))
    }
}

/// A message was lost or damaged.
#[derive(Debug, PartialEq, Eq)]
pub struct Garbled;

/// Decodes messages, and checks that none is missing.
#[derive(Default)]
pub struct Decoder(u64);

impl Decoder {
    /// Whether `line` is meant as a message, and is not the kernel's.
    pub fn is_message(line: &str) -> bool {
        line.contains(MARK)
    }

    /// The message in `line`.
    pub fn message(&mut self, line: &str) -> Result<(Kind, Vec<u8>), Garbled> {
        self.0 += 1;
        let decode = || {
            let mut words = line.split_once(MARK)?.1.trim_end_matches(['\r', '\n']).splitn(4, ' ');
            let (number, kind) = (words.next()?.parse::<u64>().ok()?, Kind::named(words.next()?)?);
            let (length, bytes) =
                (words.next()?.parse::<usize>().ok()?, BASE64.decode(words.next()?).ok()?);
            (number == self.0 && length == bytes.len()).then_some((kind, bytes))
        };
        decode().ok_or(Garbled)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_survive_a_console() {
        let bytes: Vec<u8> = (0..=255).collect();
        let line = Encoder::default().line(Kind::Data, &bytes).replace('\n', "\r\n");
        assert_eq!(Decoder::default().message(&line), Ok((Kind::Data, bytes)));
    }

    #[test]
    fn a_lost_or_cut_message_is_noticed() {
        let mut encoder = Encoder::default();
        let [first, second] =
            [b"first one", b"later one"].map(|text| encoder.line(Kind::Stdout, text));
        assert_eq!(Decoder::default().message(&second), Err(Garbled));
        for end in 0..first.len() - 1 {
            assert_eq!(Decoder::default().message(&first[..end]), Err(Garbled), "cut at {end}");
        }
    }
}
