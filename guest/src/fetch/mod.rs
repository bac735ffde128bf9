//! Takes the files that a guest sends back. The guest runs other people's code, so what it says is
//! checked: it may write only where the user asked.

mod changes;

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use perf_regs_init::{Garbled, Kind};

use self::changes::Changes;
use crate::Report;
use crate::tree::{Node, Tree};

/// A file or folder to bring back.
#[derive(Clone)]
pub(crate) struct Fetch {
    pub guest: PathBuf,
    pub host: PathBuf,
    pub purpose: Purpose,
}

#[derive(Clone)]
pub(crate) enum Purpose {
    /// Only what the guest has changed.
    Changes,
    /// Also what the guest was given.
    Everything,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Type {
    File,
    Folder,
    Link,
}

/// A file, folder or link from the guest.
#[derive(Clone)]
struct Entry {
    /// Its path below the fetched one. It is empty for that one itself.
    name: PathBuf,
    kind: Type,
    permissions: u32,
    /// A file's bytes, or a link's target.
    content: Vec<u8>,
}

/// A job's fetches, which the guest serves in order.
#[derive(Default)]
pub(crate) struct Fetcher {
    waiting: VecDeque<Changes>,
    current: Option<Changes>,
    /// What is coming in. It is written once it is whole.
    entry: Option<Entry>,
}

impl Fetcher {
    /// Notes how the host's files are now. Do it before the guest is given any of them.
    pub fn new(fetches: &[Fetch], files: &Tree) -> Self {
        let receiver = |fetch: &Fetch| {
            let is_roots = matches!(fetch.purpose, Purpose::Everything);
            Changes::new(&fetch.host, changes::top(files, &fetch.guest), is_roots)
        };
        Self { waiting: fetches.iter().map(receiver).collect(), ..Self::default() }
    }

    /// Notes that the guest starts with `node` at `path`.
    pub fn given(&mut self, path: &Path, node: &Node, bytes: &[u8]) {
        self.waiting.iter_mut().for_each(|changes| changes.given(path, node, bytes));
    }

    /// Takes a `Fetch`, `File`, `Data`, `Unfetched` or `Done`.
    pub fn message(
        &mut self,
        kind: Kind,
        bytes: &[u8],
        report: &mut Report,
    ) -> Result<(), Garbled> {
        match kind {
            Kind::Data => self.entry.as_mut().ok_or(Garbled)?.content.extend(bytes),
            Kind::File => {
                let (mode, name) = bytes.split_first_chunk().ok_or(Garbled)?;
                let mode = u32::from_be_bytes(*mode);
                let kind = match mode & 0o170_000 {
                    0o100_000 => Type::File,
                    0o040_000 => Type::Folder,
                    0o120_000 => Type::Link,
                    _ => return Err(Garbled),
                };
                let entry = Entry {
                    name: below(name)?,
                    kind,
                    permissions: mode & 0o777,
                    content: Vec::new(),
                };
                self.save(report)?;
                self.entry = Some(entry);
            }
            Kind::Unfetched => {
                let mut parts = bytes.splitn(2, |&byte| byte == 0);
                let (name, reason) = parts.next().zip(parts.next()).ok_or(Garbled)?;
                let (name, reason) = (below(name)?, String::from_utf8_lossy(reason));
                // The guest may have failed halfway through it.
                self.entry.take_if(|entry| entry.name == name);
                self.current.as_mut().ok_or(Garbled)?.leave_out(&name, &reason, report);
            }
            _ => {
                self.save(report)?;
                if let Some(changes) =
                    std::mem::replace(&mut self.current, self.waiting.pop_front())
                {
                    changes.finish(report);
                }
                if self.current.is_some() != (kind == Kind::Fetch) {
                    return Err(Garbled);
                }
            }
        }
        Ok(())
    }

    fn save(&mut self, report: &mut Report) -> Result<(), Garbled> {
        let Some(entry) = self.entry.take() else { return Ok(()) };
        self.current.as_mut().ok_or(Garbled)?.take(&entry, report);
        Ok(())
    }
}

/// `name` as a path that can only lead downwards.
fn below(name: &[u8]) -> Result<PathBuf, Garbled> {
    let parts = Path::new(OsStr::from_bytes(name)).components();
    parts
        .map(|part| if matches!(part, Component::Normal(_)) { Ok(part) } else { Err(Garbled) })
        .collect()
}

/// `top.join(name)`, without the slash that an empty `name` would add.
fn join(top: &Path, name: &Path) -> PathBuf {
    top.iter().chain(name).collect()
}
