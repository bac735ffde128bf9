//! From a recorder's stream to a `perf.data` and its folder.
//!
//! The stream is not trusted. All that is kept of it in memory has a limit, and no name in it
//! becomes the name of a file here.

mod binaries;
mod data;
mod kernel;

use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fmt, mem};

use anyhow::{Context, Result, bail, ensure};
use perf_regs_perf_data::{Destination, KernelFolder, Staged};
use perf_regs_stream::{ANY_VERSION, File, Garbled, MAGIC, Message, Request, frame};

use self::binaries::Binaries;
pub use self::binaries::Files;
use self::data::Data;
use self::kernel::Kernel;

/// The exit statuses by which shells and loaders say that a program could not be started.
const NOT_STARTED: [u8; 2] = [126, 127];
const MOST_NOTES: usize = 64;
const LONGEST_TEXT: usize = 4096;

/// Whether `file` was written by a recorder that was started by hand.
pub fn is_stream(file: &Path) -> bool {
    let mut start = [0; ANY_VERSION.len()];
    file.is_file()
        && std::fs::File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == ANY_VERSION
}

/// Makes a recording of such a file. One that is cut short or damaged gives what it has.
pub fn convert(file: &Path, destination: &Destination, files: Files) -> Result<Saved> {
    let mut receiver = Receiver::new(destination, files)?;
    receiver.read(fs_err::File::open(file)?).with_context(|| file.display().to_string())?;
    receiver.save(None)
}

