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

/// The one folder on the `PATH` of a guest without a root file system of the user's.
pub const BIN: &str = "/bin";

/// What `Ready` holds when the kernel has no virtio port, so the host's messages cannot reach it.
pub const DEAF: &[u8] = b"deaf";

/// The most bytes of a stream or a file in one message.
pub const PIECE: usize = 24 << 10;

const MARK: &str = "@perf-regs ";

macro_rules! labels {
    ($($(#[$meta:meta])* $family:ident { $($(#[$doc:meta])* $label:ident,)+ })+) => {
        $(
            $(#[$meta])*
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            pub enum $family { $($(#[$doc])* $label,)+ }

            impl From<$family> for Label {
                fn from(label: $family) -> Self {
                    Self::$family(label)
                }
            }
        )+

        /// What a message is.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Label { $(#[doc = concat!("A [`", stringify!($family), "`].")] $family($family),)+ }

        impl Label {
            fn name(self) -> &'static str {
                match self { $($(Self::$family($family::$label) => stringify!($label),)+)+ }
            }

            fn named(name: &str) -> Option<Self> {
                match name { $($(stringify!($label) => Some($family::$label.into()),)+)+ _ => None }
            }
        }
    };
}

labels! {
    /// The messages that make up a job and its results.
    Kind {
        /// Job: the folder to run in.
        Folder,
        /// Job: `NAME=value` for the environment.
        Variable,
        /// Job: a program's path and its arguments, separated by NUL.
        Run,
        /// Job: the same, with the previous program's output as its input.
        Pipe,
        /// Job: a file or folder to send back. The guest says it too, before it sends that one.
        Fetch,
        /// The guest has booted. It may hold [`DEAF`].
        Ready,
        /// A piece of the program's output.
        Stdout,
        /// A piece of its error output.
        Stderr,
        /// Its exit status, as a shell gives it, in one byte.
        Exit,
        /// A fetched file, folder or link: its `st_mode` in four big-endian bytes, then its path
        /// below the `Fetch`. A folder comes before its content.
        File,
        /// A piece of that file, or that link's target.
        Data,
        /// Something that could not be fetched: its path below the `Fetch`, NUL, and the reason.
        Unfetched,
        /// A line of the kernel's log: of the boot before `Ready`, and of a program before its
        /// `Exit`.
        Log,
        /// Why the job cannot go on.
        Failed,
        /// The job is over.
        Done,
    }

    /// The messages that steer a program while it runs.
    #[non_exhaustive]
    Control {
        /// Job: the time of day, as decimal seconds since 1970.
        Clock,
        /// Job: what to run in place of the next program, with the host's input, if that can reach
        /// us.
        IfAudible,
        /// Job: the next program reads the host's input.
        Stdin,
        /// Host: the answer to `WantInput`. It is empty at the end of the input.
        Input,
        /// Host: stop the program, skip the later ones, and send the files back.
        Stop,
        /// The program can take another piece of input.
        WantInput,
        /// The program has died of a signal that we did not send. It holds the signal's name.
        Killed,
        /// The program has left the file system full.
        NoSpace,
    }
}

/// Numbers and encodes messages.
#[derive(Default)]
pub struct Encoder(u64);

impl Encoder {
    /// The line for the next message.
    pub fn line(&mut self, label: impl Into<Label>, bytes: &[u8]) -> String {
        self.0 += 1;
        let name = label.into().name();
        format!("{MARK}{} {name} {} {}\n", self.0, bytes.len(), BASE64.encode(bytes))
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

    /// The message in `line`, where no [`Control`] is expected.
    pub fn message(&mut self, line: &str) -> Result<(Kind, Vec<u8>), Garbled> {
        match self.decode(line)? {
            (Label::Kind(kind), bytes) => Ok((kind, bytes)),
            (Label::Control(_), _) => Err(Garbled),
        }
    }

    /// The message in `line`.
    pub fn decode(&mut self, line: &str) -> Result<(Label, Vec<u8>), Garbled> {
        self.0 += 1;
        let decode = || {
            let mut words = line.split_once(MARK)?.1.trim_end_matches(['\r', '\n']).splitn(4, ' ');
            let (number, label) =
                (words.next()?.parse::<u64>().ok()?, Label::named(words.next()?)?);
            let (length, bytes) =
                (words.next()?.parse::<usize>().ok()?, BASE64.decode(words.next()?).ok()?);
            (number == self.0 && length == bytes.len()).then_some((label, bytes))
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