/// The recorder gave up.
#[derive(Debug)]
pub struct Refused {
    /// Its exit status.
    pub status: u8,
    text: String,
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Refused {}

/// What the receiver's caller has to act on.
pub(crate) enum Cue<'a> {
    Started,
    Output { is_error: bool, bytes: &'a [u8] },
    WantInput,
    Stopping,
    CannotWrite(io::Error),
    Ask(Request<'a>),
}

/// A recording that has been saved.
#[derive(Debug)]
pub struct Saved {
    /// Where.
    pub file: PathBuf,
    /// The samples in it.
    pub samples: u64,
    /// The records that were lost before they reached the link.
    pub lost: u64,
    /// The bytes that came, but for those of binaries.
    pub bytes: u64,
    /// How many binaries were fetched, and their bytes.
    pub fetched: (usize, u64),
    /// What else the user should know, a sentence each. They may hold a device's text.
    pub notes: Vec<String>,
}

/// Takes a stream, piece by piece.
pub struct Receiver {
    destination: Destination,
    staged: Staged,
    unread: Vec<u8>,
    has_magic: bool,
    /// It is there once the machine is known.
    data: Option<Data>,
    kernel: Kernel,
    binaries: Binaries,
    has_started: bool,
    /// The program's, once the recorder has finished.
    status: Option<u8>,
    bytes: u64,
    notes: Vec<String>,
}

impl Receiver {
    /// Nothing changes at `destination` before [`Self::save`].
    pub fn new(destination: &Destination, files: Files) -> Result<Self> {
        Ok(Self {
            destination: destination.clone(),
            staged: destination.stage()?,
            unread: Vec::new(),
            has_magic: false,
            data: None,
            kernel: Kernel::default(),
            binaries: Binaries::new(files),
            has_started: false,
            status: None,
            bytes: 0,
            notes: Vec::new(),
        })
    }

    fn read(&mut self, mut file: impl Read) -> Result<()> {
        let (mut piece, mut full) = (vec![0; 64 << 10], None);
        let end = loop {
            let count = file.read(&mut piece)?;
            let mut act = |cue: Cue| {
                if let Cue::CannotWrite(error) = cue {
                    full = Some(error);
                }
            };
            match self.feed(&piece[..count], &mut act) {
                Ok(None) if count == 0 => break Err(anyhow::anyhow!("the file is cut short")),
                Ok(None) => {}
                other => break other,
            }
        };
        full.map_or(Ok(()), Err)
            .with_context(|| format!("cannot write {}", self.destination.file().display()))?;
        match end {
            Err(error) if self.has_started => {
                self.note(format!("{error:#}: only the part before that is used"))
            }
            end => drop(end?),
        }
        Ok(())
    }

    /// Adds a vDSO that the recorder may not get to see.
    pub fn add_vdso(&mut self, image: Vec<u8>) {
        self.kernel.add_vdso(image);
    }

    /// Whether the recorder has got as far as to record.
    pub fn has_started(&self) -> bool {
        self.has_started
    }

    /// Takes the next bytes. Gives the program's exit status when the recorder is done.
    pub(crate) fn feed(&mut self, bytes: &[u8], act: &mut dyn FnMut(Cue)) -> Result<Option<u8>> {
        self.bytes += bytes.len() as u64;
        let mut unread = mem::take(&mut self.unread);
        unread.extend(bytes);
        let mut rest = &unread[..];
        if !self.has_magic
            && let Some(start) = rest.split_off(..MAGIC.len())
        {
            ensure!(
                start == MAGIC,
                "this is not what the recorder of this perf-regs writes: use the one that `perf-regs \
                 recorder` prints, over a link that changes no byte"
            );
            self.has_magic = true;
        }
        while self.has_magic
            && let Some((&header, after)) = rest.split_first_chunk()
            && let Some((contents, after)) = after.split_at_checked(frame::size(header)?)
        {
            match Message::parse(contents)? {
                (Message::Done, _) => return Ok(Some(self.status.ok_or(Garbled)?)),
                (message, samples) => self.take(message, samples, act)?,
            }
            rest = after;
        }
        self.unread = rest.to_vec();
        Ok(None)
    }

    fn take(&mut self, message: Message, samples: &[u8], act: &mut dyn FnMut(Cue)) -> Result<()> {
        let text =
            |bytes: &[u8]| String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_TEXT)]).into();
        match (message, &mut self.data) {
            (Message::Failed { status, text: bytes }, _) => {
                bail!(Refused { status: status.max(1), text: text(bytes) })
            }
            (Message::Note { text: bytes }, _) => self.note(text(bytes)),
            (Message::Machine { machine }, None) => {
                self.data = Some(Data::new(&machine, self.staged.data())?)
            }
            (Message::Machine { .. } | Message::Done, _) | (_, None) => bail!(Garbled),
            (Message::Event { name, attr, tracepoint }, Some(data)) => {
                data.add_event(name, attr, tracepoint)?
            }
            (Message::Ids { ids }, Some(data)) => data.add_ids(ids)?,
            (Message::Started, Some(data)) => {
                ensure!(!mem::replace(&mut self.has_started, true), Garbled);
                data.begin()?;
                data.add_modules(self.kernel.modules())?;
                act(Cue::Started);
            }
            (Message::Binary { path, build_id }, _) => self.binaries.add(path, build_id)?,
            (Message::Record { binary, record }, Some(data)) => {
                data.add_record(record)?.inspect(|change| self.binaries.follow(change, binary));
            }
            (Message::Samples, Some(data)) => {
                data.add_samples(samples, |pid, addresses| self.binaries.sampled(pid, addresses))?;
            }
            (Message::Round, Some(data)) => data.end_round()?,
            (Message::Output { is_error, bytes }, _) => act(Cue::Output { is_error, bytes }),
            (Message::WantInput, _) => act(Cue::WantInput),
            (Message::Stopping { .. }, _) => act(Cue::Stopping),
            (Message::Piece { file: File::Binary { number }, bytes }, _) => {
                self.binaries.add_piece(number, bytes, &self.staged)?;
            }
            (Message::Piece { file, bytes }, _) => self.kernel.add_piece(file, bytes)?,
            (Message::Hash { binary, sha256 }, _) => self.binaries.set_hash(binary, sha256)?,
            (Message::Finished { status }, _) => {
                ensure!(self.status.replace(status).is_none(), Garbled);
                for binary in self.binaries.settle(&self.staged) {
                    act(Cue::Ask(Request::Fetch { binary }));
                }
                act(Cue::Ask(Request::Quit));
            }
        }
        self.data
            .iter_mut()
            .filter_map(Data::take_error)
            .for_each(|error| act(Cue::CannotWrite(error)));
        Ok(())
    }

    /// Takes the whole samples of a frame whose end never came. One frame can hold thousands.
    fn take_cut_frame(&mut self) {
        let unread = mem::take(&mut self.unread);
        if let Some(Ok((Message::Samples, samples))) =
            unread.get(frame::HEADER..).map(Message::parse)
        {
            self.take(Message::Samples, samples, &mut |_| {}).ok();
        }
    }

    fn note(&mut self, text: String) {
        self.notes.extend(Some(text).filter(|_| self.notes.len() < MOST_NOTES));
    }

    /// Finishes the file with what has arrived, and puts it and its folder in place. `root` is the
    /// folder or tarball that a guest had as its root.
    pub fn save(mut self, root: Option<&Path>) -> Result<Saved> {
        self.take_cut_frame();
        let mut data = self.data.context("the recorder has said nothing")?;
        if self.status.is_none() {
            self.binaries.settle(&self.staged);
        }
        let endian = data.endian;
        data.description.command_line = std::env::args_os().map(OsStringExt::into_vec).collect();
        data.description.kernel = self.kernel.text();
        data.description.build_ids =
            self.binaries.build_ids().chain(self.kernel.build_id(endian)).collect();
        let lost = data.lost;
        let samples = data.finish(&mut self.notes)?;

        let small = root
            .map(KernelFolder::root_file)
            .into_iter()
            .chain([KernelFolder::hashes_file(self.binaries.hashes())]);
        for (name, content) in
            small.map(|(name, content)| (name.to_owned(), content)).chain(self.kernel.into_files())
        {
            if let Err(error) = self.staged.add(Path::new(&name), &content) {
                self.notes.push(format!("the recording's folder lacks {name}: {error}"));
            }
        }
        self.notes.extend(self.binaries.note());
        let has_failed = self.status.is_some_and(|status| NOT_STARTED.contains(&status));
        let file = if has_failed && self.destination.file().exists() {
            self.notes.push("a program could not be started, so the old recording is kept".into());
            self.staged.save_as_failed()?
        } else {
            self.staged.save()?
        };
        let fetched = self.binaries.fetched;
        Ok(Saved { file, samples, lost, bytes: self.bytes - fetched.1, fetched, notes: self.notes })
    }
}
